// A table, a graph or a list of links is one tab stop. The arrow keys move within it.
const GROUPS = ".icicle, .view[open] .canvas, thead, tbody, .links, #details-first";
const itemsOf = (group) => all(group.matches(".canvas") ? ".node[tabindex]" : "a, button", group);

// Makes each group's chosen item its tab stop, or else its first that is shown.
function placeTabStops() {
  for (const group of all(GROUPS)) {
    const items = itemsOf(group);
    const shown = items.filter((item) => !item.closest("[hidden]"));
    const stop = shown.find((item) => item.matches(".chosen, tr.chosen *")) ?? shown[0];
    items.forEach((item) => item.setAttribute("tabindex", item === stop ? "0" : "-1"));
  }
}

document.addEventListener("focusin", ({ target }) => {
  const group = target.closest(GROUPS);
  const items = group ? itemsOf(group) : [];
  if (items.includes(target)) items.forEach((item) => item.setAttribute("tabindex", item === target ? "0" : "-1"));
});
document.addEventListener("keydown", (event) => {
  const group = event.target.closest(GROUPS);
  if (!group || event.altKey || event.ctrlKey || event.metaKey) return;
  const items = itemsOf(group).filter((item) => item.getClientRects().length);
  const place = items.indexOf(event.target);
  const placeByKey = {
    ArrowDown: place + 1,
    ArrowRight: place + 1,
    ArrowUp: place - 1,
    ArrowLeft: place - 1,
    Home: 0,
    End: items.length - 1,
  };
  const next = placeByKey[event.key];
  if (place < 0 || next === undefined) return;
  event.preventDefault();
  items[next]?.focus();
});
placeTabStops();
