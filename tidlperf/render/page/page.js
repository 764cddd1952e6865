// Sorting, filtering, panning and selection. Every figure is already in the page: nothing is computed here.
"use strict";
(() => {
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text }, properties);
  const table = one("#layers");
  const rows = table ? [...table.tBodies[0].rows] : [];
  const headings = table ? [...table.tHead.rows[0].cells] : [];
  const labels = headings.map((cell) => cell.textContent);
  const searchable = labels.flatMap((label, column) => (["Kind", "Name", "Verdict", "ONNX nodes"].includes(label) ? [column] : []));
  all(".tools").forEach((tools) => (tools.hidden = false));

  function matches(row, query) {
    const ids = row.cells[0].textContent;
    if (ids === query || ids.replace(/^\d+:/, "").split(" ").includes(query)) return true;
    const texts = searchable.map((column) => row.cells[column].textContent.toLowerCase());
    return texts.some((text) => (/^\d+$/.test(query) ? text === query : text.includes(query)));
  }

  // The table

  function sortBy(column) {
    const heading = headings[column];
    const numeric = heading.classList.contains("r");
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !numeric || column === 0;
    const collator = new Intl.Collator("en", { numeric: true });
    const keyed = rows.map((row) => {
      const text = row.cells[column].textContent.trim();
      const number = text.startsWith("<") ? 0 : parseFloat(text.replaceAll(",", ""));
      return { row, text, number, blank: text === "" || text === "-" };
    });
    const compare = (a, b) => (numeric && column > 0 ? a.number - b.number : collator.compare(a.text, b.text));
    keyed.sort((a, b) => a.blank - b.blank || (a.blank ? 0 : ascending ? compare(a, b) : compare(b, a)));
    headings.forEach((cell) => cell.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    table.tBodies[0].append(...keyed.map((item) => item.row));
    filterTable();
  }

  // Laying out thousands of wide rows takes seconds, so a long table shows its first ones until asked.
  let mostRows = 400;

  function filterTable() {
    const query = one("#table-filter").value.trim().toLowerCase();
    let matching = 0;
    for (const row of table.tBodies[0].rows) row.hidden = !((query === "" || matches(row, query)) && ++matching <= mostRows);
    one("#table-all").hidden = matching <= mostRows;
    const first = matching > mostRows ? `; the first ${mostRows} are shown` : "";
    one("#table-status").textContent = `${matching} of ${rows.length} layers${first}`;
  }

  function showAllRows() {
    mostRows = Infinity;
    if (table) filterTable();
  }

  headings.forEach((cell, column) => cell.replaceChildren(make("button", labels[column], { type: "button", onclick: () => sortBy(column) })));
  one("#table-filter")?.addEventListener("input", filterTable);
  one("#table-all")?.addEventListener("click", showAllRows);
  addEventListener("beforeprint", showAllRows);
  if (rows.length > mostRows) filterTable();

  // The graph

  class Viewer {
    constructor(box) {
      this.box = box;
      this.svg = one("svg", box);
      const { x, y, width, height } = this.svg.viewBox.baseVal;
      this.whole = { x, y, width, height };
      // The folded graph is as tall as it needs to be legible; the whole one is a window to move about in.
      const scale = Math.min(1.1, (box.clientWidth || width) / width, Math.max(0.8, 760 / height));
      box.style.height = box.id === "graph-folded" ? `${Math.min(2000, Math.max(200, height * scale))}px` : "80vh";
      box.classList.add("live");
      all(".node", box).forEach((node) => node.setAttribute("tabindex", box.id === "graph-folded" ? "0" : "-1"));
      box.addEventListener("pointerdown", (event) => this.drag(event));
      box.addEventListener("keydown", (event) => this.key(event));
      box.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
      this.fit();
    }

    show(view) {
      this.view = view;
      this.svg.setAttribute("viewBox", `${view.x} ${view.y} ${view.width} ${view.height}`);
    }

    fit() {
      this.show(this.whole);
    }

    pan(right, down) {
      const scale = this.svg.getScreenCTM().a;
      this.show({ ...this.view, x: this.view.x + right / scale, y: this.view.y + down / scale });
    }

    pointAt(clientX, clientY) {
      return new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    }

    zoom(factor, around) {
      const { x, y, width, height } = this.view;
      const point = around ?? { x: x + width / 2, y: y + height / 2 };
      this.show({ x: point.x - (point.x - x) / factor, y: point.y - (point.y - y) / factor, width: width / factor, height: height / factor });
    }

    // Bring a node into view, at a size that can be read.
    reveal(node) {
      const own = node.getBoundingClientRect();
      const frame = this.box.getBoundingClientRect();
      const inside = own.top >= frame.top && own.bottom <= frame.bottom && own.left >= frame.left && own.right <= frame.right;
      if (inside && this.svg.getScreenCTM().a >= 0.6) return;
      const centre = this.pointAt(own.left + own.width / 2, own.top + own.height / 2);
      this.show({ x: centre.x - frame.width / 2, y: centre.y - frame.height / 2, width: frame.width, height: frame.height });
    }

    drag(start) {
      if (start.button !== 0) return;
      let last = start;
      this.dragged = false;
      const done = new AbortController();
      const move = (event) => {
        this.dragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4;
        this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
        last = event;
      };
      addEventListener("pointermove", move, { signal: done.signal });
      for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), { signal: done.signal });
    }

    wheel(event) {
      if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, this.pointAt(event.clientX, event.clientY));
    }

    key(event) {
      const action = {
        ArrowLeft: () => this.pan(-80, 0),
        ArrowRight: () => this.pan(80, 0),
        ArrowUp: () => this.pan(0, -80),
        ArrowDown: () => this.pan(0, 80),
        "+": () => this.zoom(1.4),
        "=": () => this.zoom(1.4),
        "-": () => this.zoom(1 / 1.4),
        0: () => this.fit(),
        Enter: () => event.target.dataset.key && select(event.target.dataset.key),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      action();
    }
  }

  const viewers = all(".viewer").map((box) => new Viewer(box));
  const viewer = () => viewers.find((candidate) => !candidate.box.hidden);
  const foldOf = (key) => one(`[data-fold] [data-select="${key}"]`)?.closest("[data-fold]").dataset.fold;
  const nodeOf = (key) => viewer() && (one(`[data-key="${key}"]`, viewer().box) ?? one(`[data-key="${foldOf(key)}"]`, viewer().box));
  let found = [];
  let selected = null;

  function searchGraph() {
    const query = one("#graph-search").value.trim().toLowerCase();
    all(".found").forEach((node) => node.classList.remove("found"));
    found = query ? rows.filter((row) => matches(row, query)).map((row) => row.dataset.key) : [];
    const nodes = found.slice(0, 200).map(nodeOf).filter(Boolean);
    nodes.forEach((node) => node.classList.add("found"));
    if (nodes.length) viewer().reveal(nodes[0]);
    one("#graph-status").textContent = query ? `${found.length} found${found.length ? "; Enter selects the next" : ""}` : "";
  }

  one("#graph-search")?.addEventListener("input", searchGraph);
  one("#graph-search")?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !found.length) return;
    select(found[(found.indexOf(selected) + 1) % found.length]);
    nodeOf(selected)?.scrollIntoView({ block: "nearest" });
  });
  all("[data-zoom]").forEach((button) => {
    button.onclick = () => (button.dataset.zoom === "fit" ? viewer().fit() : viewer().zoom(button.dataset.zoom === "in" ? 1.4 : 1 / 1.4));
  });
  one("#graph-toggle")?.addEventListener("click", (event) => {
    viewers.forEach((candidate) => (candidate.box.hidden = !candidate.box.hidden));
    const whole = viewer() !== viewers[0];
    event.target.setAttribute("aria-pressed", whole);
    event.target.textContent = whole ? "Show the sections" : "Show every layer";
    const key = selected ?? rows[0].dataset.key;
    if (whole && nodeOf(key)) viewer().reveal(nodeOf(key));
    if (selected) select(selected);
  });
  addEventListener("beforeprint", () => viewers.forEach((candidate) => candidate.fit()));

  // Selection: a finding, a row and a node mark one another.

  function clear() {
    all(".chosen").forEach((element) => element.classList.remove("chosen"));
    selected = null;
  }

  function showDetails(title, parts) {
    one("#details-title").textContent = title;
    one("#details-body").replaceChildren(...parts);
    one("#details").hidden = false;
    document.body.classList.add("detailed");
  }

  function jump(text, target) {
    return make("button", text, { type: "button", onclick: () => target.scrollIntoView({ block: "center" }) });
  }

  function select(key) {
    const fold = one(`[data-fold="${key}"]`);
    const row = rows.find((candidate) => candidate.dataset.key === key);
    if (!fold && !row) return;
    clear();
    selected = key;
    const node = nodeOf(key);
    const findings = all(`.finding[data-layers~="${key}"]`);
    [...all(`[data-key="${key}"]`), ...findings, node].forEach((element) => element?.classList.add("chosen"));
    if (fold) {
      const list = fold.cloneNode(true);
      list.removeAttribute("data-fold");
      return showDetails("Box", [list]);
    }
    row.hidden = false;
    const facts = make("dl", "", { className: "facts" });
    [...row.cells].slice(1).forEach((cell, index) => {
      if (cell.textContent.trim()) facts.append(make("dt", labels[index + 1]), make("dd", cell.textContent.trim()));
    });
    const jumps = make("div", "", { className: "tools" });
    jumps.append(jump("Table row", row), ...(node ? [jump("Graph", node)] : []));
    jumps.append(...findings.map((finding, index) => jump(findings.length > 1 ? `Finding ${index + 1}` : "Finding", finding)));
    showDetails(`Layer ${row.cells[0].textContent}`, [jumps, facts]);
    if (node) viewer().reveal(node);
    const frame = table.parentElement;
    const offset = row.offsetTop - frame.scrollTop;
    if (offset < row.offsetHeight || offset > frame.clientHeight - row.offsetHeight) frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
  }

  function closeDetails() {
    clear();
    one("#details").hidden = true;
    document.body.classList.remove("detailed");
  }

  document.addEventListener("click", (event) => {
    const target = event.target.closest("[data-select], [data-key], .finding");
    if (!target || (target.closest(".viewer") && viewer().dragged)) return;
    event.preventDefault();
    const key = target.dataset.select ?? target.dataset.key ?? target.dataset.layers.split(" ")[0];
    if (key) select(key);
  });
  one("#details-close").addEventListener("click", closeDetails);
  document.addEventListener("keydown", (event) => event.key === "Escape" && closeDetails());
})();
