// The scale that a counter is drawn to, and the words that tell the user. A filled area is always
// drawn against the capacity, so that a memory looks as full as it is. Where that area would be
// too flat to read, a thin line shows the shape, magnified to its own peak.

import { index } from "../data/loader.js";
import { percent, size } from "../units.js";

/** Below this share of its capacity, a curve is too flat to read. */
const FLATTEST = 0.1;
/** A negligible memory holds less than both these bytes and this share of the fullest memory's. */
const NEGLIGIBLE_BYTES = 64 * 1024;
const NEGLIGIBLE_SHARE = 0.01;

/** @param {Counter} counter @returns {boolean} Whether its memory holds next to nothing. */
export function isNegligible({ unit, max, capacity, model }) {
  const isFilling = model === "static" && max >= FLATTEST * (capacity ?? 0);
  const limit = Math.min(NEGLIGIBLE_BYTES, NEGLIGIBLE_SHARE * (index.largestPeak ?? 0));
  return unit === "bytes" && max < limit && !isFilling;
}

/** @param {Counter} counter @returns {{topValue: number, isLine: boolean}} */
export function scaleOf(counter) {
  const full = Math.max(counter.capacity ?? 0, counter.max) || 1;
  const isLine = counter.max > 0 && (counter.max < FLATTEST * full || isNegligible(counter));
  return { topValue: isLine ? counter.max : full, isLine };
}

/** @param {Counter} counter @returns {string} What the top of its curve stands for. */
export function scaleText(counter) {
  const { unit, max, capacity, model } = counter;
  if (unit === "rate") return `peak in view ${size(max)}/s`;
  if (model === null) return "";
  const limit = {
    static: `fixed capacity ${size(capacity ?? 0)}`,
    dynamic: `grows on demand, high-water mark ${size(capacity ?? max)}`,
    unknown: `capacity unknown, peak ${size(max)}`,
  }[model];
  const isFlat = capacity && max > 0 && max < FLATTEST * capacity;
  const scale = isFlat ? `magnified to its peak, ${size(max)}: ${fullness(counter, max)}` : limit;
  return index.isPartial ? `incomplete run, so a lower bound · ${scale}` : scale;
}

/** @param {Counter} counter @param {number} bytes @returns {string} Their share of its capacity. */
export function fullness({ capacity, model }, bytes) {
  if (!capacity) return "";
  const limit = model === "static" ? "fixed capacity" : "high-water mark";
  return `${percent(bytes / capacity)} of the ${limit}, ${size(capacity)}`;
}
