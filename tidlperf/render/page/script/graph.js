// The graph: which drawing is open, its zoom, and the marks on its nodes.
const READABLE = 1.1; // the least scale at which labels are easy to read, and at which a drawing opens
const marks = { chosen: [], found: [] };
let view = null; // the open drawing
let dragged = false; // whether the last press moved the drawing, so that its click selects nothing

const canvas = () => one(".canvas", view);
const scale = () => Number(canvas().style.getPropertyValue("--scale"));

// Zooms the drawing, and keeps the same point of it in the middle.
function setScale(value) {
  const box = canvas();
  const middleX = (box.scrollLeft + box.clientWidth / 2) / box.scrollWidth;
  const middleY = (box.scrollTop + box.clientHeight / 2) / box.scrollHeight;
  box.style.setProperty("--scale", Math.min(4, Math.max(0.1, value)));
  box.scrollTo(middleX * box.scrollWidth - box.clientWidth / 2, middleY * box.scrollHeight - box.clientHeight / 2);
}

// Zooms the drawing to fit its frame, but to no smaller a scale than `least`.
function fit(least = 0) {
  const { width, height } = one("svg", view).viewBox.baseVal;
  const across = (canvas().clientWidth - 4) / width;
  canvas().style.setProperty("--width", `${width}px`);
  const down = (canvas().clientHeight - 4) / height;
  setScale(Math.max(least, Math.min(1.25, across, down)));
  canvas().scrollTo({ top: 0 });
}

function openView(id) {
  const wanted = document.getElementById(id);
  if (!wanted?.classList.contains("view") || wanted === view) return;
  all(".view[open]").forEach((other) => (other.open = false));
  view = wanted;
  view.open = true;
  all(".node[data-key]", view).forEach((node) => {
    if (rows.has(node.dataset.key) || cards.has(node.dataset.key)) node.setAttribute("tabindex", "-1");
  });
  fit(READABLE);
  centreOn(one(`.node:not(.stub)[data-key="${view.dataset.start}"]`, view));
  Object.entries(marks).forEach(([mark, keys]) => markInGraph(mark, keys));
}

// Marks these keys' nodes as chosen or found. A layer that the drawing does not show is marked by the box that holds it.
function markInGraph(mark, keys) {
  marks[mark] = keys;
  all(`.canvas .${mark}`).forEach((node) => node.classList.remove(mark));
  if (!view) return;
  const wanted = new Set(keys.flatMap((key) => [key, cards.get(key)?.dataset.node]));
  for (const node of all("[data-key]:not(.stub)", view)) {
    const holds = node.classList.contains("node") && layersOf(node.dataset.key).some((key) => wanted.has(key));
    node.classList.toggle(mark, holds || wanted.has(node.dataset.key));
  }
}

// Scrolls the drawing to centre a node that is not wholly in sight. Of a cluster that is too tall, the heading shows.
function centreOn(node) {
  const box = node.getBoundingClientRect();
  const frame = canvas().getBoundingClientRect();
  const { clientWidth: width, clientHeight: height } = canvas();
  const left = box.left - frame.left;
  const top = box.top - frame.top;
  const isInSight = left >= 0 && top >= 0 && left + box.width <= width && top + box.height <= height;
  if (isInSight) return;
  canvas().scrollBy(left - (width - box.width) / 2, top - Math.max(0, height - box.height) / 2);
}

// Brings the first node with this mark into sight, large enough to read.
function revealNode(mark) {
  if (!view) return;
  const node = one(`.node.${mark}`, view) ?? one(`.${mark}`, view);
  if (!node) return;
  if (scale() < READABLE) setScale(READABLE);
  centreOn(node);
}

// Shows links to the drawings around the open one. Each keeps a selected layer, so that it is seen in its box.
function showTrail(selected) {
  if (!view) return;
  const steps = [make("b", one("summary", view).textContent)];
  const key = rows.has(selected) ? selected : "explorer";
  let outer = document.getElementById(view.dataset.parent);
  while (outer) {
    steps.unshift(linkTo(`${key}/${outer.id}`, one("summary", outer).textContent));
    outer = document.getElementById(outer.dataset.parent);
  }
  one("#trail").replaceChildren(...steps);
}

// The mouse drags the drawing.
one("#graph").addEventListener("pointerdown", (start) => {
  dragged = false;
  if (start.button !== 0 || start.pointerType !== "mouse" || !start.target.closest("svg")) return;
  let last = start;
  const done = new AbortController();
  const move = (event) => {
    dragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4;
    canvas().scrollBy(last.clientX - event.clientX, last.clientY - event.clientY);
    last = event;
  };
  addEventListener("pointermove", move, { signal: done.signal });
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), { signal: done.signal });
});
one("#graph").addEventListener(
  "wheel",
  (event) => {
    if (!view || !(event.ctrlKey || event.metaKey)) return; // a plain wheel scrolls
    event.preventDefault();
    setScale(scale() * (event.deltaY < 0 ? 1.2 : 1 / 1.2));
  },
  { passive: false },
);
all("[data-zoom]").forEach((button) => {
  const factor = button.dataset.zoom === "in" ? 1.3 : 1 / 1.3;
  button.onclick = () => {
    if (button.dataset.zoom === "fit") fit();
    else setScale(scale() * factor);
  };
});
