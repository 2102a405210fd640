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

/** The items that have one of `terms`, a chunk at a time. @param {Term[]} terms */
async function* matching(terms) {
  const texts = new Set(terms.map(([text]) => text));
  const keys = index.keys.filter(([, coding]) => coding === "term").map(([name]) => name);
  for (const chunk of [...new Set(terms.flatMap((term) => term[2]))].sort((a, b) => a - b)) {
    const found = (await loadChunk(chunk)).filter((item) =>
      keys.some((key) => texts.has(item[key])),
    );
    yield* found.sort((a, b) => a.Start - b.Start);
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
  const terms = (await allTerms).filter(([text]) =>
    text.toLowerCase().includes(query.toLowerCase()),
  );
  if (terms.length === 0) return [element("h2", "Nothing matches")];
  const [items, list] = [matching(terms), element("ul.items")];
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
  const names = terms.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_TERMS);
  return [
    element("h2", terms.length === 1 ? "1 name matches" : `${whole(terms.length)} names match`),
    element(
      "ul.terms",
      ...names.map(([text, count]) =>
        element(
          "li",
          actionLink(text, () => searchFor(text)),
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
