// What the explorer's parts share. A key names what can be selected: a layer's row, or a card for anything else.
const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text }, properties);
const words = (text) => (text ?? "").split(/\s+/).filter(Boolean);
const linkTo = (key, text) => make("a", text, { href: `#${key}` });

const explorer = one("#explorer");
const table = one("#layers");
const rows = new Map([...table.tBodies[0].rows].map((row) => [row.id, row]));
const cards = new Map(all(".card").map((card) => [card.dataset.id, card]));
const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);

function titleOf(key) {
  if (rows.has(key)) return `Layer ${rows.get(key).cells[0].textContent}`;
  return cards.get(key)?.dataset.title;
}

// The keys of the layers that a key stands for.
function layersOf(key) {
  if (rows.has(key)) return [key];
  return words(cards.get(key)?.dataset.layers);
}

explorer.classList.add("live");
all(".tools, #details").forEach((element) => (element.hidden = false));
