// A table that sorts by any column, and shows many rows a page at a time.

import { actionLink, element, scrollWithinPanel } from "../dom.js";

const TABLE_PAGE = 50;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * @template R
 * @typedef {object} TableColumn
 * @property {string} title
 * @property {string} [hint]
 * @property {(row: R) => number | string | undefined} value
 * @property {(value: number) => string} [format] For a column of numbers.
 * @property {(row: R) => Node | string} [show] For any other.
 */

/** @type {Map<string, [string, number]>} The column and direction that the user chose, by table. */
const orders = new Map();

/**
 * @template R
 * @param {string} title @param {(value: number) => string} format
 * @param {(row: R) => number | undefined} value @returns {TableColumn<R>}
 */
export function numberColumn(title, format, value, hint = "") {
  return { title, format, value, hint };
}

/** @template R */
export class Table {
  /**
   * @param {string} name @param {TableColumn<R>[]} columns @param {R[]} rows Sorted in place.
   * @param {[string, number]} order A column's title, and 1 or -1.
   */
  constructor(name, columns, rows, order) {
    this.name = name;
    // A column with nothing in it only takes room.
    this.columns = columns.filter(
      (column) => column.title === order[0] || rows.some((row) => column.value(row)),
    );
    this.rows = rows;
    this.element = element("div.table");
    this.element.dataset.name = name;
    this.first = 0;
    this.count = TABLE_PAGE;
    /** @type {R | undefined} */
    this.current = undefined;
    const chosen = orders.get(name);
    /** @type {[string, number]} */
    this.order = chosen && this.columns.some(({ title }) => title === chosen[0]) ? chosen : order;
    this.sort();
  }

  sort() {
    const [title, direction] = this.order;
    const { value, format } =
      this.columns.find((column) => column.title === title) ?? this.columns[0];
    /** @type {(a: R, b: R) => number} */
    const compare = format
      ? (a, b) => Number(value(a) ?? -1) - Number(value(b) ?? -1)
      : (a, b) => collator.compare(String(value(a)), String(value(b)));
    this.rows.sort((a, b) => direction * compare(a, b));
    this.first = 0;
    this.draw();
  }

  /** Marks a row as current, and shows its page. @param {R | undefined} row */
  mark(row) {
    if (row === this.current) return;
    this.current = row;
    const at = row === undefined ? this.first : this.rows.indexOf(row);
    if (at < this.first || at >= this.first + this.count)
      [this.first, this.count] = [at - (at % TABLE_PAGE), TABLE_PAGE];
    this.draw();
    scrollWithinPanel(this.element.querySelector("tr.current"));
  }

  /** @param {TableColumn<R>} column @returns {HTMLElement} */
  header({ title, hint = "", format }) {
    const [isSorted, direction] = [this.order[0] === title, this.order[1]];
    const button = element("button", title);
    button.addEventListener("click", () => {
      this.order = [title, isSorted ? -direction : format ? -1 : 1];
      orders.set(this.name, this.order);
      this.sort();
      this.element.querySelector(/** @type {"button"} */ ("[aria-sort] button"))?.focus();
    });
    const ariaSort = isSorted ? (direction > 0 ? "ascending" : "descending") : null;
    return Object.assign(element(format ? "th.number" : "th", button), { title: hint, ariaSort });
  }

  /** @param {R} row @returns {HTMLElement} */
  rowElement(row) {
    const cells = this.columns.map(({ value, format, show }) => {
      const content = value(row);
      const cell = format
        ? element("td.number", content ? format(Number(content)) : "")
        : element("td", show?.(row) ?? String(content));
      cell.dataset.value = String(content ?? "");
      return cell;
    });
    return element(row === this.current ? "tr.current" : "tr", ...cells);
  }

  draw() {
    const { first, count, rows } = this;
    const extend = (/** @type {string} */ text, /** @type {number} */ back) =>
      actionLink(text, () => {
        [this.first, this.count] = [first - back, count + TABLE_PAGE];
        this.draw();
      });
    this.element.replaceChildren(
      first > 0 ? extend("Show earlier", TABLE_PAGE) : "",
      element(
        "table",
        element("thead", element("tr", ...this.columns.map((column) => this.header(column)))),
        element("tbody", ...rows.slice(first, first + count).map((row) => this.rowElement(row))),
      ),
      first + count < rows.length ? extend("Show more", 0) : "",
    );
  }
}
