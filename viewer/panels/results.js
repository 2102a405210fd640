// The panel of a search: what it finds, counted by category, in a table to step through.

import { titleOf } from "../data/items.js";
import { searchCategory } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { matchingItems, requiredTerms } from "../data/search.js";
import { actionButton, actionLink, byId, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { searchFor, searchMatches } from "../render/highlight.js";
import { refresh, view } from "../state.js";
import { duration, moment, size, whole } from "../units.js";
import { Table } from "./table.js";

/**
 * @import { Term } from "../data/search.js"
 * @typedef {{id: number, title: string, row: string, start?: number, length?: number, bytes?: number}} Result
 * @typedef {{counts: number[], results: Result[][], terms: Term[], isDone: boolean}} SearchState
 */

const MOST_TERMS = 8;
/** At most this many of each category are listed, but all are counted. */
const MOST_RESULTS = 200_000;
/** How many milliseconds pass before a long search shows what it has. */
const PROGRESS_DELAY = 500;

/** @type {import("./table.js").TableColumn<Result>[]} */
const COLUMNS = [
  { title: "Name", value: (row) => row.title, show: resultLink },
  { title: "Start", value: (row) => row.start, format: (time) => moment(time, time / 10_000) },
  { title: "Duration", value: (row) => row.length, format: duration },
  { title: "Size", value: (row) => row.bytes, format: size },
];

let [shownQuery, shownCategory] = ["", ""];
let searching = new AbortController();
/** @type {SearchState | null} */
let searchState = null;
/** @type {Table<Result> | null} */
let resultTable = null;
let lastSearch = Promise.resolve();
const positionLabel = element("span.aside");

/** @param {Result} result @returns {Node} */
function resultLink({ id, title, row }) {
  const link = actionLink(title, () => showItem(id));
  link.dataset.item = String(id);
  return element("span", link, element("br"), element("small", row));
}

/** @param {number} count @param {string} category @returns {string} */
function counted(count, category) {
  return `${whole(count)} ${count === 1 ? category.slice(0, -1) : category}`;
}

/** @param {Term[]} terms @returns {Node | string} */
function termList(terms) {
  const lines = terms.slice(0, MOST_TERMS).map(([text, counts]) => {
    const parts = counts.flatMap((count, at) =>
      count ? counted(count, index.categories[at]) : [],
    );
    const link = actionLink(text, () => searchFor(`"${text}"`));
    return element("li", link, element("small", ` ${parts.join(", ")}`));
  });
  const title = element("summary", `${whole(terms.length)} names match`);
  return terms.length > 1 ? element("details", title, element("ul.terms", ...lines)) : "";
}

/** @param {SearchState} searchState @returns {(Node | string)[]} */
function resultsPanel({ counts, results, terms, isDone }) {
  const categories = index.categories.filter((_, at) => counts[at] > 0);
  resultTable = null;
  if (categories.length === 0) return [element("h2", isDone ? "Nothing matches" : "Searching…")];
  const chosen =
    view.category === "all" || categories.includes(view.category) ? view.category : categories[0];
  const isChosen = (/** @type {number} */ at) =>
    chosen === "all" || index.categories[at] === chosen;
  const rows = results.filter((_, at) => isChosen(at)).flat();
  const total = counts.reduce((sum, count, at) => (isChosen(at) ? sum + count : sum), 0);
  searchMatches.category = chosen;
  searchMatches.ids = isDone && rows.length === total ? new Uint8Array(index.items) : null;
  if (searchMatches.ids) for (const { id } of rows) searchMatches.ids[id] = 1;
  resultTable = new Table("results", COLUMNS, rows, ["Start", 1]);
  resultTable.element.classList.add("items");
  resultTable.element.addEventListener("click", markResult);
  const tab = (/** @type {string} */ text, /** @type {string} */ category) => {
    const open = () => {
      view.category = category;
      refresh("panels");
    };
    return actionButton(text, open, category === chosen);
  };
  const tabs = categories.map((category) =>
    tab(counted(counts[index.categories.indexOf(category)], category), category),
  );
  const previous = actionButton("Previous", () => stepResult(-1));
  const next = actionButton("Next", () => stepResult(1));
  [previous.title, next.title] = ["Shift + N", "N"];
  return [
    element("div.steps", previous, next, positionLabel),
    element("div.tabs", ...tabs, categories.length > 1 ? tab("all", "all") : ""),
    termList(terms),
    rows.length < total
      ? element("p.aside", `Only the first ${whole(rows.length)} are listed.`)
      : "",
    resultTable.element,
  ];
}

/** Marks the selected item among the results. */
function markResult() {
  const rows = resultTable?.rows ?? [];
  const at = rows.findIndex(({ id }) => id === view.item);
  resultTable?.mark(rows[at]);
  const position = at < 0 ? "" : `${whole(at + 1)} of `;
  positionLabel.textContent = `${position}${whole(rows.length)}${searchState?.isDone ? "" : " so far"}`;
}

function drawResults() {
  shownCategory = view.category;
  byId("results").replaceChildren(...(searchState ? resultsPanel(searchState) : []));
  markResult();
  refresh("draw");
}

/** Goes to the next or the previous result, in the table's order. @param {1 | -1} direction */
export function stepResult(direction) {
  if (/^#\d+$/.test(view.query)) showItem(Number(view.query.slice(1)));
  const rows = resultTable?.rows ?? [];
  const at = rows.findIndex(({ id }) => id === view.item);
  const next = rows.at(at < 0 ? Math.min(0, direction) : (at + direction) % rows.length);
  if (next) showItem(next.id);
}

/** @param {string} query @param {AbortSignal} signal */
async function search(query, signal) {
  const required = await requiredTerms(query);
  const sum = (/** @type {number[]} */ counts) => counts.reduce((a, b) => a + b);
  // The names with the most tasks come first, and then those with the most items.
  const terms = required.flat().sort((a, b) => b[1][0] - a[1][0] || sum(b[1]) - sum(a[1]));
  const counts = index.categories.map(() => 0);
  /** @type {SearchState} */
  const state = { counts, results: counts.map(() => []), terms, isDone: false };
  let due = performance.now() + PROGRESS_DELAY;
  for await (const items of matchingItems(required)) {
    signal.throwIfAborted();
    for (const item of items) {
      const { id, Row: row = "", Start: start, Duration: length, Size: bytes } = item;
      const category = index.categories.indexOf(searchCategory(item.Kind));
      if (state.counts[category]++ < MOST_RESULTS)
        state.results[category].push({ id, title: titleOf(item), row, start, length, bytes });
    }
    if (performance.now() < due) continue;
    searchState = state;
    drawResults();
    due = performance.now() + 2 * PROGRESS_DELAY;
  }
  signal.throwIfAborted();
  searchState = { ...state, isDone: true };
  drawResults();
}

/** Shows what the query finds. @returns {Promise<void>} It settles once the search is done. */
export function showResults() {
  const { query } = view;
  if (query === shownQuery) {
    if (view.category === shownCategory) markResult();
    else if (searchState) drawResults();
    return lastSearch;
  }
  searching.abort();
  [shownQuery, searching, searchState, resultTable] = [query, new AbortController(), null, null];
  Object.assign(searchMatches, { category: "all", ids: null });
  const isId = /^#\d+$/.test(query);
  if (isId) byId("results").replaceChildren(actionLink(`Go to item ${query}`, () => stepResult(1)));
  else if (!query) drawResults();
  lastSearch = query && !isId ? search(query, searching.signal) : Promise.resolve();
  return lastSearch;
}
