// Draws the report's figures, makes its tables sortable, and links both to the source.

const timeline = document.getElementById("timeline");

/** @param {string} line A file and a line, as "app.py:12". @returns {string} */
function addressOf(line) {
  return `#source=${encodeURIComponent(line)}`;
}

/** @param {string} line */
function openSource(line) {
  location.hash = addressOf(line);
  scrollTo(0, 0);
}

/** @type {Map<HTMLElement, string>} Each drawn figure's JSON, to draw it again in another theme. */
const drawn = new Map();

/** @param {HTMLElement} holder An element whose only child is a figure's JSON, until it is drawn. */
function drawFigure(holder) {
  const isNew = !drawn.has(holder);
  if (isNew) {
    drawn.set(holder, holder.textContent ?? "");
    holder.replaceChildren();
  }
  const { data, layout } = JSON.parse(drawn.get(holder) ?? "");
  const ink = getComputedStyle(document.body).color;
  for (const { line } of data) if (line?.color === layout.font.color) line.color = ink;
  layout.font.color = ink;
  layout.uirevision = "kept";
  const sources = new Map(Object.entries((timeline && layout.meta?.sources) || {}));
  const config = { responsive: true, displaylogo: false, showSendToCloud: false };
  Plotly.react(holder, data, layout, config);
  if (isNew && sources.size > 0) linkFigure(holder, sources);
}

/**
 * Makes the labels that name a source line, and the bars beside them, open that line.
 * @param {any} holder A figure that Plotly has drawn.
 * @param {Map<string, string>} sources The line of each such label.
 */
function linkFigure(holder, sources) {
  /** @type {(label: Element) => string | undefined} */
  const lineOf = (label) => sources.get(label.getAttribute("data-unformatted") ?? "");
  const mark = () => {
    for (const label of holder.querySelectorAll(".ytick text, .traces text")) {
      const line = lineOf(label);
      label.classList.toggle("line", line !== undefined);
      label.onclick = line && (() => openSource(line));
    }
  };
  mark();
  holder.on("plotly_afterplot", mark);
  holder.on("plotly_click", (/** @type {any} */ { points: [point] }) => {
    const line = point.data.type === "bar" && sources.get(holder.layout.yaxis.ticktext?.[point.y]);
    if (line) openSource(line);
  });
  // A legend's swatch still hides its series, and only its text is a link.
  holder.on("plotly_legendclick", (/** @type {any} */ { node, event }) => {
    const label = node.querySelector("text");
    const line = event.clientX >= label.getBoundingClientRect().left && lineOf(label);
    if (line) openSource(line);
    return !line;
  });
}

if (timeline) {
  for (const anchor of document.querySelectorAll("a")) {
    if (!anchor.matches(".named.line")) continue;
    anchor.href = addressOf(anchor.textContent ?? "");
    anchor.addEventListener("click", () => scrollTo(0, 0));
  }
}

/**
 * Orders a table's rows by one column; a second call reverses them.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} header
 */
function sortBy(table, header) {
  // A row that has its program's text beneath it is a body of its own.
  const [first] = table.tBodies;
  const areBodies = table.tBodies.length > 1 || first.querySelector(".beneath") !== null;
  /** @type {(HTMLTableRowElement | HTMLTableSectionElement)[]} */
  const rows = areBodies ? [...table.tBodies] : [...first.rows];
  const cell = (/** @type {Element} */ row) => row.querySelectorAll("td")[header.cellIndex];
  const numeric = rows.some((row) => cell(row).dataset.value !== undefined);
  const descending = header.ariaSort ? header.ariaSort === "ascending" : numeric;
  const collator = new Intl.Collator("en", { numeric: true });
  rows.sort((a, b) => {
    const order = numeric
      ? Number(cell(a).dataset.value ?? -1) - Number(cell(b).dataset.value ?? -1)
      : collator.compare(cell(a).textContent ?? "", cell(b).textContent ?? "");
    return descending ? -order : order;
  });
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  header.ariaSort = descending ? "descending" : "ascending";
  (areBodies ? table : first).append(...rows);
}

for (const table of document.querySelectorAll("table")) {
  if (!table.classList.contains("sortable")) continue;
  for (const header of table.querySelectorAll("th")) {
    header.tabIndex = 0;
    header.addEventListener("click", () => sortBy(table, header));
    header.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(table, header));
  }
}

for (const button of document.querySelectorAll("button")) {
  const target = document.getElementById(button.dataset.jump ?? "");
  if (target) button.addEventListener("click", () => target.scrollIntoView());
}

const holders = [...document.querySelectorAll("div")].filter((div) =>
  div.classList.contains("figure"),
);

/** Draws the figures one at a time, so that the page answers in between. */
async function drawFigures() {
  for (const holder of holders) {
    drawFigure(holder);
    await new Promise((resume) => setTimeout(resume, 20));
  }
}

/** A site loads Plotly only once its timeline is up, or has had time to be. */
function loadPlotly() {
  if (document.getElementById("plotly") || holders.length === 0) return;
  const script = Object.assign(document.createElement("script"), {
    id: "plotly",
    src: "plotly.min.js",
    onload: drawFigures,
  });
  document.head.append(script);
}

if ("Plotly" in window) holders.forEach(drawFigure);
else {
  setTimeout(loadPlotly, timeline ? 3000 : 0);
  document.addEventListener("profview-timeline", () => setTimeout(loadPlotly, 50));
}

function redrawFigures() {
  for (const holder of drawn.keys()) drawFigure(holder);
}

document.addEventListener("profview-theme", redrawFigures);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawFigures);
