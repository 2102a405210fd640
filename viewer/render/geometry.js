// Converts between the canvas's pixels and the times and tracks that are drawn there.

import { byId } from "../dom.js";
import { view } from "../state.js";
import { pinned, SECTION_HEIGHT, scrolling } from "./layout.js";

export const NAMES_WIDTH = 230;
export const RULER_HEIGHT = 24;

export const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
export const scroller = byId("scroller");

/** The size of the area to the right of the names and below the ruler. */
export const plot = { width: 1, height: 1 };

export function measurePlot() {
  plot.width = Math.max(1, scroller.clientWidth - NAMES_WIDTH);
  plot.height = Math.max(1, scroller.clientHeight - RULER_HEIGHT);
}

/** @param {number} x @returns {number} */
export function timeAt(x) {
  return view.start + ((x - NAMES_WIDTH) / plot.width) * (view.stop - view.start);
}

/** @param {number} time @returns {number} At most `margin` plot widths outside the plot. */
export function xOf(time, margin = 0) {
  const share = (time - view.start) / (view.stop - view.start);
  return NAMES_WIDTH + Math.min(1 + margin, Math.max(-margin, share)) * plot.width;
}

/** @param {Track} track @param {Viewport} viewport @returns {number} */
export function yOf(track, viewport) {
  return RULER_HEIGHT + viewport.top + track.top - viewport.scroll;
}

/** @returns {number} The pinned rows get at most 60% of the plot. */
export function pinnedHeight() {
  return pinned.height && Math.min(pinned.height + 2, Math.floor(plot.height * 0.6));
}

/**
 * The plot from top to bottom: the pinned rows, the header of the section whose start has scrolled
 * away, and the rest.
 * @returns {Viewport[]}
 */
export function currentViewports() {
  const scroll = Math.round(scroller.scrollTop);
  const top = pinnedHeight();
  const first = trackIndexAt(scroll);
  const header = scrolling.tracks.findLast(({ type }, at) => at <= first && type === "section");
  const sticky = header?.open && header.top < scroll ? SECTION_HEIGHT : 0;
  const tracks = scrolling.tracks.slice(first, trackIndexAt(scroll + plot.height - top) + 1);
  return [
    { tracks: pinned.tracks, top: 0, height: top, scroll: 0 },
    { tracks: header ? [header] : [], top, height: sticky, scroll: header?.top ?? 0 },
    { tracks, top: top + sticky, height: plot.height - top - sticky, scroll: scroll + sticky },
  ].filter((viewport) => viewport.height > 0);
}

/** A binary search. @param {(track: Track) => boolean} test It holds up to some track. */
function lastIndexWhere(test) {
  let [low, high] = [0, scrolling.tracks.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (test(scrolling.tracks[middle])) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** @param {number} y @returns {number} The position of the scrolling track there, or of the last. */
export const trackIndexAt = (y) => lastIndexWhere(({ top }) => top <= y);

/** @param {number} id @returns {Track | undefined} The row, or the header that it is folded into. */
export function trackWithId(id) {
  const track = scrolling.tracks[lastIndexWhere(({ firstId }) => firstId <= id)];
  return track?.firstId <= id && id <= track.lastId ? track : undefined;
}
