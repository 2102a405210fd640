// The canvas's measures: where a moment and a row are.

import { panesOf } from "../data/track_tree.js";
import { byId } from "../dom.js";
import { view } from "../state.js";

export const [NAMES_WIDTH, RULER_HEIGHT] = [230, 24];

export const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
export const scroller = byId("scroller");

/** The area to the right of the names and below the ruler. */
export const plot = { width: 1, height: 1 };

/** What the pointer adds to a frame. */
export const pointer = {
  /** @type {number | null} */
  time: null,
  /** @type {import("../data/track_tree.js").Block | null} The row that it is on. */
  block: null,
  /** @type {[number, number] | null} The stretch that is being dragged out. */
  dragged: null,
  /** @type {[number, number] | null} The places that the drag covers, if it selects. */
  rows: null,
};

export function measurePlot() {
  plot.width = Math.max(1, scroller.clientWidth - NAMES_WIDTH);
  plot.height = Math.max(1, scroller.clientHeight - RULER_HEIGHT);
}

/** @returns {import("../data/track_tree.js").Pane[]} */
export function currentPanes() {
  return panesOf(Math.round(scroller.scrollTop), plot.height);
}

/** @param {number} x @returns {number} */
export function timeAt(x) {
  return view.start + ((x - NAMES_WIDTH) / plot.width) * (view.stop - view.start);
}

/** @param {number} time @param {number} [beyond] How many views outside it may lie. @returns {number} */
export function xOf(time, beyond = 0) {
  const share = (time - view.start) / (view.stop - view.start);
  return NAMES_WIDTH + Math.min(1 + beyond, Math.max(-beyond, share)) * plot.width;
}

/** @param {import("../data/track_tree.js").Block} block @param {import("../data/track_tree.js").Pane} pane @returns {number} */
export function yOf(block, pane) {
  return RULER_HEIGHT + pane.top + block.top - pane.scroll;
}
