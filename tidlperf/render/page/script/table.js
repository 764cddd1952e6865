// The table: its order, and the filter, which the graph follows.
const filter = { search: one("#search"), kind: one("#kind"), section: one("#section") };
const totals = JSON.parse(one("#status").dataset.totals);
const cellText = (row, label) => (labels.includes(label) ? row.cells[labels.indexOf(label)].textContent.trim() : "");
// Laying out thousands of wide rows takes seconds, so a long table shows its first ones until asked.
let mostRows = 400;
let matching = [];
const MOST_FOUND_LINKS = 5;

// Ids as the page writes them: 12, 2:12, or a range such as 2:10-24. With a # they can be nothing else.
const IDS = /^#?(?:(\d+):)?(\d+)(?:-(\d+))?$/;
const queryOf = (text) => words(text.toLowerCase().replace(/(?:^|\s)(?:layers?|id)\s+#?(?=\d[\d:-]*(?:\s|$))/g, " #"));

// A diff's label has an id for each side, as in "2:6 to 7".
function hasId(label, [, subgraph, first, last = first]) {
  const ids = label.replace(/^\d+:/, "").match(/\d+/g).map(Number);
  return (!subgraph || label.startsWith(`${subgraph}:`)) && ids.some((id) => id >= first && id <= last);
}

// Each word must be in what the row shows. A number is an id or a whole name, and a path may be of the whole name.
function matches(row, query) {
  const label = row.cells[0].textContent;
  const shown = ["Kind", "Name", "Section", "Verdict", "Network"].map((heading) => cellText(row, heading).toLowerCase());
  return query.every((word) => {
    const ids = word.match(IDS);
    if (ids) return hasId(label, ids) || shown.includes(word);
    if (words(label).includes(word.replace(/^\((.*)\)$/, "$1"))) return true;
    return shown.some((text) => text.includes(word)) || (word.includes("/") && row.dataset.name.toLowerCase().includes(word));
  });
}

// The page holds a total for each section and kind. It is shown when the rows are exactly one of those.
function totalOf(shown) {
  const known = totals[filter.section?.value ?? ""] ?? {};
  const kinds = new Set(shown.map((row) => cellText(row, "Kind")));
  const candidates = [known[""], kinds.size === 1 ? known[[...kinds][0]] : null];
  return candidates.find((total) => total?.[0] === shown.length)?.[1];
}

function applyFilter() {
  const query = queryOf(filter.search.value);
  const section = filter.section?.value ? new Set(layersOf(filter.section.value)) : null;
  const kind = filter.kind?.value;
  const wanted = (row) => (!section || section.has(row.id)) && (!kind || cellText(row, "Kind") === kind) && matches(row, query);
  matching = [...table.tBodies[0].rows].filter(wanted);
  const shown = new Set(matching.filter((row, place) => place < mostRows || row.classList.contains("chosen")));
  rows.forEach((row) => (row.hidden = !shown.has(row)));
  one("#table-all").hidden = shown.size === matching.length;
  const status = [`${matching.length} of ${rows.size} layers`, matching.length < rows.size && totalOf(matching)].filter(Boolean).join(": ");
  const asked = [filter.search.value, kind, section && cards.get(filter.section.value).dataset.title].filter(Boolean);
  one("#status").textContent = status;
  one("#shown").textContent = asked.length ? `Only ${asked.join(", ")}. ${status}` : status;
  const findable = query.length ? [...cards].filter(([, card]) => "findable" in card.dataset) : [];
  const others = findable.filter(([, card]) => query.every((word) => card.dataset.title.toLowerCase().includes(word)));
  // A few layers get links too, since the open drawing may not hold them and the table may be off the screen.
  const few = query.length && matching.length <= MOST_FOUND_LINKS ? matching.map((row) => row.id) : [];
  const linked = [...few, ...others.slice(0, MOST_FOUND_LINKS).map(([key]) => key)];
  one("#also").replaceChildren(...linked.flatMap((key) => [linkTo(key, titleOf(key)), " "]));
  markInGraph("found", query.length || kind ? [...matching.map((row) => row.id), ...others.map(([key]) => key)] : []);
  placeTabStops();
}

function sortBy(heading) {
  const column = heading.cellIndex;
  const numeric = heading.classList.contains("r") && column > 0;
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : !numeric;
  const collator = new Intl.Collator("en", { numeric: true });
  const keyed = [...rows.values()].map((row) => {
    const text = row.cells[column].textContent.trim();
    return { row, text, number: text.startsWith("<") ? 0 : parseFloat(text.replaceAll(",", "")), blank: text === "" };
  });
  const compare = (a, b) => (numeric ? a.number - b.number : collator.compare(a.text, b.text));
  keyed.sort((a, b) => a.blank - b.blank || (a.blank ? 0 : ascending ? compare(a, b) : compare(b, a)));
  all("[aria-sort]").forEach((cell) => cell.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  table.tBodies[0].append(...keyed.map((item) => item.row));
  applyFilter();
}

function showAllRows() {
  mostRows = Infinity;
  applyFilter();
}

// Within the part of the table's frame that is on the screen, clear of its heading. The page stays where it is.
function revealChosenRow() {
  const frame = table.parentElement;
  const row = one("tr.chosen:not([hidden])", table);
  if (!row) return frame.scrollTo({ top: 0 });
  const offset = row.offsetTop - frame.scrollTop - table.tHead.offsetHeight;
  const room = Math.min(frame.clientHeight, innerHeight - frame.getBoundingClientRect().top) - table.tHead.offsetHeight;
  if (offset < 0 || offset + row.offsetHeight > room) frame.scrollTop += offset - Math.max(0, room - row.offsetHeight) / 3;
}

for (const cell of all("thead th", table)) {
  cell.dataset.label = cell.textContent;
  cell.replaceChildren(make("button", cell.textContent, { type: "button", onclick: () => sortBy(cell) }));
}
filter.kind?.addEventListener("change", applyFilter);
one("#table-all").addEventListener("click", showAllRows);
addEventListener("beforeprint", showAllRows);
