// What the user is looking at, and its history.

import { index } from "./data/loader.js";
import { byId } from "./dom.js";

const SHORTEST_VIEW = 10;
/** Changes that follow each other within this many milliseconds are undone together. */
const GESTURE = 500;

/** One thing is selected at a time: an item, a range, a moment of a memory, or a gap. */
export function nothingSelected() {
  return {
    item: /** @type {number | null} */ (null),
    /** The moment at which the item was clicked. */
    at: /** @type {number | null} */ (null),
    range: /** @type {[number, number] | null} */ (null),
    held: /** @type {number | null} */ (null),
    gap: /** @type {number | null} */ (null),
    /** The first and last place that a range, a moment or a gap is about; none for all rows. */
    rows: /** @type {[number, number] | null} */ (null),
  };
}

/** An item is lit if it has this line, one of these kinds or tags, and this node. */
export function nothingLit() {
  return {
    source: "",
    only: /** @type {Set<string>} */ (new Set()),
    on: /** @type {number | null} */ (null),
  };
}

export const view = {
  start: 0,
  stop: 1,
  ...nothingSelected(),
  /** Which totals a range shows. */
  by: "",
  query: "",
  /** The sort of item that the results are narrowed to, "all", or nothing for the likeliest. */
  sort: "",
  ...nothingLit(),
  /** Whether the source pane is open. */
  program: false,
  /** The position of the finding whose text shows, "all", "none", or nothing for the default. */
  finding: "",
  /** @type {Set<string>} The groups and rows that stay at the top, by their places. */
  pins: new Set(),
  nodes: "",
  /** @type {Set<string>} The kinds that are filtered out. */
  hidden: new Set(),
  /** @type {Set<string>} The sections, groups and rows that are not folded as by default. */
  toggled: new Set(),
  folded: false,
  path: false,
  /** The factor on every height. */
  scale: 1,
  /** @type {[number, number] | null} A finding's stretch of time. */
  mark: null,
  /** @type {[number, number]} The section at the top, and how far into it. */
  scroll: [0, 0],
};

/**
 * @typedef {ReturnType<typeof nothingSelected>} Selection
 * @typedef {Selection & Pick<typeof view, "start" | "stop" | "mark" | "scroll">} Visit
 */

/** @type {{undo: Visit[], redo: Visit[]}} */
export const past = { undo: [], redo: [] };
let lastGesture = Number.NEGATIVE_INFINITY;

/** Tells the parts of the viewer what needs doing again: "draw", "layout" or "panels". */
export const signals = new EventTarget();

/** @param {"draw" | "layout" | "panels"} what */
export function refresh(what) {
  signals.dispatchEvent(new Event(what));
}

/** How many loads are under way. */
export const loads = { pending: 0 };

/** Counts `work` as loading, and shows its failure. @param {Promise<unknown>} work */
export function track(work) {
  loads.pending += 1;
  byId("timeline").ariaBusy = "true";
  work
    .catch((error) => {
      if (error.name === "AbortError") return;
      byId("status").textContent = error.message;
      byId("status").className = "bad";
    })
    .finally(() => {
      loads.pending -= 1;
      refresh("draw");
    });
}

/** @param {number} start @param {number} stop */
export function setRange(start, stop) {
  const length = Math.min(Math.max(stop - start, SHORTEST_VIEW), index.stop - index.start);
  view.start = Math.max(index.start, Math.min((start + stop - length) / 2, index.stop - length));
  view.stop = view.start + length;
}

/** @returns {Selection} */
export function selection() {
  const { item, at, range, held, gap, rows } = view;
  return { item, at, range, held, gap, rows };
}

/** @param {Partial<Selection>} chosen What to select instead. */
export function choose(chosen) {
  Object.assign(view, nothingSelected(), chosen);
  refresh("panels");
}

/** @returns {Visit} */
function currentVisit() {
  const { start, stop, mark, scroll } = view;
  return { ...selection(), start, stop, mark, scroll };
}

/** Lets undo come back. @param {Visit} [visit] */
export function remember(visit = currentVisit()) {
  past.undo.push(visit);
  past.redo = [];
  lastGesture = Number.NEGATIVE_INFINITY;
}

/**
 * Moves the view, in a way that can be undone.
 * @param {number} start
 * @param {number} stop
 * @param {boolean} [isGesture] Whether more such moves are likely to follow at once.
 */
export function showRange(start, stop, isGesture = false) {
  const before = currentVisit();
  setRange(start, stop);
  if (view.start === before.start && view.stop === before.stop) return;
  if (!isGesture || performance.now() - lastGesture > GESTURE) remember(before);
  if (isGesture) lastGesture = performance.now();
  refresh("draw");
}

/** Shows a stretch with some room on each side. @param {number} start @param {number} stop */
export function showAround(start, stop) {
  const room = Math.max(stop - start, 100) / 2;
  setRange(start - room, stop + room);
  refresh("draw");
}

/** @param {number} factor @param {number} [fixed] The moment that stays where it is. */
export function zoomBy(factor, fixed = (view.start + view.stop) / 2) {
  if (factor < 1 && view.stop - view.start <= SHORTEST_VIEW) return;
  showRange(fixed - (fixed - view.start) * factor, fixed + (view.stop - fixed) * factor, true);
}

/** @param {number} share How far, as a share of the view. */
export function panBy(share) {
  const shift = share * (view.stop - view.start);
  showRange(view.start + shift, view.stop + shift, true);
}

/** @param {"undo" | "redo"} direction */
export function travel(direction) {
  const visit = past[direction].pop();
  if (!visit) return;
  past[direction === "undo" ? "redo" : "undo"].push(currentVisit());
  Object.assign(view, visit);
  lastGesture = Number.NEGATIVE_INFINITY;
  refresh("layout");
  refresh("panels");
}
