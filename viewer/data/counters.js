// What a strip's curve means: its values, its scale, and the words for both.

import { percent, size } from "../units.js";
import { index } from "./loader.js";
import { stripsIn } from "./tiles.js";

/**
 * @typedef {import("./tiles.js").Levels} Levels
 * @typedef {object} Strip
 * @property {"busy" | "share" | "bytes" | "rate"} unit
 * @property {number} top
 * @property {number | null} topTime
 * @property {number | null} capacity A static memory's size, or a dynamic one's high-water mark.
 * @property {"static" | "dynamic" | "unknown" | null} model
 */

/** Below this share of its capacity, a curve is too flat to read. */
const FLATTEST = 0.1;
/** A memory is slight if it holds less than both this, and this share of the fullest one's bytes. */
const [SLIGHT_BYTES, SLIGHT_SHARE] = [64 * 1024, 0.01];

/** @param {Strip} strip @returns {boolean} Whether it is of a memory that hardly matters. */
export function isSlight({ unit, top, capacity, model }) {
  const isFilling = model === "static" && top >= FLATTEST * (capacity ?? 0);
  const most = Math.min(SLIGHT_BYTES, SLIGHT_SHARE * (index.largestPeak ?? 0));
  return unit === "bytes" && top < most && !isFilling;
}

/**
 * An area is always drawn against the capacity. Where that would say nothing, a thin line shows the
 * shape on a scale of its own.
 * @param {Strip} strip
 * @returns {{ceiling: number, isLine: boolean}} `ceiling` is the value at the top.
 */
export function scaleOf(strip) {
  const full = Math.max(strip.capacity ?? 0, strip.top) || 1;
  const isLine = strip.top > 0 && (strip.top < FLATTEST * full || isSlight(strip));
  return { ceiling: isLine ? strip.top : full, isLine };
}

/** @param {Strip} strip @returns {string} What its top stands for. */
export function scaleText(strip) {
  const { unit, top, capacity, model } = strip;
  if (unit === "rate") return `peak in view ${size(top)}/s`;
  if (model === null) return "";
  const limit = {
    static: `fixed capacity ${size(capacity ?? 0)}`,
    dynamic: `grows on demand, high-water mark ${size(capacity ?? top)}`,
    unknown: `capacity unknown, peak ${size(top)}`,
  }[model];
  const isFlat = capacity && top > 0 && top < FLATTEST * capacity;
  const scale = isFlat ? `magnified to its peak, ${size(top)}: ${fullness(strip, top)}` : limit;
  return index.isPartial ? `incomplete run, so a lower bound · ${scale}` : scale;
}

/** @param {Strip} strip @param {number} bytes @returns {string} Those against its capacity. */
export function fullness({ capacity, model }, bytes) {
  if (!capacity) return "";
  const limit = model === "static" ? "fixed capacity" : "high-water mark";
  return `${percent(bytes / capacity)} of the ${limit}, ${size(capacity)}`;
}

/**
 * One strip's mean and maximum in each of `width` columns of a stretch of time.
 * @param {Levels[][]} tiles
 * @param {number} strip
 * @param {number} start
 * @param {number} stop
 * @param {number} width
 * @returns {{means: Float64Array, maxima: Float64Array}}
 */
export function stripColumns(tiles, strip, start, stop, width) {
  const [means, maxima, scale] = [
    new Float64Array(width),
    new Float64Array(width),
    width / (stop - start),
  ];
  for (const { time, max, mean, stop: end } of tiles.map((strips) => strips[strip])) {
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
 * A memory's most live bytes in a stretch of time, and when it first has them.
 * @param {import("./tiles.js").Tile} root
 * @param {number} strip
 * @param {number} start
 * @param {number} stop
 * @returns {Promise<{bytes: number, time: number}>}
 */
export async function peakIn(root, strip, start, stop) {
  const peak = { bytes: 0, time: start };
  for (const strips of await stripsIn(root, start, stop, Number.POSITIVE_INFINITY)) {
    const { time, max, stop: end } = strips[strip];
    for (let at = 0; at < time.length && time[at] < stop; at++) {
      const isInside = (time[at + 1] ?? end) > start || time[at] === start;
      if (isInside && max[at] > peak.bytes)
        Object.assign(peak, { bytes: max[at], time: Math.max(start, time[at]) });
    }
  }
  return peak;
}
