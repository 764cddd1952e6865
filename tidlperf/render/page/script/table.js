// The table: its order, and the filter, which the graph follows.
const filter = { search: one("#search"), kind: one("#kind"), section: one("#section") };
const totals = JSON.parse(one("#status").dataset.totals);
// Laying out thousands of wide rows takes seconds, so a long table shows its first ones until asked.
let mostRows = 400;
let matching = [];
const MOST_FOUND_LINKS = 5;

// The text under this heading; empty if the table has no such column.
function cellText(row, label) {
  const column = labels.indexOf(label);
  if (column < 0) return "";
  return row.cells[column].textContent.trim();
}

// Ids as the page writes them: 12, 2:12, or a range such as 2:10-24. With a # they can be nothing else.
const IDS = /^#?(?:(\d+):)?(\d+)(?:-(\d+))?$/;
// A search's words. In "layer 12" and "id 12", the word before the number becomes a #.
const queryOf = (text) => words(text.toLowerCase().replace(/(?:^|\s)(?:layers?|id)\s+#?(?=\d[\d:-]*(?:\s|$))/g, " #"));

// Whether a row's label has an id in the range that IDS matched. A diff's label has one for each side: "2:6 to 7".
function hasId(label, [, subgraph, first, last = first]) {
  const ids = label.replace(/^\d+:/, "").match(/\d+/g).map(Number);
  return (!subgraph || label.startsWith(`${subgraph}:`)) && ids.some((id) => id >= first && id <= last);
}

// Whether the row shows every word of the query. A number must be an id or a whole cell.
function matches(row, query) {
  const label = row.cells[0].textContent;
  const shown = ["Kind", "Name", "Section", "Verdict", "Network"].map((heading) => cellText(row, heading).toLowerCase());
  return query.every((word) => {
    const ids = word.match(IDS);
    if (ids) return hasId(label, ids) || shown.includes(word);
    const withoutBrackets = word.replace(/^\((.*)\)$/, "$1");
    if (words(label).includes(withoutBrackets)) return true;
    if (shown.some((text) => text.includes(word))) return true;
    // A path is also sought in the whole name, which the row may have shortened.
    return word.includes("/") && row.dataset.name.toLowerCase().includes(word);
  });
}

// The rows' total time, if they are exactly a section, or one kind in it. The page holds no other totals.
function totalOf(shown) {
  const byKind = totals[filter.section?.value ?? ""] ?? {};
  const kinds = new Set(shown.map((row) => cellText(row, "Kind")));
  const candidates = [""]; // stands for every kind
  if (kinds.size === 1) candidates.push(...kinds);
  for (const kind of candidates) {
    const total = byKind[kind];
    if (total?.[0] === shown.length) return total[1]; // a total is its count of rows, and their time
  }
  return null;
}

// Says how many layers match, and under the table's heading also what was asked for.
function showStatus() {
  let status = `${matching.length} of ${rows.size} layers`;
  const total = matching.length < rows.size ? totalOf(matching) : null;
  if (total) status += `: ${total}`;
  const sectionTitle = filter.section?.value && cards.get(filter.section.value).dataset.title;
  const asked = [filter.search.value, filter.kind?.value, sectionTitle].filter(Boolean);
  one("#status").textContent = status;
  one("#shown").textContent = asked.length ? `Only ${asked.join(", ")}. ${status}` : status;
}

// The keys of the cards, such as subgraphs and nodes on Arm, whose titles have every word of the query.
function cardsMatching(query) {
  if (!query.length) return [];
  const hasEveryWord = (card) => query.every((word) => card.dataset.title.toLowerCase().includes(word));
  return [...cards].filter(([, card]) => "findable" in card.dataset && hasEveryWord(card)).map(([key]) => key);
}

// Hides the rows that the filter leaves out, and links and marks what it finds.
function applyFilter() {
  const query = queryOf(filter.search.value);
  const section = filter.section?.value ? new Set(layersOf(filter.section.value)) : null;
  const kind = filter.kind?.value;
  const isInSection = (row) => !section || section.has(row.id);
  const isOfKind = (row) => !kind || cellText(row, "Kind") === kind;
  matching = [...table.tBodies[0].rows].filter((row) => isInSection(row) && isOfKind(row) && matches(row, query));
  const shown = new Set(matching.filter((row, place) => place < mostRows || row.classList.contains("chosen")));
  rows.forEach((row) => (row.hidden = !shown.has(row)));
  one("#table-all").hidden = shown.size === matching.length;
  showStatus();
  const layerKeys = matching.map((row) => row.id);
  const cardKeys = cardsMatching(query);
  const linked = cardKeys.slice(0, MOST_FOUND_LINKS);
  // A few layers get links too, since the open drawing may not hold them and the table may be off the screen.
  if (query.length && layerKeys.length <= MOST_FOUND_LINKS) linked.unshift(...layerKeys);
  one("#also").replaceChildren(...linked.flatMap((key) => [linkTo(key, titleOf(key)), " "]));
  const isSearching = query.length > 0 || Boolean(kind);
  markInGraph("found", isSearching ? [...layerKeys, ...cardKeys] : []);
  placeTabStops();
}

// Sorts the rows by this column: at first figures downwards and text upwards, and then the other way. Blanks go last.
function sortBy(heading) {
  const column = heading.cellIndex;
  const numeric = heading.classList.contains("r") && column > 0;
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : !numeric;
  const collator = new Intl.Collator("en", { numeric: true });
  const keyed = [...rows.values()].map((row) => {
    const text = row.cells[column].textContent.trim();
    const number = text.startsWith("<") ? 0 : parseFloat(text.replaceAll(",", ""));
    return { row, text, number, blank: text === "" };
  });
  const compare = (a, b) => (numeric ? a.number - b.number : collator.compare(a.text, b.text));
  const blanks = keyed.filter((entry) => entry.blank);
  const filled = keyed.filter((entry) => !entry.blank);
  filled.sort((a, b) => (ascending ? compare(a, b) : compare(b, a)));
  all("[aria-sort]").forEach((cell) => cell.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  table.tBodies[0].append(...[...filled, ...blanks].map((entry) => entry.row));
  applyFilter();
}

function showAllRows() {
  mostRows = Infinity;
  applyFilter();
}

// Scrolls the table's frame until the chosen row is on the screen, clear of the heading. The page stays where it is.
function revealChosenRow() {
  const frame = table.parentElement;
  const row = one("tr.chosen:not([hidden])", table);
  if (!row) {
    frame.scrollTo({ top: 0 });
    return;
  }
  const offset = row.offsetTop - frame.scrollTop - table.tHead.offsetHeight;
  const room = Math.min(frame.clientHeight, innerHeight - frame.getBoundingClientRect().top) - table.tHead.offsetHeight;
  const isInSight = offset >= 0 && offset + row.offsetHeight <= room;
  if (!isInSight) frame.scrollTop += offset - Math.max(0, room - row.offsetHeight) / 3; // a third of the way down
}

for (const cell of all("thead th", table)) {
  cell.dataset.label = cell.textContent;
  cell.replaceChildren(make("button", cell.textContent, { type: "button", onclick: () => sortBy(cell) }));
}
filter.kind?.addEventListener("change", applyFilter);
one("#table-all").addEventListener("click", showAllRows);
addEventListener("beforeprint", showAllRows);
