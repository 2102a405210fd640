// Draws the arrows that `data/relations.js` has found for the selection.

import { overlay } from "../state.js";
import { ALARM } from "./colours.js";
import { NAMES_WIDTH, plot, RULER_HEIGHT, trackWithId, xOf, yOf } from "./geometry.js";
import { pinned } from "./layout.js";

/**
 * @param {import("../data/relations.js").Anchor} anchor @param {Viewport[]} viewports
 * @returns {[x: number, y: number] | null}
 */
function pointOf({ trackId, lane, time }, viewports) {
  const pinnedTrack = pinned.tracks.find(({ row, firstId }) => row && firstId === trackId);
  const track = pinnedTrack ?? trackWithId(trackId);
  if (!track) return null;
  const edge = lane - track.firstLane;
  const middle = track.row ? (track.edges[edge] + track.edges[edge + 1]) / 2 : track.height / 2;
  const viewport = viewports[pinnedTrack ? 0 : viewports.length - 1];
  const y = yOf(track, viewport) + middle;
  // An arrow to a row that has scrolled away ends at the edge.
  const top = RULER_HEIGHT + viewport.top;
  return [xOf(time, 1), Math.max(top - 1, Math.min(top + viewport.height + 1, y))];
}

/** @param {Renderer} renderer @param {Viewport[]} viewports @param {Theme} theme */
export function drawArrows(renderer, viewports, theme) {
  renderer.clip([NAMES_WIDTH, RULER_HEIGHT, plot.width, plot.height], () => {
    for (const { from, to, kind } of overlay.arrows) {
      const [start, end] = [pointOf(from, viewports), pointOf(to, viewports)];
      if (!start || !end) continue;
      const [[x, y], [toX, toY]] = [start, end];
      const colour = { cause: ALARM, waiter: theme.accent, data: theme.text }[kind];
      const bend = Math.max(24, Math.abs(toX - x) / 3);
      const curve = `M${x} ${y}C${x + bend} ${y} ${toX - bend - 6} ${toY} ${toX - 6} ${toY}`;
      renderer.path(curve, colour, { width: 1.5, dash: kind === "data" ? [5, 3] : [] });
      renderer.path(`M${toX} ${toY}l-8 -4v8zM${x - 2} ${y - 2}h4v4h-4z`, colour, { fill: true });
    }
  });
}
