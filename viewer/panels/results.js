// The panel of a search: what it finds, counted by category, in a table to step through.

import { titleOf } from "../data/items.js";
import { FUNCTION_CALLS, searchCategory } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { matchingCalls, matchingItems, requiredTerms } from "../data/search.js";
import { actionButton, actionLink, byId, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { showRange } from "../input/zoom.js";
import { searchFor, searchMatches } from "../render/highlight.js";
import { refresh, select, view } from "../state.js";
import { duration, moment, size, whole } from "../units.js";
import { rowTitle } from "../words.js";
import { Table } from "./table.js";

/**
 * @import { Term } from "../data/search.js"
 * @typedef {{id?: number, title: string, row: string, start?: number, length?: number, bytes?: number}} Result
 *   A call of a function is no item, and has no id.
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
  {
    title: "Start",
    value: (row) => row.start,
    format: (time) => moment(time, time / 10_000),
  },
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
function resultLink(result) {
  const link = actionLink(result.title, () => showResult(result));
  if (result.id !== undefined) link.dataset.item = String(result.id);
  return element("span", link, element("br"), element("small", rowTitle(result.row)));
}

/** @type {Result | undefined} The call of a function that the user went to last. */
let currentCall;

/** @param {Result} result */
function showResult(result) {
  const { id, start = 0, length = 0 } = result;
  currentCall = id === undefined ? result : undefined;
  if (id !== undefined) return showItem(id);
  showRange(start - length / 2, start + 1.5 * length);
  select({});
}

/** @param {Result} result @returns {boolean} */
const isCurrent = (result) => result === currentCall || result.id === view.item;

/** @returns {string[]} Those that are counted apart, in the order of their tabs. */
const allCategories = () => [FUNCTION_CALLS, ...index.categories];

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
    return element("li", link, element("small", ` ${parts.join(", ") || "a function"}`));
  });
  const title = element("summary", `${whole(terms.length)} names match`);
  return terms.length > 1 ? element("details", title, element("ul.terms", ...lines)) : "";
}

/** @param {SearchState} searchState @returns {(Node | string)[]} */
function resultsPanel({ counts, results, terms, isDone }) {
  const categories = allCategories().filter((_, at) => counts[at] > 0);
  resultTable = null;
  if (categories.length === 0) return [element("h2", isDone ? "Nothing matches" : "Searching…")];
  const chosen =
    view.category === "all" || categories.includes(view.category) ? view.category : categories[0];
  const isChosen = (/** @type {number} */ at) => chosen === "all" || allCategories()[at] === chosen;
  const rows = results.filter((_, at) => isChosen(at)).flat();
  const total = counts.reduce((sum, count, at) => (isChosen(at) ? sum + count : sum), 0);
  searchMatches.category = chosen;
  const hasAllIds = isDone && rows.length === total && chosen !== FUNCTION_CALLS;
  searchMatches.ids = hasAllIds ? new Uint8Array(index.items) : null;
  for (const { id } of rows) if (searchMatches.ids && id !== undefined) searchMatches.ids[id] = 1;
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
    tab(counted(counts[allCategories().indexOf(category)], category), category),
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
  const at = rows.findIndex(isCurrent);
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
  const at = rows.findIndex(isCurrent);
  const next = rows.at(at < 0 ? Math.min(0, direction) : (at + direction) % rows.length);
  if (next) showResult(next);
}

/** @param {string} query @param {AbortSignal} signal */
async function search(query, signal) {
  const required = await requiredTerms(query);
  const sum = (/** @type {number[]} */ counts) => counts.reduce((a, b) => a + b, 0);
  // Functions come first, then the names with the most tasks, and then those with the most items.
  const tasks = (/** @type {Term} */ [, counts]) => counts[0] ?? Number.MAX_VALUE;
  const terms = required.flat().sort((a, b) => tasks(b) - tasks(a) || sum(b[1]) - sum(a[1]));
  const counts = allCategories().map(() => 0);
  /** @type {SearchState} */
  const state = { counts, results: counts.map(() => []), terms, isDone: false };
  const calls = await matchingCalls(required);
  state.counts[0] = calls.length;
  state.results[0] = calls.slice(0, MOST_RESULTS).map(({ name, caller, span: [start, stop] }) => ({
    title: `${name}()`,
    row: caller && `called from ${caller}`,
    start,
    length: stop - start,
  }));
  let due = performance.now() + PROGRESS_DELAY;
  for await (const items of matchingItems(required)) {
    signal.throwIfAborted();
    for (const item of items) {
      const { id, Row: row = "", Start: start, Duration: length, Size: bytes } = item;
      const category = 1 + index.categories.indexOf(searchCategory(item.Kind));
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
