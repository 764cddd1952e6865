// On paper, the open drawing is cut between its nodes into pieces that each fit a sheet.
const [SHEET_WIDTH, SHEET_HEIGHT, PAPER_SCALE] = [690, 860, 0.85];

function cutIntoSheets() {
  if (!view) return;
  const drawing = one("svg", view);
  const { width, height } = drawing.viewBox.baseVal;
  const size = Math.min(PAPER_SCALE, SHEET_WIDTH / width);
  const shift = one(".graph", drawing).transform.baseVal.consolidate().matrix.f;
  const boxes = all(".node, text", drawing).map((part) => part.getBBox());
  const spans = boxes.map((box) => [box.y + shift - 2, box.y + box.height + shift + 2]);
  const isClear = (y) => spans.every(([top, bottom]) => y <= top || y >= bottom);
  const cuts = spans.map(([top]) => top).filter(isClear);
  const sheets = [];
  for (let top = 0; top < height; ) {
    const limit = top + SHEET_HEIGHT / size;
    const fitting = cuts.filter((y) => y > top && y <= limit);
    const bottom = limit >= height || !fitting.length ? Math.min(limit, height) : Math.max(...fitting);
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
