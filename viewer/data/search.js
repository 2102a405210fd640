// Search over the whole run. An index says which chunks of items hold each name.

import { loadChunk } from "./items.js";
import { sortOf } from "./kinds.js";
import { index, loadBlob } from "./loader.js";

/** @typedef {[string, number[], number[]]} Term A text, how many items of each sort have it, and their chunks. */

/** @type {Promise<Term[]> | undefined} */
let allTerms;

/**
 * What an item must have: one term of each list. A query in quotes is a whole term, and one that
 * is part of no term is taken word by word.
 * @param {string} query
 * @returns {Promise<Term[][]>}
 */
export async function needsOf(query) {
  allTerms ??= loadBlob(["terms", 0]).then(({ head }) => head);
  const terms = await allTerms;
  const quoted = /^"(.*)"$/s.exec(query)?.[1];
  if (quoted !== undefined) return [terms.filter(([text]) => text === quoted)];
  const having = (/** @type {string} */ part) =>
    terms.filter(([text]) => text.toLowerCase().includes(part.toLowerCase()));
  return having(query).length > 0 ? [having(query)] : query.split(/\s+/).map(having);
}

/** The items that meet `needs`, a chunk at a time. @param {Term[][]} needs */
export async function* matching(needs) {
  const texts = needs.map((terms) => new Set(terms.map(([text]) => text)));
  const chunks = needs.map((terms) => new Set(terms.flatMap((term) => term[2])));
  const keys = index.keys.filter(([, coding]) => coding === "term").map(([name]) => name);
  for (const chunk of [...chunks[0]].sort((a, b) => a - b)) {
    if (!chunks.every((own) => own.has(chunk))) continue;
    yield (await loadChunk(chunk)).filter((item) =>
      texts.every((own) => keys.some((key) => own.has(item[key]))),
    );
  }
}

/** @param {import("./items.js").Facts} item @returns {number} The position of its sort. */
export function sortNumber(item) {
  return index.sorts.indexOf(sortOf(item.Kind));
}
