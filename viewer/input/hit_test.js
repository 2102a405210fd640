// What is under the pointer: its tip, and what a click there selects.

import { fullness, peakIn } from "../data/counters.js";
import { index } from "../data/loader.js";
import { mapLines, nodeTip } from "../data/outliers.js";
import { activityOf, valueAt, viewColumns } from "../data/summed_counters.js";
import { bestBar, exactBars, layersOf } from "../data/tiles.js";
import { partsOf } from "../data/track_ids.js";
import { stintsAround } from "../panels/gap.js";
import { currentPanes, plot, RULER_HEIGHT, timeAt } from "../render/geometry.js";
import { choose, view } from "../state.js";
import { duration, percent, size } from "../units.js";
import { showRow } from "./navigation.js";

/** @typedef {{block: import("../data/track_tree.js").Block, y: number, time: number, slack: number}} Spot */

/** How many pixels a click may miss by, and a drag must cover. */
export const SLACK = 3;
const STATE_NAMES = ["", "ready for ", "waiting for "];

/** @param {number} x @param {number} down From the top of the canvas. @returns {Spot | null} */
export function spotAt(x, down) {
  const pane = currentPanes().findLast(({ top }) => RULER_HEIGHT + top <= down);
  const y = pane ? down - RULER_HEIGHT - pane.top + pane.scroll : 0;
  const block = pane?.blocks.find(({ top, height }) => top <= y && y < top + height);
  return block
    ? { block, y: y - block.top, time: timeAt(x), slack: timeAt(x + SLACK) - timeAt(x) }
    : null;
}

/** @param {import("../data/tiles.js").Bars[]} layers @param {Spot} spot @returns {ReturnType<typeof bestBar>} */
function barAt(layers, { block, y, time, slack }) {
  return bestBar(layers, ({ lane, start, stop }, at) => {
    const own = lane[at] - block.firstLane;
    if (own < 0 || own >= block.laneCount) return Number.POSITIVE_INFINITY;
    const edge = Math.min(own, block.edges.length - 2);
    const [across, down] = [
      Math.max(0, start[at] - time, time - stop[at]) / slack,
      Math.max(0, block.edges[edge] - y - 0.5, y + 0.5 - block.edges[edge + 1]),
    ];
    return across <= 1 && down <= 1 ? across + down : Number.POSITIVE_INFINITY;
  });
}

/** @param {Spot} spot @returns {number | undefined} The node whose activity is drawn there. */
function sectionAt({ block, y }) {
  if (block.type === "nodes" && block.open)
    return mapLines(block)[Math.floor(y) - block.noteHeight]?.section;
  return block.type === "section" && index.sections[block.section].node !== null
    ? block.section
    : undefined;
}

/** @param {Spot} spot @param {import("../data/track_tree.js").Group} group @param {import("../data/tiles.js").Layers} layers @returns {string} */
function stripTip({ block, time }, group, layers) {
  const strip = group.strips[block.strip];
  const { means, maxima } = viewColumns(group, block.strip, layers, plot.width);
  const x = Math.min(
    plot.width - 1,
    Math.round(((time - view.start) / (view.stop - view.start)) * plot.width),
  );
  if (strip.unit === "rate") return `${size(means[x])}/s`;
  if (strip.unit === "bytes")
    return [size(maxima[x]), fullness(strip, maxima[x]), "Click for who holds it"]
      .filter(Boolean)
      .join("\n");
  const most = strip.unit === "busy" ? `\nup to ${maxima[x]} of ${strip.top} at once` : "";
  return `${percent(Math.min(1, means[x] / strip.top))} busy${most}`;
}

/** @param {Spot} spot @returns {string} */
export function nameTip(spot) {
  const section = sectionAt(spot);
  return section === undefined ? (spot.block.row?.name ?? "") : nodeTip(section);
}

/** @param {Spot} spot @returns {string} */
export function tipAt(spot) {
  const [{ block, time }, section] = [spot, sectionAt(spot)];
  if (section !== undefined && (block.type === "nodes" || !block.open)) {
    const series = activityOf(section, plot.width);
    const here =
      series.values.length > 0 ? `\n${percent(valueAt(series, time) / 1000)} busy here` : "";
    return nodeTip(section) + here;
  }
  if (!block.group) return "";
  const layers = layersOf(block.group.tiles, view.start, view.stop, plot.width);
  if (spot.y < block.stripHeight) return stripTip(spot, block.group, layers);
  const found = barAt(layers.bars, spot);
  if (!found) return "";
  const { bars, at } = found;
  const isPath = block.group.family === "path";
  const state = isPath
    ? `${block.group.rows[bars.lane[at]].name}, `
    : STATE_NAMES[bars.look[at] & 3];
  const length = bars.id
    ? state + duration(bars.stop[at] - bars.start[at])
    : "among other small items; click, or zoom in";
  const [name, note, , tag] = block.group.labels[bars.look[at] >> 3];
  return [name, note, tag, length].filter(Boolean).join("\n");
}

/** Selects a bar, a memory's moment or a gap, or goes to a node of the map. @param {Spot} spot */
export async function chooseAt(spot) {
  const [{ block, slack }, time] = [spot, Math.round(spot.time)];
  const [{ group }, section] = [block, sectionAt(spot)];
  /** @type {[number, number]} */
  const rows = [block.first, block.last];
  if (section !== undefined) return showRow(index.sections[section].node, null);
  if (group?.family === "memory" && spot.y < block.stripHeight) {
    // A column of pixels shows its peak, so that is the moment meant.
    const peak = await peakIn(group.tiles, block.strip, time, time + Math.max(1, slack / SLACK));
    return choose({ held: peak.time, rows });
  }
  if (!group || block.laneCount + Number(block.type === "row") === 0) return;
  const found = barAt(await exactBars(group.tiles, time - slack, time + slack), spot);
  if (found) return choose({ item: found.bars.id?.[found.at], at: time });
  if (!["processor", "channel"].includes(group.family)) return choose({});
  const [before] = await stintsAround(group, partsOf(block.first)[2], time);
  choose(before && before.stop > time ? {} : { gap: time, rows });
}
