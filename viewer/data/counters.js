// Reads a counter's values out of the steps that tiles hold.

import { loadSteps } from "./tiles.js";

/** @typedef {{means: Float64Array, maxima: Float64Array}} Columns */

/**
 * A counter's mean and maximum in each of `width` equal columns of a span. A step adds to the mean
 * of each column by the share of that column that it covers.
 * @param {Steps[][]} tiles @param {number} counter
 * @param {number} start @param {number} stop @param {number} width @returns {Columns}
 */
export function counterColumns(tiles, counter, start, stop, width) {
  const [means, maxima] = [new Float64Array(width), new Float64Array(width)];
  const scale = width / (stop - start);
  for (const { time, max, mean, stop: end } of tiles.map((steps) => steps[counter])) {
    for (let at = 0; at < time.length && time[at] <= stop; at++) {
      const from = Math.max(0, (time[at] - start) * scale);
      const to = Math.min(width, ((at + 1 < time.length ? time[at + 1] : end) - start) * scale);
      if (to < from || to === 0 || max[at] === 0) continue;
      let x = Math.min(width - 1, Math.floor(from));
      do {
        means[x] += mean[at] * (Math.min(x + 1, to) - Math.max(x, from));
        maxima[x] = Math.max(maxima[x], max[at]);
      } while (++x < to);
    }
  }
  return { means, maxima };
}

/**
 * The most live bytes that a memory has in a span, and when it first has them.
 * @param {Group} group @param {number} counter @param {number} start @param {number} stop
 * @returns {Promise<{bytes: number, time: number}>}
 */
export async function peakIn(group, counter, start, stop) {
  let peak = { bytes: 0, time: start };
  for (const steps of await loadSteps(group.rootTile, start, stop, Infinity)) {
    const { time, max, stop: end } = steps[counter];
    for (let at = 0; at < time.length && time[at] < stop; at++) {
      const isInside = (time[at + 1] ?? end) > start || time[at] === start;
      if (isInside && max[at] > peak.bytes)
        peak = { bytes: max[at], time: Math.max(start, time[at]) };
    }
  }
  return peak;
}
