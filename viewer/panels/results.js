// The panel of a search: what it finds, counted by sort, in a table to step through.

import { titleOf } from "../data/items.js";
import { index } from "../data/loader.js";
import { matching, needsOf, sortNumber } from "../data/search.js";
import { actionButton, actionLink, byId, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { hits, searchFor } from "../render/highlight.js";
import { refresh, view } from "../state.js";
import { duration, moment, size, whole } from "../units.js";
import { Table } from "./table.js";

/**
 * @typedef {{id: number, title: string, row: string, start?: number, length?: number, bytes?: number}} Result
 * @typedef {{counts: number[], results: Result[][], terms: import("../data/search.js").Term[], isDone: boolean}} Found
 */

const MOST_TERMS = 8;
/** Of each sort. All are counted. */
const MOST_RESULTS = 200_000;
/** How many milliseconds pass before a long search shows what it has. */
const SEARCH_PAUSE = 500;

let [shownQuery, shownSort, searching] = ["", "", new AbortController()];
/** @type {Found | null} */
let found = null;
/** @type {Table<Result> | null} */
let resultTable = null;
let lastSearch = Promise.resolve();
const counter = element("span.aside");

/** @param {Result} result @returns {Node} */
function resultLink({ id, title, row }) {
  const link = actionLink(title, () => showItem(id));
  link.dataset.item = String(id);
  return element("span", link, element("br"), element("small", row));
}

/** @param {number} count @param {string} sort @returns {string} */
function counted(count, sort) {
  return `${whole(count)} ${count === 1 ? sort.slice(0, -1) : sort}`;
}

/** @param {import("../data/search.js").Term[]} terms @returns {Node | string} */
function termList(terms) {
  const lines = terms.slice(0, MOST_TERMS).map(([text, counts]) => {
    const parts = counts.flatMap((count, at) => (count ? counted(count, index.sorts[at]) : []));
    return element(
      "li",
      actionLink(text, () => searchFor(`"${text}"`)),
      element("small", ` ${parts.join(", ")}`),
    );
  });
  const title = element("summary", `${whole(terms.length)} names match`);
  return terms.length > 1 ? element("details", title, element("ul.terms", ...lines)) : "";
}

/** @param {Found} found @returns {(Node | string)[]} */
function layOutResults({ counts, results, terms, isDone }) {
  const sorts = index.sorts.filter((_, at) => counts[at] > 0);
  resultTable = null;
  if (sorts.length === 0) return [element("h2", isDone ? "Nothing matches" : "Searching…")];
  const chosen = view.sort === "all" || sorts.includes(view.sort) ? view.sort : sorts[0];
  const isChosen = (/** @type {number} */ at) => chosen === "all" || index.sorts[at] === chosen;
  const rows = results.filter((_, at) => isChosen(at)).flat();
  const total = counts.reduce((sum, count, at) => (isChosen(at) ? sum + count : sum), 0);
  hits.sort = chosen;
  hits.ids = isDone && rows.length === total ? new Uint8Array(index.items) : null;
  if (hits.ids) for (const { id } of rows) hits.ids[id] = 1;
  resultTable = new Table(
    "results",
    [
      { title: "Name", value: (row) => row.title, show: resultLink },
      { title: "Start", value: (row) => row.start, format: (time) => moment(time, time / 10_000) },
      { title: "Duration", value: (row) => row.length, format: duration },
      { title: "Size", value: (row) => row.bytes, format: size },
    ],
    rows,
    ["Start", 1],
  );
  resultTable.element.classList.add("items");
  resultTable.element.addEventListener("click", markResult);
  const tab = (/** @type {string} */ text, /** @type {string} */ sort) => {
    const turn = () => {
      view.sort = sort;
      refresh("panels");
    };
    return actionButton(text, turn, sort === chosen);
  };
  const tabs = sorts.map((sort) => tab(counted(counts[index.sorts.indexOf(sort)], sort), sort));
  const step = (
    /** @type {string} */ text,
    /** @type {string} */ title,
    /** @type {1 | -1} */ direction,
  ) =>
    Object.assign(
      actionButton(text, () => stepResult(direction)),
      { title },
    );
  return [
    element("div.steps", step("Previous", "Shift + N", -1), step("Next", "N", 1), counter),
    element("div.tabs", ...tabs, sorts.length > 1 ? tab("all", "all") : ""),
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
  const place = at < 0 ? "" : `${whole(at + 1)} of `;
  counter.textContent = `${place}${whole(rows.length)}${found?.isDone ? "" : " so far"}`;
}

function drawResults() {
  shownSort = view.sort;
  byId("results").replaceChildren(...(found ? layOutResults(found) : []));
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
  const needs = await needsOf(query);
  const weight = (/** @type {number[]} */ counts) => counts.reduce((a, b) => a + b);
  const terms = needs.flat().sort((a, b) => b[1][0] - a[1][0] || weight(b[1]) - weight(a[1]));
  /** @type {Found} */
  const own = {
    counts: index.sorts.map(() => 0),
    results: index.sorts.map(() => []),
    terms,
    isDone: false,
  };
  let due = performance.now() + SEARCH_PAUSE;
  for await (const items of matching(needs)) {
    signal.throwIfAborted();
    for (const item of items) {
      const { id, Row: row = "", Start: start, Duration: length, Size: bytes } = item;
      const sort = sortNumber(item);
      if (own.counts[sort]++ < MOST_RESULTS)
        own.results[sort].push({ id, title: titleOf(item), row, start, length, bytes });
    }
    if (performance.now() < due) continue;
    found = own;
    drawResults();
    due = performance.now() + 2 * SEARCH_PAUSE;
  }
  signal.throwIfAborted();
  found = { ...own, isDone: true };
  drawResults();
}

/** Shows what the query finds. @returns {Promise<void>} It settles once the search is done. */
export function showResults() {
  const { query } = view;
  if (query === shownQuery) {
    if (view.sort === shownSort) markResult();
    else if (found) drawResults();
    return lastSearch;
  }
  searching.abort();
  [shownQuery, searching, found, resultTable] = [query, new AbortController(), null, null];
  Object.assign(hits, { sort: "all", ids: null });
  const isId = /^#\d+$/.test(query);
  if (isId) byId("results").replaceChildren(actionLink(`Go to item ${query}`, () => stepResult(1)));
  else if (!query) drawResults();
  lastSearch = query && !isId ? search(query, searching.signal) : Promise.resolve();
  return lastSearch;
}
