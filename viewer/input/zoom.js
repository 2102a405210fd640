// Zooms and pans the view, and keeps the history for undo and redo.

import { index } from "../data/loader.js";
import { currentSelection, refresh, updateView, view } from "../state.js";

/** In nanoseconds. */
const SHORTEST_VIEW = 10;
/** The moves of a gesture that follow each other within this many milliseconds are undone as one. */
const GESTURE_PAUSE = 500;

/** @type {Record<"undo" | "redo", ReturnType<typeof snapshot>[]>} */
export const undoStacks = { undo: [], redo: [] };
let lastGesture = -Infinity;

/** The part of the view that undo restores. */
function snapshot() {
  const { start, stop, findingSpan, scroll } = view;
  return { ...currentSelection(), start, stop, findingSpan, scroll };
}

export function pushUndo(before = snapshot()) {
  undoStacks.undo.push(before);
  undoStacks.redo = [];
  lastGesture = -Infinity;
}

/** @param {"undo" | "redo"} direction */
export function stepHistory(direction) {
  const restored = undoStacks[direction].pop();
  if (!restored) return;
  undoStacks[direction === "undo" ? "redo" : "undo"].push(snapshot());
  lastGesture = -Infinity;
  updateView(restored);
}

/** @param {number} start @param {number} stop @returns {Span} The nearest that can be shown. */
export function keptInRun(start, stop) {
  const length = Math.min(Math.max(stop - start, SHORTEST_VIEW), index.stop - index.start);
  const from = Math.max(index.start, Math.min((start + stop - length) / 2, index.stop - length));
  return [from, from + length];
}

/** @param {number} start @param {number} stop */
export function setRange(start, stop) {
  [view.start, view.stop] = keptInRun(start, stop);
}

/**
 * Samples that were taken by hand may begin before Legion does. Zooming out further shows that part.
 * @returns {Span}
 */
export function wholeRun() {
  return [index.stop > 0 ? Math.max(0, index.start) : index.start, index.stop];
}

/** @param {Span} span @returns {Span} With a little of what comes before and after. */
export function withMargin([start, stop]) {
  return [start - (stop - start) / 10, stop + (stop - start) / 10];
}

/** Moves the view in a way that can be undone. @param {number} start @param {number} stop */
export function showRange(start, stop, isGesture = false) {
  const before = snapshot();
  setRange(start, stop);
  if (view.start === before.start && view.stop === before.stop) return;
  if (!isGesture || performance.now() - lastGesture > GESTURE_PAUSE) pushUndo(before);
  if (isGesture) lastGesture = performance.now();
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

/** Pans to a moment, if it is out of view. @param {number} time */
export function panTo(time) {
  const half = (view.stop - view.start) / 2;
  if (time < view.start || time > view.stop) showRange(time - half, time + half, true);
}
