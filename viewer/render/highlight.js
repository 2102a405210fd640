// A search, a source line, a finding or the critical path highlights some bars and dims the rest.
// A frame may have 100,000 bars but has few styles, so each group gets a table of colours by style,
// which is kept until the highlight or the theme changes.

import { labelOf, ON_PATH, STYLES_PER_LABEL, stateOf, WAITING } from "../data/bars.js";
import { FUNCTION_CALLS, isInstance, isRuntime, searchCategory } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { unquoted } from "../data/search.js";
import { framesOf, functionsOf } from "../data/stacks.js";
import { loadedGroups } from "../data/track_tree.js";
import { emptyHighlight, refresh, view } from "../state.js";
import { nodeNoun } from "../words.js";
import { colourOf, FUNCTION_COLOUR, pixel } from "./colours.js";

/** @typedef {{key: string, normal: Uint32Array, dimmed: Uint32Array, isHighlighted: Uint8Array}} StyleTable */

/** @type {Record<string, string>} The kinds and tags that their category would not describe. */
const NOUNS = { gpu_task: "GPU tasks", mapper: "mapper calls", "warm-up": "first calls" };
/** By a bar's state: running, ready and waiting. */
const OPACITIES = [1, 0.55, 0.22, 0];
/** For the waits that the user should notice: those of Python, and those that a finding is about. */
const CLEAR_WAIT_OPACITY = 0.4;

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

/**
 * The lines and tasks to highlight. In Legate many lines share each task, so a line is more exact.
 * The runtime's bars have neither.
 * @returns {string[]}
 */
function highlightedPlaces() {
  const { source, otherSources, task, onlyKinds } = view;
  if (onlyKinds.size > 0 && [...onlyKinds].every(isRuntime)) return [];
  const places = [source, ...otherSources, source && index.isLegate ? "" : task];
  return [...new Set(places)].filter(Boolean);
}

/** @returns {string} What a line or a finding highlights, in words, or "" if neither does. */
export function highlightText() {
  const { onlyKinds, onlyNode, effect } = view;
  const kinds = [...onlyKinds].filter((kind) => kind !== "gpu_task" || !onlyKinds.has("task"));
  const nouns = [...new Set(kinds.map(nounOf))].filter(Boolean).join(" and ");
  const [first, ...more] = highlightedPlaces();
  const places =
    more.length > 1 ? `${first} and ${more.length} more` : [first, ...more].join(" and ");
  const cause = [nouns, places].filter(Boolean).join(" of ");
  const text = [cause, effect && `all ${effect}`].filter(Boolean).join(", and ");
  return onlyNode === null ? text : `${text || "everything"} on ${nodeNoun()} ${onlyNode}`;
}

/** @param {string} kind @returns {string} */
function nounOf(kind) {
  if (searchCategory(kind) === FUNCTION_CALLS) return index.isLegate ? index.ownCode : "";
  if (index.isLegate && isRuntime(kind)) return "Legate's overhead";
  return index.isLegate && isInstance(kind) ? "arrays" : (NOUNS[kind] ?? searchCategory(kind));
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
    // A function's calls are shown with all that they launched.
    const isNarrowed =
      !["all", FUNCTION_CALLS].includes(searchMatches.category) && group.family !== "python";
    return (label) => {
      if (isNarrowed && searchCategory(label.kind) !== searchMatches.category) return false;
      const texts = [label.name, label.note, label.kind, label.tag, ...functionsOf(label)];
      if (quoted !== undefined) return texts.includes(quoted);
      return words.every((word) => texts.join("\n").toLowerCase().includes(word));
    };
  }
  if (!highlightText()) return null;
  const { onlyKinds, onlyNode, effect } = view;
  const places = new Set(highlightedPlaces());
  /** @param {Label} label */
  const isOfPlace = ({ name, note, kind, tag, caller }) => {
    if (places.size === 0) return onlyKinds.size > 0 || !effect;
    if (isRuntime(kind) && onlyKinds.size > 0) return true;
    return [name, note, tag ?? "", ...framesOf(caller).map(({ source }) => source)].some((it) =>
      places.has(it),
    );
  };
  /** @param {Label} label */
  const isOfKind = ({ kind, tag }) =>
    onlyKinds.size === 0 || onlyKinds.has(kind) || onlyKinds.has(tag ?? "");
  const isOnNode = onlyNode === null || onlyNode === index.sections[group.section].node;
  return (label) =>
    isOnNode &&
    ((effect === "copies" && label.kind === "copy") || (isOfPlace(label) && isOfKind(label)));
}

