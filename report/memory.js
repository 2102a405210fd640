// Says who holds each memory at its fullest moment in the chosen periods.

import { byId, element } from "../viewer/dom.js";
import { percent, size } from "../viewer/units.js";
import { memories, run } from "./data.js";
import { bars, lineCode, lineName, note } from "./pieces.js";
import { spanOf, view } from "./state.js";
import { periodsName, spanName } from "./words.js";

/** A holder of less is not listed. */
const MIN_SHARE = 0.001;

/** @param {import("./data.js").Memory} memory @returns {number} Its fullest bin then, or -1. */
export function fullestBin({ edges, bytes }) {
  const [start, stop] = spanOf(view.periods);
  const bins = [...bytes.keys()];
  const inside = bins.filter((at) => start <= edges[at] && edges[at + 1] <= stop);
  const touching = bins.filter((at) => edges[at] < stop && start < edges[at + 1]);
  // A bin that reaches outside may have its peak there, so it is used only for want of another.
  return (inside.length > 0 ? inside : touching).reduce(
    (best, at) => (best < 0 || bytes[at] > bytes[best] ? at : best),
    -1,
  );
}

/** @param {import("./data.js").Memory} memory @param {number} most @returns {Content[]} */
export function peakPanel(memory, most) {
  const { name, capacity, edges, holders } = memory;
  const bin = fullestBin(memory);
  const peak = memory.bytes[bin];
  const heading = element("h3", `Peak ${name}`, view.periods && ` in ${periodsName(view.periods)}`);
  if (!peak) return [heading, note("The logs show nothing in it then.")];
  const amount = `${run.isPartial ? "At least " : ""}${size(peak)}`;
  const limit = capacity ? ` of ${size(capacity)} (${percent(peak / capacity)})` : "";
  const when = element("small", ` at some moment from ${spanName(edges[bin], edges[bin + 1])}`);
  const held = holders.filter(({ bytes }) => bytes[bin] >= MIN_SHARE * peak);
  held.sort((a, b) => b.bytes[bin] - a.bytes[bin]);
  const rows = held.slice(0, most).map((holder) => ({
    label: [lineName(holder.name), " ", lineCode(holder.name)],
    share: holder.bytes[bin] / peak,
    values: [size(holder.bytes[bin]), percent(holder.bytes[bin] / peak)],
    colour: holder.colour,
  }));
  return [heading, element("p.amount", element("b", amount), limit, when), bars(rows)];
}

/** @param {import("./data.js").Memory[]} plain Memories whose holders are not known. @returns {Content[]} */
function peaksPanel(plain) {
  const peaks = plain.map((memory) => memory.bytes[fullestBin(memory)] ?? 0);
  const top = Math.max(1, ...peaks, ...plain.map(({ capacity }) => capacity ?? 0));
  const rows = plain.map(({ name, capacity }, at) => ({
    label: [name],
    share: peaks[at] / top,
    values: [
      `${run.isPartial ? "≥ " : ""}${size(peaks[at])}${capacity ? ` of ${size(capacity)}` : ""}`,
    ],
  }));
  const title = plain.length < memories().length ? "Other peaks" : "Peaks";
  return [element("h3", `${title} in ${periodsName(view.periods)}`), bars(rows)];
}

export function showMemory() {
  const plain = memories().filter(({ holders }) => holders.length === 0);
  const held = memories().filter(({ holders }) => holders.length > 0);
  const panels = held.map((memory) => peakPanel(memory, Infinity));
  if (plain.length > 0) panels.push(peaksPanel(plain));
  byId("peaks").replaceChildren(...panels.map((panel) => element("section.card", ...panel)));
}
