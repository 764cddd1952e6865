// The table: its order, and the filter, which the graph follows.
const filter = { search: one("#search"), kind: one("#kind"), section: one("#section") };
const totals = JSON.parse(one("#status").dataset.totals);
const cellText = (row, label) => (labels.includes(label) ? row.cells[labels.indexOf(label)].textContent.trim() : "");
// Laying out thousands of wide rows takes seconds, so a long table shows its first ones until asked.
let mostRows = 400;
let matching = [];

// Each word must be in what the row shows. A number is an id or a whole name, and a path may be of the whole name.
function matches(row, query) {
  const ids = row.cells[0].textContent;
  const shown = ["Kind", "Name", "Section", "Verdict", "Network"].map((label) => cellText(row, label).toLowerCase());
  return query.every((word) => {
    if (/^\d+(:\d+)?$/.test(word)) return [...words(ids), ...words(ids.replace(/^\d+:/, "")), ...shown].includes(word);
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
  const query = words(filter.search.value.toLowerCase());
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
  one("#also").replaceChildren(...others.slice(0, 5).flatMap(([key, card]) => [linkTo(key, card.dataset.title), " "]));
  markInGraph("found", query.length || kind ? [...matching.map((row) => row.id), ...others.map(([key]) => key)] : []);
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

// Within the table's own frame, clear of its heading. The page stays where it is.
function revealRow(row) {
  const frame = table.parentElement;
  const offset = row.offsetTop - frame.scrollTop;
  const hiddenAbove = offset < table.tHead.offsetHeight;
  if (!row.hidden && (hiddenAbove || offset > frame.clientHeight - row.offsetHeight)) frame.scrollTop = row.offsetTop - frame.clientHeight / 3;
}

all("thead th", table).forEach((cell) => cell.replaceChildren(make("button", cell.textContent, { type: "button", onclick: () => sortBy(cell) })));
filter.search.addEventListener("input", applyFilter);
filter.kind?.addEventListener("change", applyFilter);
one("#table-all").addEventListener("click", showAllRows);
addEventListener("beforeprint", showAllRows);
