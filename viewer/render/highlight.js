// Which items are lit, while the rest are dimmed: a search's, a line's or a finding's.

import { sortOf } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { nothingLit, refresh, view } from "../state.js";

/** @type {Record<string, string>} The kinds and tags that their sort would not describe. */
const LIT_NOUNS = { gpu_task: "GPU tasks", mapper: "mapper calls", "warm-up": "first calls" };

/** What a search has found: the sort that it is narrowed to, and when it is done a 1 for each id. */
export const hits = { sort: "all", ids: /** @type {Uint8Array | null} */ (null) };

/** @param {string} query */
export function searchFor(query) {
  Object.assign(view, query.trim() ? nothingLit() : {}, { query: query.trim(), sort: "" });
  refresh("panels");
}

/** Lights a line's items, and shows it in the source pane. @param {string} source */
export function showLine(source) {
  Object.assign(view, nothingLit(), { source, program: true, query: "" });
  refresh("panels");
}

/** @returns {string} What is lit, but for a search, in words. */
export function litText() {
  const nouns = [...view.only].map((kind) => LIT_NOUNS[kind] ?? sortOf(kind));
  const items = [...new Set(nouns)].join(" and ");
  const own = [items, view.source].filter(Boolean).join(" of ");
  return view.on === null ? own : `${own || "everything"} on node ${view.on}`;
}

/**
 * A test for a group's labels, if anything is lit. Bars that are too small to tell apart have no
 * ids, so a search goes by their labels too.
 * @param {import("../data/track_tree.js").Group} group
 * @returns {((label: import("../data/track_tree.js").Label) => boolean) | null}
 */
export function labelTest(group) {
  if (view.query && !view.query.startsWith("#")) {
    const quoted = /^"(.*)"$/s.exec(view.query)?.[1];
    const words = view.query.toLowerCase().split(/\s+/);
    return (label) =>
      ["all", sortOf(label[2])].includes(hits.sort) &&
      (quoted === undefined
        ? words.every((word) => label.join("\n").toLowerCase().includes(word))
        : label.includes(quoted));
  }
  if (!litText()) return null;
  return ([name, note, kind, tag]) =>
    (!view.source || name === view.source || note === view.source) &&
    (view.only.size === 0 || view.only.has(kind) || view.only.has(tag ?? "")) &&
    (view.on === null || view.on === index.sections[group.section].node);
}
