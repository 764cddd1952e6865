// The icicle's zoom: the open section fills the width, under the sections around it.
const ROUNDING = 0.00005;
const spanOf = (cell) => ["--start", "--share"].map((name) => Number(cell.style.getPropertyValue(name)));

function zoomIcicles(section) {
  for (const icicle of all(".icicle")) {
    const open = one(`a[href="#${section}"]`, icicle);
    const [from, span] = open ? spanOf(open) : [0, 1];
    icicle.style.setProperty("--from", from);
    icicle.style.setProperty("--span", span);
    for (const cell of icicle.children) {
      const [start, share] = spanOf(cell);
      cell.hidden = start + share < from + ROUNDING || start > from + span - ROUNDING;
    }
  }
  one("#zoom-out").hidden = !section;
  one("#zoom-hint").hidden = Boolean(section) || !one(".icicle a[href^='#section']");
}
