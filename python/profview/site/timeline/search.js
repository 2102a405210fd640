// Search over the whole run. An index says which chunks of items hold each name.

import { index, loadBlob } from "./data.js";
import { actionLink, byId, element } from "./dom.js";
import { loadChunk, titleOf } from "./items.js";
import { showItem } from "./navigation.js";
import { refresh, track, view } from "./state.js";
import { duration, moment, whole } from "./units.js";

/** @typedef {[string, number, number[]]} Term A text, how many items have it, and their chunks. */

const [MOST_TERMS, RESULTS_PAGE] = [8, 50];
/** @type {Promise<Term[]> | undefined} */
let allTerms;
let shownQuery = "";

/** @param {string} query */
export function searchFor(query) {
  view.query = query.trim();
  refresh("panels");
}

/**
 * What an item must have: one term of each list. A query in quotes is a whole term, and one that
 * is part of no term is taken word by word.
 * @param {string} query
 * @param {Term[]} terms
 * @returns {Term[][]}
 */
function needsOf(query, terms) {
  const quoted = /^"(.*)"$/s.exec(query)?.[1];
  if (quoted !== undefined) return [terms.filter(([text]) => text === quoted)];
  const having = (/** @type {string} */ part) =>
    terms.filter(([text]) => text.toLowerCase().includes(part.toLowerCase()));
  return having(query).length > 0 ? [having(query)] : query.split(/\s+/).map(having);
}

/** The items that meet `needs`, a chunk at a time. @param {Term[][]} needs */
async function* matching(needs) {
  const texts = needs.map((terms) => new Set(terms.map(([text]) => text)));
  const chunks = needs.map((terms) => new Set(terms.flatMap((term) => term[2])));
  const keys = index.keys.filter(([, coding]) => coding === "term").map(([name]) => name);
  for (const chunk of [...chunks[0]].sort((a, b) => a - b)) {
    if (!chunks.every((own) => own.has(chunk))) continue;
    const found = (await loadChunk(chunk)).filter((item) =>
      texts.every((own) => keys.some((key) => own.has(item[key]))),
    );
    yield* found.sort((a, b) => a.Start - b.Start);
  }
}

/** The same, but those that have the very text of `query` first. @param {Term[][]} needs @param {string} query */
async function* bestFirst(needs, query) {
  const seen = new Set();
  const exact = needs[0].filter(([text]) => text.toLowerCase() === query.toLowerCase());
  for (const part of [[exact], needs]) {
    for await (const item of matching(part)) {
      if (!seen.has(item.id)) yield item;
      seen.add(item.id);
    }
  }
}

/** @param {import("./items.js").Facts} item @returns {HTMLElement} */
function resultLine(item) {
  const link = actionLink(titleOf(item), () => showItem(item.id));
  link.dataset.item = String(item.id);
  const time =
    item.Start === undefined
      ? ""
      : `, at ${moment(item.Start, item.Start / 10_000)} for ${duration(item.Duration)}`;
  return element("li", link, element("br"), element("small", item.Row + time));
}

/** @param {string} query @returns {Promise<(Node | string)[]>} */
async function resultsFor(query) {
  if (/^#\d+$/.test(query))
    return [actionLink(`Go to item ${query}`, () => showItem(Number(query.slice(1))))];
  allTerms ??= loadBlob(["terms", 0]).then(({ head }) => head);
  const needs = needsOf(query, await allTerms);
  const [terms, items, list] = [needs.flat(), bestFirst(needs, query), element("ul.items")];
  const extend = async () => {
    for (let count = 0; count < RESULTS_PAGE; count++) {
      const { value } = await items.next();
      more.hidden = !value;
      if (!value) return;
      list.append(resultLine(value));
    }
  };
  const more = actionLink("Show more", () => track(extend()));
  await extend();
  if (list.children.length === 0) return [element("h2", "Nothing matches")];
  const names = terms.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_TERMS);
  return [
    element("h2", terms.length === 1 ? "1 name matches" : `${whole(terms.length)} names match`),
    element(
      "ul.terms",
      ...names.map(([text, count]) =>
        element(
          "li",
          actionLink(text, () => searchFor(`"${text}"`)),
          element("small", ` × ${whole(count)}`),
        ),
      ),
    ),
    element("h3", "Items"),
    list,
    more,
  ];
}

/** Shows what the query finds. */
export async function showResults() {
  const { query } = view;
  if (query === shownQuery) return;
  shownQuery = query;
  const parts = query ? await resultsFor(query) : [];
  if (query === view.query) byId("results").replaceChildren(...parts);
}
