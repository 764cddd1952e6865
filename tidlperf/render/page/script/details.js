// The details of what is selected, put together from its row or its card.
const MOST_LINKS = 60;
const firstHeading = one("#details-title").textContent;

function addLinks(facts, label, keys) {
  if (!keys.length) return;
  const text = (key) => rows.get(key)?.cells[0].textContent ?? cards.get(key).dataset.title;
  const list = make("dd", "", { className: keys.every((key) => rows.has(key)) ? "links" : "" });
  list.append(...keys.slice(0, MOST_LINKS).flatMap((key) => [linkTo(key, text(key)), rows.has(key) ? " " : make("br", "")]));
  if (keys.length > MOST_LINKS) list.append("…");
  facts.append(make("dt", label), list);
}

const keysOf = (elements, test) => [...elements].filter(([key, element]) => test(element, key)).map(([key]) => key);

function layerFacts(row) {
  const facts = make("dl", "", { className: "facts" });
  const add = (minor) =>
    [...row.cells].slice(1).forEach((cell, place) => {
      const text = cell.textContent.trim();
      if (minor && text === "0") return; // most of TI's counters are idle in any one layer
      if (text && cell.classList.contains("m") === minor) facts.append(make("dt", labels[place + 1]), make("dd", text));
    });
  add(false);
  addLinks(facts, "Inputs", words(row.dataset.inputs));
  addLinks(facts, "Consumers", keysOf(rows, (other) => words(other.dataset.inputs).includes(row.id)));
  addLinks(facts, "Identical layers", keysOf(rows, (other) => other !== row && row.dataset.twins && other.dataset.twins === row.dataset.twins));
  addLinks(facts, "Findings", keysOf(cards, (_, key) => key.startsWith("finding") && layersOf(key).includes(row.id)));
  add(true);
  return facts;
}

function cardFacts(key) {
  const facts = one("dl", cards.get(key)).cloneNode(true);
  addLinks(facts, "Layers", layersOf(key));
  addLinks(facts, "Nodes", keysOf(cards, (card) => card.dataset.node === key));
  return facts;
}

function showDetails(key) {
  const row = rows.get(key);
  one("#details-title").textContent = titleOf(key) ?? firstHeading;
  one("#details-body").replaceChildren(...(row ? [layerFacts(row)] : key ? [cardFacts(key)] : []));
  one("#details-first").hidden = Boolean(key);
  one("#details-close").hidden = !key;
  one("#details").scrollTop = 0;
}
