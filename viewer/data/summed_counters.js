// Curves that add up many rows: the machine's, and each node's activity. The site holds them in
// bins. Once those are too coarse, they are added up again from the rows, for the view alone.

import { track, view } from "../state.js";
import { stripColumns } from "./counters.js";
import { index } from "./loader.js";
import { exactBars, stripsIn } from "./tiles.js";
import { groupsNamed, loadSection } from "./track_tree.js";

/**
 * @typedef {import("./track_tree.js").Group} Group
 * @typedef {{start: number, stop: number, values: ArrayLike<number>}} Series Equal bins.
 */

/** How many pixels wide a bin may get, for the machine and for a node. */
const [WIDEST_MACHINE_BIN, WIDEST_NODE_BIN] = [2, 10];
/** How many milliseconds to wait for a gesture to go on. */
const SETTLING = 80;
/** A busy processor counts for this much in the machine's strips. */
const ONE_BUSY = 1000;

/** @type {Map<Group | number, {series?: Series, isPending: boolean}>} */
const refined = new Map();

/**
 * The best series at hand for the view, if it beats the site's `bins`. Asks for a better one.
 * @param {Group | number} subject
 * @param {number} bins
 * @param {number} least The fewest bins that the view should have.
 * @param {(start: number, stop: number, bins: number) => Promise<Float64Array>} add
 * @returns {Series | undefined}
 */
function refine(subject, bins, least, add) {
  const widest = (view.stop - view.start) / least;
  if ((index.stop - index.start) / bins <= widest) return undefined;
  const entry = refined.get(subject) ?? { isPending: false };
  refined.set(subject, entry);
  const { series } = entry;
  const covers = series && series.start <= view.start && series.stop >= view.stop;
  const isFine = covers && (series.stop - series.start) / series.values.length <= widest;
  if (!isFine && !entry.isPending) {
    entry.isPending = true;
    const work = async () => {
      await new Promise((resume) => setTimeout(resume, SETTLING));
      const room = (view.stop - view.start) / 2;
      const [start, stop] = [view.start - room, view.stop + room];
      entry.series = { start, stop, values: await add(start, stop, 4 * Math.ceil(least)) };
      entry.isPending = false;
    };
    track(work());
  }
  return covers ? series : undefined;
}

/**
 * How many of the groups' rows are busy, on average, in each bin.
 * @param {Group[]} groups @param {number} start @param {number} stop @param {number} bins
 * @returns {Promise<Float64Array>}
 */
async function busyRows(groups, start, stop, bins) {
  const sums = new Float64Array(bins);
  for (const { tiles } of groups) {
    const { means } = stripColumns(await stripsIn(tiles, start, stop, bins), 0, start, stop, bins);
    for (let at = 0; at < bins; at++) sums[at] += means[at];
  }
  return sums;
}

/**
 * The bytes a second in each bin, with each transfer's spread evenly over its time.
 * @param {Group[]} groups @param {number} first @param {number} last @param {number} bins
 * @returns {Promise<Float64Array>}
 */
async function movedBytes(groups, first, last, bins) {
  const [rates, scale] = [new Float64Array(bins), bins / (last - first)];
  for (const { tiles } of groups) {
    for (const { start, stop, amount } of await exactBars(tiles, first, last)) {
      for (let at = 0; amount && at < start.length; at++) {
        const length = Math.max(1, stop[at] - start[at]);
        const from = (start[at] - first) * scale;
        const to = Math.min(bins, from + length * scale);
        for (let bin = Math.max(0, Math.floor(from)); bin < to; bin++)
          rates[bin] += ((Math.min(bin + 1, to) - Math.max(bin, from)) * amount[at] * 1e9) / length;
      }
    }
  }
  return rates;
}

/** @param {Series} series @param {number} time @returns {number} */
export function valueAt({ start, stop, values }, time) {
  const at = Math.floor(((time - start) / (stop - start)) * values.length);
  return values[Math.max(0, Math.min(values.length - 1, at))] ?? 0;
}

/**
 * A strip's mean and maximum in each column of the view.
 * @param {Group} group
 * @param {number} strip
 * @param {import("./tiles.js").Layers} layers
 * @param {number} width
 * @returns {{means: Float64Array, maxima: Float64Array}}
 */
export function viewColumns(group, strip, layers, width) {
  const { unit } = group.strips[strip];
  /** @type {Parameters<typeof refine>[3]} */
  const add = async (...stretch) => {
    const groups = await groupsNamed(group.name);
    if (unit === "rate") return movedBytes(groups, ...stretch);
    return (await busyRows(groups, ...stretch)).map((busy) => busy * ONE_BUSY);
  };
  const isBinned = unit === "share" || unit === "rate";
  const series = isBinned && refine(group, index.machineBins, width / WIDEST_MACHINE_BIN, add);
  if (!series) return stripColumns(layers.strips, strip, view.start, view.stop, width);
  const step = (view.stop - view.start) / width;
  const means = new Float64Array(width).map((_, x) =>
    valueAt(series, view.start + (x + 0.5) * step),
  );
  return { means, maxima: means };
}

/**
 * The share of a node's application processors that is busy, in thousandths.
 * @param {number} section
 * @param {number} width
 * @returns {Series}
 */
export function activityOf(section, width) {
  const { bins } = index.sections[section].activity;
  /** @type {Parameters<typeof refine>[3]} */
  const add = async (...stretch) => {
    const groups = (await loadSection(section)).filter((group) => group.isApplication);
    const rows = groups.reduce((sum, group) => sum + group.rows.length, 0);
    return (await busyRows(groups, ...stretch)).map((busy) => (busy * ONE_BUSY) / rows);
  };
  const finer = bins.length > 0 && refine(section, bins.length, width / WIDEST_NODE_BIN, add);
  return finer || { start: index.start, stop: index.stop, values: bins };
}
