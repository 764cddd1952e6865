// One selection, which lives in the address: #layer-0-12, or #layer-0-12/view-0 for that layer in another drawing.
const inNotebook = location.protocol === "about:";
const canSelect = (key) => rows.has(key) || cards.has(key) || key === "explorer";
let selected = null;
let openSection = "";
let opener = null; // where the keyboard's focus goes back to

// Find searches the whole model, so the open section gives way to it.
function filterByOpenSection() {
  if (filter.section) filter.section.value = filter.search.value.trim() ? "" : openSection;
}

function show(address) {
  const [key, wantedView] = address.split("/");
  selected = rows.has(key) || cards.has(key) ? key : null;
  const layers = new Set(layersOf(selected));
  const isSection = selected?.startsWith("section");
  const home = (rows.get(selected) ?? cards.get(selected))?.dataset.view;
  const drawnHere = rows.has(selected) && view && one(`.node:not(.stub)[data-key="${selected}"]`, view);
  openView(wantedView ?? (drawnHere ? view.id : (home ?? "view-0")));
  if (!view) openView("view-0");

  // A section stays open while the selection stays inside it.
  const staysInside = rows.has(selected) && !wantedView && layersOf(openSection).includes(selected);
  if (!staysInside) openSection = isSection ? selected : "";
  // A section that was picked in the filter itself narrows even a search.
  if (filter.section?.value !== openSection) filterByOpenSection();
  // When the drawing or the table shows nothing else, marks would say nothing.
  const fillsView = view && all(".node:not(.stub)", view).every((node) => layersOf(node.dataset.key).every((own) => layers.has(own)));
  const isPart = isSection || selected?.startsWith("box");
  markInGraph("chosen", !selected || (isPart && fillsView) ? [] : [selected, ...(selected.startsWith("subgraph") ? [] : layers)]);
  rows.forEach((row) => row.classList.toggle("chosen", !isSection && layers.has(row.id)));
  all(".icicle a").forEach((cell) => cell.classList.toggle("chosen", cell.hash === `#${selected}` || (!isSection && layers.has(cell.hash.slice(1)))));
  all(".finding").forEach((finding) => finding.classList.toggle("chosen", finding.id === selected));
  zoomIcicles(openSection);
  showDetails(selected);
  applyFilter();
  showTrail(selected);
  revealNode("chosen");
}

// By the shortest way, so that a page that shows them already stays still.
function bringIntoView() {
  all("#details, #graph").forEach((pane) => pane.scrollIntoView({ block: "nearest" }));
  revealChosenRow();
}

function go(address) {
  show(address);
  if (inNotebook) return;
  // The address alone does not say which drawing and which section were open, and Back needs both.
  const state = { view: view?.id, openSection };
  if (location.hash === `#${address}`) history.replaceState(state, "");
  else history.pushState(state, "", `#${address}`);
}

function choose(address, from) {
  if (!from.closest("#details, #trail")) opener = from;
  go(address);
  if (!explorer.contains(from)) explorer.scrollIntoView();
  // A zoom leaves the icicle where it is, to be clicked again.
  if (from.matches(".icicle a[href^='#section'], #zoom-out")) return;
  bringIntoView();
  if (selected) one("#details-title").focus({ preventScroll: true });
}

function close() {
  go(view && view.id !== "view-0" ? `explorer/${view.id}` : "explorer");
  const stillThere = opener?.getClientRects().length;
  (stillThere ? opener : (one(".view[open] .node[tabindex='0']") ?? filter.search)).focus();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#'], [data-key], #layers tbody tr");
  if (!target || event.ctrlKey || event.metaKey) return;
  const address = target.getAttribute("href")?.slice(1) ?? target.dataset.key ?? target.id;
  if (!canSelect(address.split("/")[0]) && !inNotebook) return;
  event.preventDefault();
  if (target.id === "details-close") close();
  else if (!(dragged && target.closest(".canvas"))) choose(address, target.matches("tr") ? one("a", target) : target);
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
filter.search.addEventListener("keydown", (event) => {
  const found = [...new Set([...matching.map((row) => row.id), ...all("#also a").map((link) => link.hash.slice(1))])];
  if (event.key !== "Enter" || !found.length) return;
  opener = filter.search;
  go(found[(found.indexOf(selected) + 1) % found.length]);
  bringIntoView();
});
filter.section?.addEventListener("change", () => {
  go(filter.section.value || "explorer");
  bringIntoView();
});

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
