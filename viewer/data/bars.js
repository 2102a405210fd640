// Reads and searches bars. A bar's style is one number: the position of its label times 8, plus 4
// if it is on the critical path, plus its state, which is 0 running, 1 ready or 2 waiting.

import { exactBars } from "./tiles.js";

export const STYLES_PER_LABEL = 8;
export const ON_PATH = 4;
export const RUNNING = 0;
export const WAITING = 2;

/** @param {number} style @returns {number} */
export const labelOf = (style) => style >> 3;
/** @param {number} style @returns {number} */
export const stateOf = (style) => style & 3;

/**
 * The bar with the lowest cost. A cost of `Infinity` rules a bar out.
 * @param {Bars[]} layers @param {(bars: Bars, at: number) => number} costOf
 * @returns {BarRef | null}
 */
export function bestBar(layers, costOf) {
  let best = null;
  let lowest = Infinity;
  for (const bars of layers) {
    for (let at = 0; at < bars.lane.length; at++) {
      const cost = costOf(bars, at);
      if (cost < lowest) [best, lowest] = [{ bars, at }, cost];
    }
  }
  return best;
}

/**
 * The nearest bar before or after `time`. Loading every tile on that side would be slow, so this
 * searches a short way first, and 4 times as far whenever it finds nothing.
 * @param {Tile} root @param {number} time @param {1 | -1} direction
 * @param {(bars: Bars, at: number) => number | null} timeOf A bar's time, or null to rule it out.
 * @returns {Promise<BarRef | null>}
 */
export async function nearestBar(root, time, direction, timeOf) {
  for (let reach = (root.last - root.first) / 4 ** 6; ; reach *= 4) {
    const far = time + direction * reach;
    const isLast = far < root.first || far > root.last;
    const layers = await exactBars(root, Math.min(time, far), Math.max(time, far));
    const found = bestBar(layers, (bars, at) => {
      const distance = direction * ((timeOf(bars, at) ?? NaN) - time);
      return distance >= 0 && (isLast || distance <= reach) ? distance : Infinity;
    });
    if (found || isLast) return found;
  }
}
