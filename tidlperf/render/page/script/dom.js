// What the explorer's parts share.
const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text }, properties);
const words = (text) => (text ?? "").split(/\s+/).filter(Boolean);
const linkTo = (key, text) => make("a", text, { href: `#${key}` });

const explorer = one("#explorer");
const table = one("#layers");
const rows = new Map([...table.tBodies[0].rows].map((row) => [row.id, row]));
const cards = new Map(all(".card").map((card) => [card.dataset.id, card]));
const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
const titleOf = (key) => (rows.has(key) ? `Layer ${rows.get(key).cells[0].textContent}` : cards.get(key)?.dataset.title);
const layersOf = (key) => (rows.has(key) ? [key] : words(cards.get(key)?.dataset.layers));

explorer.classList.add("live");
all(".tools, #details").forEach((element) => (element.hidden = false));
