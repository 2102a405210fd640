// Makes the long tables sortable.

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

/** @param {ParentNode} within */
export function makeSortable(within) {
  for (const table of within.querySelectorAll("table")) {
    if (!table.classList.contains("sortable")) continue;
    for (const header of table.querySelectorAll("th")) {
      header.tabIndex = 0;
      header.addEventListener("click", () => sortBy(table, header));
      header.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(table, header));
    }
  }
}
