// Searches the whole run without reading every item. The file `terms` lists each searchable text
// with the chunks of items that have it. A query is matched against that list first, and then only
// the chunks that can hold a match are loaded. A function of the program is a term too, which stands
// for all that was launched while it ran.

import { labelOf } from "./bars.js";
import { loadChunk } from "./items.js";
import { index, loadJson } from "./loader.js";
import { framesOf, linesByFunction } from "./stacks.js";
import { exactBars } from "./tiles.js";
import { loadSection, shownSections } from "./track_tree.js";

/** @typedef {[text: string, countsByCategory: number[], chunks: number[]]} Term A function has no counts. */

/** @param {string} query @returns {string | undefined} The text inside it, if it is in quotes. */
export const unquoted = (query) => /^"(.*)"$/s.exec(query)?.[1];

/** @type {Promise<Term[]> | undefined} */
let allTerms;

/** A function's items are in the chunks of its lines. @returns {Promise<Term[]>} */
async function loadTerms() {
  /** @type {Term[]} */
  const stored = await loadJson("terms");
  const chunksOf = new Map(stored.map(([text, , chunks]) => [text, chunks]));
  /** @type {Term[]} */
  const functions = [...linesByFunction()].map(([name, lines]) => [
    name,
    [],
    [...new Set([...lines].flatMap((line) => chunksOf.get(line) ?? []))],
  ]);
  return functions.concat(stored);
}

/**
 * Lists of terms, where a matching item has one term of each list. A query in quotes is a whole
 * term. Any other is a part of one or, if no term contains it, is taken word by word.
 * @param {string} query @returns {Promise<Term[][]>}
 */
export async function requiredTerms(query) {
  allTerms ??= loadTerms();
  const terms = await allTerms;
  const quoted = unquoted(query);
  if (quoted !== undefined) return [terms.filter(([text]) => text === quoted)];
  const containing = (/** @type {string} */ part) =>
    terms.filter(([text]) => text.toLowerCase().includes(part.toLowerCase()));
  return containing(query).length > 0 ? [containing(query)] : query.split(/\s+/).map(containing);
}

/** Yields the matching items, a chunk at a time. @param {Term[][]} required */
export async function* matchingItems(required) {
  const textSets = required.map((terms) => new Set(terms.map(([text]) => text)));
  const stackSets = textSets.map((texts) =>
    index.stacks.map((_, stack) => framesOf(stack).some(({ name }) => texts.has(name))),
  );
  const chunkSets = required.map((terms) => new Set(terms.flatMap(([, , chunks]) => chunks)));
  const keys = index.keys.filter(([, encoding]) => encoding === "term").map(([name]) => name);
  for (const chunk of [...chunkSets[0]].sort((a, b) => a - b)) {
    if (!chunkSets.every((chunks) => chunks.has(chunk))) continue;
    yield (await loadChunk(chunk)).filter((item) =>
      textSets.every(
        (texts, at) => stackSets[at][item.Stack] || keys.some((key) => texts.has(item[key])),
      ),
    );
  }
}

/**
 * The calls of the matching functions. All nodes run the same program, so these are the first's.
 * @param {Term[][]} required @returns {Promise<{name: string, caller: string, span: Span}[]>}
 */
export async function matchingCalls(required) {
  const section = shownSections().find((at) => index.sections[at].kinds.includes("python"));
  const group = section === undefined ? undefined : (await loadSection(section))[0];
  const isMatch = group?.labels.map(
    ({ kind, name }) =>
      kind === "function" && required.every((terms) => terms.some(([text]) => text === name)),
  );
  if (!group || !isMatch?.includes(true)) return [];
  const layers = await exactBars(group.rootTile, index.start, index.stop);
  return layers.flatMap(({ start, stop, style }) =>
    [...style.keys()]
      .filter((at) => isMatch[labelOf(style[at])])
      .map((at) => {
        const { name, note: caller } = group.labels[labelOf(style[at])];
        return { name, caller, span: /** @type {Span} */ ([start[at], stop[at]]) };
      }),
  );
}
