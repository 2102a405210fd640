// Among hundreds of nodes, the user wants the few that differ. Each node's busy share and peak
// bytes are compared with those of the median node.

import { percent, size } from "../units.js";
import { LruCache } from "./cache.js";
import { index } from "./loader.js";

/** @typedef {{text: string, median: string, deviation: number}} NodeMetric */

/** An outlier differs from the median by both this factor and this amount, up or down. */
const OUTLIER_FACTOR = 1.3;
const LEAST_DIFFERENCE = { busy: 0.01, peak: 1 << 20 };
const FEWEST_NODES = 4;

/** @type {Record<"busy" | "peak", number> | undefined} */
let medians;

/** @param {"busy" | "peak"} metric @returns {number} NaN if there are too few nodes. */
function medianOf(metric) {
  const loaded = index.sections.filter(({ activity }) => activity.busy !== null);
  const values = loaded.map(({ activity }) => activity[metric] ?? 0).sort((a, b) => a - b);
  return values.length < FEWEST_NODES ? NaN : values[values.length >> 1];
}

/**
 * A node's busy share and its peak. `deviation` is 0 unless the value is an outlier, and at most 1.
 * @param {number} section @returns {NodeMetric[]}
 */
export function nodeMetrics(section) {
  const { activity } = index.sections[section];
  if (activity.busy === null) return [];
  medians ??= { busy: medianOf("busy"), peak: medianOf("peak") };
  /** @param {"busy" | "peak"} metric @param {(value: number) => string} format */
  const compare = (metric, format) => {
    const [value, median] = [activity[metric] ?? 0, medians?.[metric] ?? 0];
    const [less, more] = [Math.min(value, median), Math.max(value, median)];
    const isOutlier = more >= OUTLIER_FACTOR * less && more - less >= LEAST_DIFFERENCE[metric];
    const deviation = isOutlier ? 1 - less / more : 0;
    return { text: format(value), median: Number.isNaN(median) ? "" : format(median), deviation };
  };
  return [compare("busy", (share) => `${percent(share)} busy`), compare("peak", size)];
}

/** @param {number} section @returns {number} */
function deviationOf(section) {
  return Math.max(0, ...nodeMetrics(section).map(({ deviation }) => deviation));
}

/** @type {LruCache<number, {section: number, deviation: number}[]>} By the map's height. */
const mapCache = new LruCache(1);

/**
 * The node on each pixel line of the map of nodes. Where several share a line, it is the one that
 * deviates most, so that no outlier is hidden by an ordinary node.
 * @param {Track} map @returns {{section: number, deviation: number}[]}
 */
export function nodeMapLines(map) {
  const height = map.height - map.noteHeight - 1;
  const nodes = index.sections.length - 1;
  return mapCache.get(height, () =>
    Array.from({ length: height }, (_, y) => {
      let section = 1 + Math.floor((y * nodes) / height);
      for (let other = section + 1; other <= ((y + 1) * nodes) / height; other++)
        if (deviationOf(other) > deviationOf(section)) section = other;
      return { section, deviation: deviationOf(section) };
    }),
  );
}
