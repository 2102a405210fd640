// A search, a source line, a finding or the critical path highlights some bars and dims the rest.
// A frame may have 100,000 bars but has few styles, so each group gets a table of colours by style,
// which is kept until the highlight or the theme changes.

import { labelOf, ON_PATH, STYLES_PER_LABEL, stateOf } from "../data/bars.js";
import { searchCategory } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { unquoted } from "../data/search.js";
import { framesOf } from "../data/stacks.js";
import { emptyHighlight, refresh, view } from "../state.js";
import { colourOf, pixel } from "./colours.js";

/** @typedef {{key: string, normal: Uint32Array, dimmed: Uint32Array, isHighlighted: Uint8Array}} StyleTable */

/** @type {Record<string, string>} The kinds and tags that their category would not describe. */
const NOUNS = { gpu_task: "GPU tasks", mapper: "mapper calls", "warm-up": "first calls" };
/** By a bar's state: running, ready and waiting. */
const OPACITIES = [1, 0.55, 0.22, 0];

/** The category that the search is narrowed to and, once it is done, a 1 for each id found. */
export const searchMatches = { category: "all", ids: /** @type {Uint8Array | null} */ (null) };

/** @param {string} query */
export function searchFor(query) {
  Object.assign(view, query.trim() ? emptyHighlight() : {}, { query: query.trim(), category: "" });
  refresh("panels");
}

/** Highlights a line's items, and shows it in the source panel. @param {string} source */
export function showLine(source) {
  Object.assign(view, emptyHighlight(), { source, showsSource: true, query: "" });
  refresh("panels");
}

/** @returns {string} What a line or a finding highlights, in words, or "" if neither does. */
export function highlightText() {
  const nouns = new Set([...view.onlyKinds].map((kind) => NOUNS[kind] ?? searchCategory(kind)));
  const text = [[...nouns].join(" and "), view.source].filter(Boolean).join(" of ");
  return view.onlyNode === null ? text : `${text || "everything"} on node ${view.onlyNode}`;
}

/**
 * A test for which of a group's labels are highlighted, or null if nothing is. The bars of a
 * summary have no ids, so a search has to go by their labels too.
 * @param {Group} group @returns {((label: Label) => boolean) | null}
 */
export function highlightTest(group) {
  if (view.query && !view.query.startsWith("#")) {
    const quoted = unquoted(view.query);
    const words = view.query.toLowerCase().split(/\s+/);
    return (label) => {
      if (!["all", searchCategory(label.kind)].includes(searchMatches.category)) return false;
      const texts = [label.name, label.note, label.kind, label.tag];
      if (quoted !== undefined) return texts.includes(quoted);
      return words.every((word) => texts.join("\n").toLowerCase().includes(word));
    };
  }
  if (!highlightText()) return null;
  const { source, onlyKinds, onlyNode } = view;
  const isOfLine = (/** @type {Label} */ { name, note, caller }) =>
    name === source || note === source || framesOf(caller).some((it) => it.source === source);
  return (label) =>
    (!source || isOfLine(label)) &&
    (onlyKinds.size === 0 || onlyKinds.has(label.kind) || onlyKinds.has(label.tag ?? "")) &&
    (onlyNode === null || onlyNode === index.sections[group.section].node);
}

/** @type {WeakMap<Group, StyleTable>} */
const styleTables = new WeakMap();

/** @param {Group} group @param {Theme} theme @returns {StyleTable} */
export function styleTableOf(group, { background, muted }) {
  const { showsPath, showsSource, query, onlyKinds } = view;
  const highlight = [query, searchMatches.category, highlightText(), ...onlyKinds];
  const key = [background, showsPath, showsSource, ...highlight].join();
  const known = styleTables.get(group);
  if (known?.key === key) return known;
  const count = STYLES_PER_LABEL * group.labels.length;
  const [normal, dimmed] = [new Uint32Array(count), new Uint32Array(count)];
  const table = { key, normal, dimmed, isHighlighted: new Uint8Array(count) };
  const test = highlightTest(group);
  for (const [at, label] of group.labels.entries()) {
    // While the source panel is open, a task has the colour of its line.
    const isByLine = showsSource && searchCategory(label.kind) === "tasks";
    const colour = colourOf((isByLine && label.note) || label.name);
    const matches = test?.(label);
    for (let style = at * STYLES_PER_LABEL; labelOf(style) === at; style++) {
      const opacity = OPACITIES[stateOf(style)];
      normal[style] = pixel(colour, opacity, background);
      dimmed[style] = pixel(muted, 0.2 * opacity, background);
      table.isHighlighted[style] = Number(matches ?? (!showsPath || (style & ON_PATH) > 0));
    }
  }
  styleTables.set(group, table);
  return table;
}
