// Draws the report's figures, and makes its tables sortable.

/** @param {HTMLElement} holder An element whose only child is a figure's JSON. */
function drawFigure(holder) {
  const { data, layout } = JSON.parse(holder.textContent ?? "");
  holder.replaceChildren();
  const ink = getComputedStyle(document.body).color;
  for (const { line } of data) if (line?.color === layout.font.color) line.color = ink;
  layout.font.color = ink;
  const config = { responsive: true, displaylogo: false, showSendToCloud: false };
  Plotly.newPlot(holder, data, layout, config);
}

/**
 * Orders a table's rows by one column; a second call reverses them.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} header
 */
function sortBy(table, header) {
  const rows = [...table.tBodies[0].rows];
  const cell = (/** @type {HTMLTableRowElement} */ row) => row.cells[header.cellIndex];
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
  table.tBodies[0].append(...rows);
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
  setTimeout(loadPlotly, document.getElementById("timeline") ? 3000 : 0);
  document.addEventListener("profview-timeline", () => setTimeout(loadPlotly, 50));
}

document.addEventListener("profview-theme", () => {
  for (const holder of holders.filter((drawn) => drawn.classList.contains("js-plotly-plot"))) {
    Plotly.relayout(holder, { "font.color": getComputedStyle(document.body).color });
  }
});