let lastCheck = { key: "", isEmpty: false };

/**
 * Whether a line or a finding has no bar in any section that has loaded, as a line that only
 * raised an exception has none. Dimming everything would then only hide the run.
 * @returns {boolean}
 */
export function isHighlightEmpty() {
  if (view.query || view.effect === "waits" || !highlightText()) return false;
  const key = `${loadedGroups.size} ${highlightKey()}`;
  const hasMatch = (/** @type {Group} */ group) =>
    group.labels.some(highlightTest(group) ?? Boolean);
  if (key !== lastCheck.key)
    lastCheck = { key, isEmpty: ![...loadedGroups.values()].flat().some(hasMatch) };
  return lastCheck.isEmpty;
}

/** @returns {string} A text that changes whenever the highlight does. */
function highlightKey() {
  const { query, onlyKinds } = view;
  return [
    query,
    searchMatches.category,
    highlightText(),
    ...highlightedPlaces(),
    ...onlyKinds,
  ].join();
}

/** @param {Label} label @returns {number} */
function labelColour({ name, note, kind, tag }) {
  // The tag of an instance with no line is the task that wrote it.
  if (isInstance(kind) && tag) return colourOf(tag);
  if (kind === "function") return FUNCTION_COLOUR;
  if (kind === "array call") return note ? colourOf(note) : FUNCTION_COLOUR;
  // A few tasks do all of Legate's work, so there a task always has the colour of its line.
  const isByLine = (index.isLegate || view.showsSource) && searchCategory(kind) === "tasks";
  return colourOf((isByLine && note) || name);
}

/** @type {WeakMap<Group, StyleTable>} */
const styleTables = new WeakMap();

/** @param {Group} group @param {Theme} theme @returns {StyleTable} */
export function styleTableOf(group, { background, muted }) {
  const { showsPath, showsSource, effect } = view;
  const key = [background, showsPath, showsSource, isHighlightEmpty(), highlightKey()].join();
  const known = styleTables.get(group);
  if (known?.key === key) return known;
  const count = STYLES_PER_LABEL * group.labels.length;
  const [normal, dimmed] = [new Uint32Array(count), new Uint32Array(count)];
  const table = { key, normal, dimmed, isHighlighted: new Uint8Array(count) };
  const test = isHighlightEmpty() ? null : highlightTest(group);
  for (const [at, label] of group.labels.entries()) {
    const [colour, matches] = [labelColour(label), test?.(label)];
    const isWaitLit =
      effect === "waits" && ["tasks", FUNCTION_CALLS].includes(searchCategory(label.kind));
    for (let style = at * STYLES_PER_LABEL; labelOf(style) === at; style++) {
      const isWait = stateOf(style) === WAITING;
      const opacity =
        isWait && (isWaitLit || group.family === "python")
          ? CLEAR_WAIT_OPACITY
          : OPACITIES[stateOf(style)];
      const isLit = matches ?? (!showsPath || (style & ON_PATH) > 0);
      normal[style] = pixel(colour, opacity, background);
      dimmed[style] = pixel(muted, 0.2 * opacity, background);
      table.isHighlighted[style] = Number(isLit || (isWait && isWaitLit));
    }
  }
  styleTables.set(group, table);
  return table;
}
