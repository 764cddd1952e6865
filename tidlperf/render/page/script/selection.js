// One selection, which lives in the address: #layer-0-12, or #layer-0-12/view-0 for that layer in another drawing.
const inNotebook = location.protocol === "about:";
const canSelect = (key) => rows.has(key) || cards.has(key) || key === "explorer";
let selected = null;
let openSection = "";
let opener = null; // where the keyboard's focus goes back to

// Find searches the whole model, so the open section gives way to it.
function filterByOpenSection() {
  if (!filter.section) return;
  const isSearching = filter.search.value.trim() !== "";
  filter.section.value = isSearching ? "" : openSection;
}

// The id of the drawing for the selection: the open one if it has the selected layer, or else the selection's own.
function viewOfSelection() {
  const isDrawnHere = rows.has(selected) && view && one(`.node:not(.stub)[data-key="${selected}"]`, view);
  if (isDrawnHere) return view.id;
  const element = rows.get(selected) ?? cards.get(selected);
  return element?.dataset.view ?? "view-0";
}

// The keys to mark in the graph. A section or a box that fills the drawing gets no marks, which would say nothing.
function keysToMark(layers) {
  if (!selected) return [];
  if (selected.startsWith("subgraph")) return [selected];
  const isPart = selected.startsWith("section") || selected.startsWith("box");
  const isInSelection = (node) => layersOf(node.dataset.key).every((layer) => layers.has(layer));
  if (isPart && view && all(".node:not(.stub)", view).every(isInSelection)) return [];
  return [selected, ...layers];
}

// Marks the selection in the graph, the table, the icicle and the findings.
function markSelection() {
  const layers = new Set(layersOf(selected));
  markInGraph("chosen", keysToMark(layers));
  // The table and the icicle show nothing but a selected section, so its layers get no marks there.
  const isSection = selected?.startsWith("section");
  const isChosenLayer = (key) => !isSection && layers.has(key);
  rows.forEach((row) => row.classList.toggle("chosen", isChosenLayer(row.id)));
  for (const cell of all(".icicle a")) {
    cell.classList.toggle("chosen", cell.hash === `#${selected}` || isChosenLayer(cell.hash.slice(1)));
  }
  all(".finding").forEach((finding) => finding.classList.toggle("chosen", finding.id === selected));
}

// Selects what the address names, and brings every pane into line with it.
function show(address) {
  const [key, wantedView] = address.split("/");
  selected = rows.has(key) || cards.has(key) ? key : null;
  openView(wantedView ?? viewOfSelection());
  if (!view) openView("view-0");

  // A section stays open while the selection stays inside it.
  const staysInside = rows.has(selected) && !wantedView && layersOf(openSection).includes(selected);
  if (!staysInside) openSection = selected?.startsWith("section") ? selected : "";
  // A section that was picked in the filter itself narrows even a search.
  if (filter.section?.value !== openSection) filterByOpenSection();
  markSelection();
  zoomIcicles(openSection);
  showDetails(selected);
  applyFilter();
  showTrail(selected);
  revealNode("chosen");
}

// Scrolls the details and the graph into sight by the shortest way, so that a page that shows them stays still.
function bringIntoView() {
  all("#details, #graph").forEach((pane) => pane.scrollIntoView({ block: "nearest" }));
  revealChosenRow();
}

// Shows the address, and records it in the browser's history.
function go(address) {
  show(address);
  if (inNotebook) return;
  // The address alone does not say which drawing and which section were open, and Back needs both.
  const state = { view: view?.id, openSection };
  if (location.hash === `#${address}`) history.replaceState(state, "");
  else history.pushState(state, "", `#${address}`);
}

// Follows a click or a key press on the element `from`.
function choose(address, from) {
  if (!from.closest("#details, #trail")) opener = from;
  go(address);
  if (!explorer.contains(from)) explorer.scrollIntoView();
  // A zoom leaves the icicle where it is, to be clicked again.
  if (from.matches(".icicle a[href^='#section'], #zoom-out")) return;
  bringIntoView();
  if (selected) one("#details-title").focus({ preventScroll: true });
}

// Clears the selection, keeps the drawing open, and gives the focus back.
function close() {
  const isInnerView = view && view.id !== "view-0";
  go(isInnerView ? `explorer/${view.id}` : "explorer");
  const openerIsShown = opener?.getClientRects().length;
  const fallback = one(".view[open] .node[tabindex='0']") ?? filter.search;
  const focused = openerIsShown ? opener : fallback;
  focused.focus();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#'], [data-key], #layers tbody tr");
  if (!target || event.ctrlKey || event.metaKey) return;
  const address = target.getAttribute("href")?.slice(1) ?? target.dataset.key ?? target.id;
  if (!canSelect(address.split("/")[0]) && !inNotebook) return;
  event.preventDefault();
  const endsDrag = dragged && target.closest(".canvas");
  const from = target.matches("tr") ? one("a", target) : target;
  if (target.id === "details-close") close();
  else if (!endsDrag) choose(address, from);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && selected) close();
  if (event.key === "Enter" && event.target.matches(".node")) choose(event.target.dataset.key, event.target);
});
filter.search.addEventListener("input", () => {
  filterByOpenSection();
  applyFilter();
  revealNode("found");
});
// Enter steps through what the search found.
filter.search.addEventListener("keydown", (event) => {
  const layerKeys = matching.map((row) => row.id);
  const linkedKeys = all("#also a").map((link) => link.hash.slice(1));
  const found = [...new Set([...layerKeys, ...linkedKeys])];
  if (event.key !== "Enter" || !found.length) return;
  opener = filter.search;
  go(found[(found.indexOf(selected) + 1) % found.length]);
  bringIntoView();
});
filter.section?.addEventListener("change", () => {
  go(filter.section.value || "explorer");
  bringIntoView();
});

// Shows what the address bar names, when the page opens and after Back or Forward.
function followAddress() {
  if (history.state) {
    openView(history.state.view);
    openSection = history.state.openSection;
  } else {
    openView("view-0");
  }
  show(location.hash.slice(1));
  if (!selected) return;
  // The browser has scrolled to a layer's row, or to nothing.
  requestAnimationFrame(() => {
    explorer.scrollIntoView();
    bringIntoView();
  });
}
addEventListener("popstate", followAddress);
addEventListener("load", () => selected && followAddress());
followAddress();
