// On paper, the open drawing is cut between its nodes into pieces that each fit a sheet.
const SHEET_WIDTH = 690;
const SHEET_HEIGHT = 860;
const PAPER_SCALE = 0.85;

// The heights at which a cut goes through no node and no text.
function clearCuts(drawing) {
  const shift = one(".graph", drawing).transform.baseVal.consolidate().matrix.f; // Graphviz moves it all down by this
  const boxes = all(".node, text", drawing).map((part) => part.getBBox());
  const spans = boxes.map((box) => [box.y + shift - 2, box.y + box.height + shift + 2]);
  const isClear = (y) => spans.every(([top, bottom]) => y <= top || y >= bottom);
  return spans.map(([top]) => top).filter(isClear);
}

function cutIntoSheets() {
  if (!view) return;
  const drawing = one("svg", view);
  const { width, height } = drawing.viewBox.baseVal;
  const size = Math.min(PAPER_SCALE, SHEET_WIDTH / width);
  const cuts = clearCuts(drawing);
  const sheets = [];
  let top = 0;
  while (top < height) {
    const limit = top + SHEET_HEIGHT / size;
    const fitting = cuts.filter((y) => y > top && y <= limit);
    let bottom = Math.min(limit, height);
    if (limit < height && fitting.length) bottom = Math.max(...fitting);
    const sheet = drawing.cloneNode(true);
    sheet.setAttribute("viewBox", `0 ${top} ${width} ${bottom - top}`);
    sheet.setAttribute("width", width * size);
    sheet.setAttribute("height", (bottom - top) * size);
    sheets.push(sheet);
    top = bottom;
  }
  one("#sheets").replaceChildren(...sheets);
}

addEventListener("beforeprint", cutIntoSheets);
addEventListener("afterprint", () => one("#sheets")?.replaceChildren());
