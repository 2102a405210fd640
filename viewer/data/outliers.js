// Nodes side by side: which of them are unlike the others.

import { percent, size } from "../units.js";
import { index } from "./loader.js";

/** A figure is odd if it is this many times the median, or that much smaller, */
const ODD_FACTOR = 1.3;
/** and differs from it by at least this much. */
const LEAST_ODD = { busy: 0.01, peak: 1 << 20 };
const FEWEST_COMPARED = 4;

/** @type {Record<"busy" | "peak", number> | undefined} */
let medians;

/** @param {"busy" | "peak"} figure @returns {number} Not a number, among too few nodes. */
function medianOf(figure) {
  const loaded = index.sections.filter(({ activity }) => activity.busy !== null);
  const values = loaded.map(({ activity }) => activity[figure] ?? 0).sort((a, b) => a - b);
  return values.length < FEWEST_COMPARED ? Number.NaN : values[values.length >> 1];
}

/**
 * @param {number} section
 * @returns {{text: string, median: string, oddness: number}[]} How busy the node was, and its peak.
 *   `oddness` is 0 for an ordinary figure.
 */
export function figuresOf(section) {
  const { activity } = index.sections[section];
  if (activity.busy === null) return [];
  medians ??= { busy: medianOf("busy"), peak: medianOf("peak") };
  const figure = (/** @type {"busy" | "peak"} */ name, /** @type {typeof size} */ show) => {
    const [own, usual] = [activity[name] ?? 0, medians?.[name] ?? 0];
    const [less, more] = [Math.min(own, usual), Math.max(own, usual)];
    const isOdd = more >= ODD_FACTOR * less && more - less >= LEAST_ODD[name];
    const median = Number.isNaN(usual) ? "" : show(usual);
    return { text: show(own), median, oddness: isOdd ? 1 - less / more : 0 };
  };
  return [figure("busy", (share) => `${percent(share)} busy`), figure("peak", size)];
}

/** @param {number} section @returns {number} */
function oddnessOf(section) {
  return Math.max(0, ...figuresOf(section).map((figure) => figure.oddness));
}

/** @type {Map<number, {section: number, oddness: number}[]>} */
const nodeLines = new Map();

/**
 * The node on each line of the map of nodes. Of several that share a line, it is the oddest.
 * @param {import("./track_tree.js").Block} map
 * @returns {{section: number, oddness: number}[]} From below the map's note.
 */
export function mapLines(map) {
  const height = map.height - map.noteHeight - 1;
  const count = index.sections.length - 1;
  const lines =
    nodeLines.get(height) ??
    Array.from({ length: height }, (_, y) => {
      let section = 1 + Math.floor((y * count) / height);
      for (let other = section + 1; other <= ((y + 1) * count) / height; other++)
        if (oddnessOf(other) > oddnessOf(section)) section = other;
      return { section, oddness: oddnessOf(section) };
    });
  nodeLines.set(height, lines);
  return lines;
}

/** @param {number} section @returns {string} Its figures, each beside the median. */
export function nodeTip(section) {
  const lines = figuresOf(section).map(
    ({ text, median }, at) =>
      `${at ? `peak ${text}` : text} over the run${median && `; the median node: ${median}`}`,
  );
  return [index.sections[section].name, ...lines].join("\n");
}
