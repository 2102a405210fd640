// Searches the whole run without reading every item. The file `terms` lists each searchable text
// with the chunks of items that have it. A query is matched against that list first, and then only
// the chunks that can hold a match are loaded.

import { loadChunk } from "./items.js";
import { index, loadJson } from "./loader.js";

/** @typedef {[text: string, countsByCategory: number[], chunks: number[]]} Term */

/** @param {string} query @returns {string | undefined} The text inside it, if it is in quotes. */
export const unquoted = (query) => /^"(.*)"$/s.exec(query)?.[1];

/**
 * Lists of terms, where a matching item has one term of each list. A query in quotes is a whole
 * term. Any other is a part of one or, if no term contains it, is taken word by word.
 * @param {string} query @returns {Promise<Term[][]>}
 */
export async function requiredTerms(query) {
  /** @type {Term[]} */
  const terms = await loadJson("terms");
  const quoted = unquoted(query);
  if (quoted !== undefined) return [terms.filter(([text]) => text === quoted)];
  const containing = (/** @type {string} */ part) =>
    terms.filter(([text]) => text.toLowerCase().includes(part.toLowerCase()));
  return containing(query).length > 0 ? [containing(query)] : query.split(/\s+/).map(containing);
}

/** Yields the matching items, a chunk at a time. @param {Term[][]} required */
export async function* matchingItems(required) {
  const textSets = required.map((terms) => new Set(terms.map(([text]) => text)));
  const chunkSets = required.map((terms) => new Set(terms.flatMap(([, , chunks]) => chunks)));
  const keys = index.keys.filter(([, encoding]) => encoding === "term").map(([name]) => name);
  for (const chunk of [...chunkSets[0]].sort((a, b) => a - b)) {
    if (!chunkSets.every((chunks) => chunks.has(chunk))) continue;
    yield (await loadChunk(chunk)).filter((item) =>
      textSets.every((texts) => keys.some((key) => texts.has(item[key]))),
    );
  }
}
