// Finds what is under the pointer.

import { bestBar } from "../data/bars.js";
import { index } from "../data/loader.js";
import { nodeMapLines } from "../data/outliers.js";
import { currentViewports, RULER_HEIGHT, timeAt } from "../render/geometry.js";

/** How many pixels a click may miss by, and a drag must cover. */
export const TOLERANCE = 3;

/** @param {number} x @param {number} canvasY @returns {Hit | null} */
export function hitAt(x, canvasY) {
  const viewport = currentViewports().findLast(({ top }) => RULER_HEIGHT + top <= canvasY);
  const y = viewport ? canvasY - RULER_HEIGHT - viewport.top + viewport.scroll : 0;
  const track = viewport?.tracks.find(({ top, height }) => top <= y && y < top + height);
  if (!track) return null;
  return { track, y: y - track.top, time: timeAt(x), tolerance: timeAt(x + TOLERANCE) - timeAt(x) };
}

/** @param {Bars[]} layers @param {Hit} hit @returns {BarRef | null} The nearest that is in reach. */
export function barAt(layers, { track, y, time, tolerance }) {
  return bestBar(layers, ({ lane, start, stop }, at) => {
    const position = lane[at] - track.firstLane;
    if (position < 0 || position >= track.laneCount) return Infinity;
    const edge = Math.min(position, track.edges.length - 2);
    const across = Math.max(0, start[at] - time, time - stop[at]) / tolerance;
    const down = Math.max(0, track.edges[edge] - y - 0.5, y + 0.5 - track.edges[edge + 1]);
    return across <= 1 && down <= 1 ? across + down : Infinity;
  });
}

/** @param {Hit} hit @returns {number | undefined} The section of a node's header or map line. */
export function nodeSectionAt({ track, y }) {
  if (track.type === "nodes" && track.open)
    return nodeMapLines(track)[Math.floor(y) - track.noteHeight]?.section;
  const isNode = track.type === "section" && index.sections[track.section].node !== null;
  return isNode ? track.section : undefined;
}
