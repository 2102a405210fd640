// The text that follows the pointer.

import { labelOf, stateOf } from "../data/bars.js";
import { isInstance } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { nodeMetrics } from "../data/outliers.js";
import { lineTexts } from "../data/program.js";
import { lengthOfStep, stepAt, stepRemark, steps } from "../data/steps.js";
import { activityOf, FULLY_BUSY, valueAt, viewColumns } from "../data/summed_counters.js";
import { layersInView } from "../data/tiles.js";
import { fullness } from "../render/counter_scale.js";
import { plot } from "../render/geometry.js";
import { view } from "../state.js";
import { duration, percent, size } from "../units.js";
import { nodeNoun, sectionTitle, taskTitle } from "../words.js";
import { barAt, nodeSectionAt } from "./hit_test.js";

const STATE_PREFIXES = ["", "ready for ", "waiting for "];
const INFERRED_NOTE = "No sample saw this, so it goes by the line of a launch next to it";

/** @param {number} section @returns {string} Its busy share and peak, each beside the median. */
function nodeTooltip(section) {
  const lines = nodeMetrics(section).map(
    ({ text, median }, at) =>
      `${at ? `peak ${text}` : text} over the run${median && `; the median ${nodeNoun()}: ${median}`}`,
  );
  return [sectionTitle(index.sections[section].name), ...lines].join("\n");
}

/** @param {Hit} hit @param {Group} group @param {Layers} layers @returns {string} */
function counterTooltip({ track, time }, group, layers) {
  const counter = group.counters[track.counter];
  const { means, maxima } = viewColumns(group, track.counter, layers, plot.width);
  const share = (time - view.start) / (view.stop - view.start);
  const x = Math.min(plot.width - 1, Math.round(share * plot.width));
  if (counter.unit === "rate") return `${size(means[x])}/s`;
  if (counter.unit === "bytes") {
    const lines = [size(maxima[x]), fullness(counter, maxima[x]), "Click for who holds it"];
    return lines.filter(Boolean).join("\n");
  }
  const most = counter.unit === "busy" ? `\nup to ${maxima[x]} of ${counter.max} at once` : "";
  return `${percent(Math.min(1, means[x] / counter.max))} busy${most}`;
}

/** @param {number} time @returns {string} */
function stepTooltip(time) {
  const at = stepAt(time);
  if (at === undefined) return "";
  const { source, task } = steps.slow.get(at) ?? {};
  const cause = (source ?? task) && `The extra time is in ${source ?? task}`;
  const lines = [`step ${steps.first + at}`, duration(lengthOfStep(at)), stepRemark(at), cause];
  return lines.filter(Boolean).join("\n");
}

/** @param {Label} label @param {string} length @returns {string} */
function pythonTooltip({ name, note, kind, tag }, length) {
  const lines = {
    function: [`${name}()`, note && `called from ${note}`],
    line: tag ? [`near ${name}`, INFERRED_NOTE] : [name, lineTexts.get(name)],
  }[kind] ?? [name, note];
  return [...lines, length].filter(Boolean).join("\n");
}

/** @param {BarRef} bar @param {Group} group @returns {string} */
function barTooltip({ bars, at }, group) {
  const state =
    group.family === "path"
      ? `${group.rows[bars.lane[at]].name}, `
      : STATE_PREFIXES[stateOf(bars.style[at])];
  const length = bars.id
    ? state + duration(bars.stop[at] - bars.start[at])
    : "among other small items; click, or zoom in";
  const label = group.labels[labelOf(bars.style[at])];
  if (group.family === "python") return pythonTooltip(label, length);
  const tag = isInstance(label.kind) && label.tag ? `written by ${label.tag}` : label.tag;
  return [taskTitle(label.name), label.note, tag, length].filter(Boolean).join("\n");
}

/** @param {Hit} hit @param {boolean} isOnName @returns {string} */
export function tooltipAt(hit, isOnName) {
  const { track } = hit;
  const section = nodeSectionAt(hit);
  if (isOnName)
    return section === undefined ? ((track.row ?? track.group)?.name ?? "") : nodeTooltip(section);
  if (section !== undefined && (track.type === "nodes" || !track.open)) {
    const series = activityOf(section, plot.width);
    const here = series ? `\n${percent(valueAt(series, hit.time) / FULLY_BUSY)} busy here` : "";
    return nodeTooltip(section) + here;
  }
  if (track.type === "steps") return stepTooltip(hit.time);
  if (!track.group) return "";
  const layers = layersInView(track.group.rootTile, plot.width);
  if (hit.y < track.counterHeight) return counterTooltip(hit, track.group, layers);
  const bar = barAt(layers.bars, hit);
  return bar ? barTooltip(bar, track.group) : "";
}
