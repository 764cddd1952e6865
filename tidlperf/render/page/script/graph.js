// The graph: which drawing is open, its zoom, and the marks on its nodes.
const READABLE = 1.1; // the least scale at which labels are easy to read, and at which a drawing opens
const marks = { chosen: [], found: [] };
let view = null;
let dragged = false;

const canvas = () => one(".canvas", view);
const scale = () => Number(canvas().style.getPropertyValue("--scale"));

function setScale(value) {
  const box = canvas();
  const middle = [(box.scrollLeft + box.clientWidth / 2) / box.scrollWidth, (box.scrollTop + box.clientHeight / 2) / box.scrollHeight];
  box.style.setProperty("--scale", Math.min(4, Math.max(0.1, value)));
  box.scrollTo(middle[0] * box.scrollWidth - box.clientWidth / 2, middle[1] * box.scrollHeight - box.clientHeight / 2);
}

function fit(least = 0) {
  const { width, height } = one("svg", view).viewBox.baseVal;
  const across = (canvas().clientWidth - 4) / width;
  canvas().style.setProperty("--width", `${width}px`);
  setScale(Math.max(least, Math.min(1.25, across, (canvas().clientHeight - 4) / height)));
  canvas().scrollTo({ top: 0 });
}

function openView(id) {
  const wanted = document.getElementById(id);
  if (!wanted?.classList.contains("view") || wanted === view) return;
  all(".view[open]").forEach((other) => (other.open = false));
  view = Object.assign(wanted, { open: true });
  all(".node[data-key]", view).forEach((node) => {
    if (rows.has(node.dataset.key) || cards.has(node.dataset.key)) node.setAttribute("tabindex", "-1");
  });
  fit(READABLE);
  centreOn(one(`.node:not(.stub)[data-key="${view.dataset.start}"]`, view));
  Object.entries(marks).forEach(([mark, keys]) => markInGraph(mark, keys));
}

// A layer that the open drawing does not show is marked by the box that holds it.
function markInGraph(mark, keys) {
  marks[mark] = keys;
  all(`.canvas .${mark}`).forEach((node) => node.classList.remove(mark));
  const wanted = new Set(keys.flatMap((key) => [key, cards.get(key)?.dataset.node]));
  for (const node of view ? all("[data-key]:not(.stub)", view) : []) {
    const holds = node.classList.contains("node") && layersOf(node.dataset.key).some((key) => wanted.has(key));
    node.classList.toggle(mark, holds || wanted.has(node.dataset.key));
  }
}

// Within the drawing's own frame. Of a frame of nodes that is too tall, it is the heading that shows.
function centreOn(node) {
  const [own, frame] = [node.getBoundingClientRect(), canvas().getBoundingClientRect()];
  const [width, height] = [canvas().clientWidth, canvas().clientHeight];
  const [left, top] = [own.left - frame.left, own.top - frame.top];
  if (left >= 0 && top >= 0 && left + own.width <= width && top + own.height <= height) return;
  canvas().scrollBy(left - (width - own.width) / 2, top - Math.max(0, height - own.height) / 2);
}

function revealNode(mark) {
  const node = view && (one(`.node.${mark}`, view) ?? one(`.${mark}`, view));
  if (!node) return;
  if (scale() < READABLE) setScale(READABLE);
  centreOn(node);
}

// The way back keeps a selected layer, so that it is seen in its box.
function showTrail(selected) {
  if (!view) return;
  const steps = [make("b", one("summary", view).textContent)];
  for (let outer = view; (outer = document.getElementById(outer.dataset.parent)); ) {
    steps.unshift(linkTo(`${rows.has(selected) ? selected : "explorer"}/${outer.id}`, one("summary", outer).textContent));
  }
  one("#trail").replaceChildren(...steps);
}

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
  button.onclick = () => (button.dataset.zoom === "fit" ? fit() : setScale(scale() * (button.dataset.zoom === "in" ? 1.3 : 1 / 1.3)));
});
