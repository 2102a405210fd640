// The counters that add up many rows: those of the machine, and each node's activity. The site
// stores them in a fixed number of bins, which become too coarse as the user zooms in. They are
// then added up again from the rows, for the view and half a view on each side, so that a short
// pan needs no new sum.

import { view } from "../state.js";
import { counterColumns } from "./counters.js";
import { index } from "./loader.js";
import { addPending } from "./pending.js";
import { exactBars, loadSteps } from "./tiles.js";
import { groupsNamed, loadSection } from "./track_tree.js";

/** @typedef {{start: number, stop: number, values: ArrayLike<number>}} Series Equal bins. */

/** How many pixels wide a bin may get. */
const WIDEST_MACHINE_BIN = 2;
const WIDEST_NODE_BIN = 10;
/** A new sum waits this many milliseconds, in case the view is still moving. */
const DEBOUNCE = 80;
/** Busy shares are stored in thousandths. */
export const FULLY_BUSY = 1000;

/** @type {Map<Group | number, {series?: Series, isPending: boolean}>} By group or by section. */
const refined = new Map();

/**
 * A series for the view that is finer than the stored one, if that is needed and at hand. If it is
 * missing or too coarse, this starts to compute one for a later frame.
 * @param {Group | number} key @param {number} storedBins @param {number} binsInView
 * @param {(start: number, stop: number, bins: number) => Promise<Float64Array>} sum
 * @returns {Series | undefined}
 */
function refine(key, storedBins, binsInView, sum) {
  const widest = (view.stop - view.start) / binsInView;
  if ((index.stop - index.start) / storedBins <= widest) return undefined;
  const entry = refined.get(key) ?? { isPending: false };
  refined.set(key, entry);
  const { series } = entry;
  const covers = series && series.start <= view.start && series.stop >= view.stop;
  const isFine = covers && (series.stop - series.start) / series.values.length <= widest;
  if (!isFine && !entry.isPending) {
    entry.isPending = true;
    const compute = async () => {
      await new Promise((resume) => setTimeout(resume, DEBOUNCE));
      const margin = (view.stop - view.start) / 2;
      const [start, stop] = [view.start - margin, view.stop + margin];
      entry.series = { start, stop, values: await sum(start, stop, 4 * Math.ceil(binsInView)) };
      entry.isPending = false;
    };
    addPending(compute());
  }
  return covers ? series : undefined;
}

/**
 * How many of the groups' rows are busy, on average, in each bin.
 * @param {Group[]} groups @param {number} start @param {number} stop @param {number} bins
 */
async function busyRows(groups, start, stop, bins) {
  const sums = new Float64Array(bins);
  for (const { rootTile } of groups) {
    const steps = await loadSteps(rootTile, start, stop, bins);
    const { means } = counterColumns(steps, 0, start, stop, bins);
    for (let at = 0; at < bins; at++) sums[at] += means[at];
  }
  return sums;
}

/**
 * The bytes a second in each bin. Each transfer's bytes are spread evenly over its time.
 * @param {Group[]} groups @param {number} first @param {number} last @param {number} bins
 */
async function transferRates(groups, first, last, bins) {
  const rates = new Float64Array(bins);
  const scale = bins / (last - first);
  for (const { rootTile } of groups) {
    for (const { start, stop, amount } of await exactBars(rootTile, first, last)) {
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
 * The mean and maximum of any counter in each pixel column of the view.
 * @param {Group} group @param {number} counter @param {Layers} layers @param {number} width
 * @returns {import("./counters.js").Columns}
 */
export function viewColumns(group, counter, layers, width) {
  const { unit } = group.counters[counter];
  const series =
    (unit === "share" || unit === "rate") &&
    refine(group, index.machineBins, width / WIDEST_MACHINE_BIN, async (...bins) => {
      const groups = await groupsNamed(group.name);
      if (unit === "rate") return transferRates(groups, ...bins);
      return (await busyRows(groups, ...bins)).map((busy) => busy * FULLY_BUSY);
    });
  if (!series) return counterColumns(layers.steps, counter, view.start, view.stop, width);
  const step = (view.stop - view.start) / width;
  const means = new Float64Array(width);
  for (let x = 0; x < width; x++) means[x] = valueAt(series, view.start + (x + 0.5) * step);
  return { means, maxima: means };
}

/**
 * The share of a node's application processors that is busy, in thousandths.
 * @param {number} section @param {number} width @returns {Series | undefined}
 */
export function activityOf(section, width) {
  const values = index.sections[section].activity.bins;
  if (values.length === 0) return undefined;
  const finer = refine(section, values.length, width / WIDEST_NODE_BIN, async (...bins) => {
    const groups = (await loadSection(section)).filter((group) => group.isApplication);
    const rows = groups.reduce((sum, group) => sum + group.rows.length, 0);
    return (await busyRows(groups, ...bins)).map((busy) => (busy * FULLY_BUSY) / rows);
  });
  return finer ?? { start: index.start, stop: index.stop, values };
}
