// The details of what is selected, put together from its row or its card.
const MOST_LINKS = 60;
const firstHeading = one("#details-title").textContent;

// Adds a fact whose value is links: layers side by side, and anything else one to a line.
function addLinks(facts, label, keys) {
  if (!keys.length) return;
  const areLayers = keys.every((key) => rows.has(key));
  const list = make("dd", "", { className: areLayers ? "links" : "" });
  for (const key of keys.slice(0, MOST_LINKS)) {
    if (rows.has(key)) list.append(linkTo(key, rows.get(key).cells[0].textContent), " ");
    else list.append(linkTo(key, cards.get(key).dataset.title), make("br", ""));
  }
  if (keys.length > MOST_LINKS) list.append("…");
  facts.append(make("dt", label), list);
}

// Adds a fact for each of the row's filled cells: either the minor ones, which have the class "m", or the others.
function addCells(facts, row, { minor }) {
  for (const cell of [...row.cells].slice(1)) {
    const text = cell.textContent.trim();
    if (!text || cell.classList.contains("m") !== minor) continue;
    if (minor && text === "0") continue; // most of TI's counters are idle in any one layer
    facts.append(make("dt", labels[cell.cellIndex]), make("dd", text));
  }
}

// The keys of the rows or cards that pass the test.
const keysOf = (elements, test) => [...elements].filter(([key, element]) => test(element, key)).map(([key]) => key);

function layerFacts(row) {
  const facts = make("dl", "", { className: "facts" });
  const isConsumer = (other) => words(other.dataset.inputs).includes(row.id);
  const isTwin = (other) => other !== row && row.dataset.twins && other.dataset.twins === row.dataset.twins;
  const isFindingOnIt = (_, key) => key.startsWith("finding") && layersOf(key).includes(row.id);
  addCells(facts, row, { minor: false });
  addLinks(facts, "Inputs", words(row.dataset.inputs));
  addLinks(facts, "Consumers", keysOf(rows, isConsumer));
  addLinks(facts, "Identical layers", keysOf(rows, isTwin));
  addLinks(facts, "Findings", keysOf(cards, isFindingOnIt));
  addCells(facts, row, { minor: true });
  return facts;
}

function cardFacts(key) {
  const facts = one("dl", cards.get(key)).cloneNode(true);
  addLinks(facts, "Layers", layersOf(key));
  addLinks(facts, "Nodes", keysOf(cards, (card) => card.dataset.node === key));
  return facts;
}

function showDetails(key) {
  const body = one("#details-body");
  one("#details-title").textContent = titleOf(key) ?? firstHeading;
  if (rows.has(key)) body.replaceChildren(layerFacts(rows.get(key)));
  else if (key) body.replaceChildren(cardFacts(key));
  else body.replaceChildren();
  one("#details-first").hidden = Boolean(key);
  one("#details-close").hidden = !key;
  one("#details").scrollTop = 0;
}
