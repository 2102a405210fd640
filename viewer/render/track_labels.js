// Draws the words of a track: its name on the left, and the scale of its counter.

import { index } from "../data/loader.js";
import { nodeMapLines, nodeMetrics } from "../data/outliers.js";
import { steps } from "../data/steps.js";
import { pointer, view } from "../state.js";
import { duration, percent, size, whole } from "../units.js";
import { nodeNoun, sectionTitle } from "../words.js";
import { ALARM } from "./colours.js";
import { scaleOf, scaleText } from "./counter_scale.js";
import { NAMES_WIDTH, plot } from "./geometry.js";
import { pinKey } from "./layout.js";

export const PIN_WIDTH = 20;
const LINE_HEIGHT = 14;
const MOST_NAMED_OUTLIERS = 5;
const INDENTS = { steps: -2, section: 6, group: 16, nodes: 16, row: 28, loading: 0 };

/** @param {Renderer} renderer @param {number} section @param {number} y @param {Theme} theme */
function drawNodeMetrics(renderer, section, y, theme) {
  for (const [at, { text, deviation }] of nodeMetrics(section).entries()) {
    const options = { alignRight: true, bold: deviation > 0 };
    renderer.text(text, NAMES_WIDTH - (at ? 6 : 68), y, deviation ? ALARM : theme.muted, options);
  }
}

/**
 * Marks each outlier beside its line of the map, and names the largest ones where there is room.
 * @param {Renderer} renderer @param {Track} map @param {number} top
 */
function drawOutliers(renderer, map, top) {
  const lines = nodeMapLines(map).map((line, at) => ({ ...line, y: map.noteHeight + at }));
  const outliers = lines.filter(({ deviation }) => deviation > 0);
  /** @type {Map<number, number>} Where each name is drawn, by section. */
  const named = new Map();
  for (const { section, deviation, y } of outliers.sort((a, b) => b.deviation - a.deviation)) {
    renderer.rect(NAMES_WIDTH - 9, top + y, 8, 1, ALARM);
    const middle = Math.min(y, map.height - 7);
    const hasRoom = [...named.values()].every((other) => Math.abs(other - middle) >= LINE_HEIGHT);
    if (!hasRoom || named.has(section) || named.size === MOST_NAMED_OUTLIERS) continue;
    named.set(section, middle);
    const worst = nodeMetrics(section).find((metric) => metric.deviation === deviation);
    const text = `${sectionTitle(index.sections[section].name)}: ${worst?.text}`;
    const options = { alignRight: true, bold: named.size === 1 };
    renderer.text(text, NAMES_WIDTH - 12, top + middle, ALARM, options);
  }
}

/** @returns {string} */
function stepsText() {
  const slow = steps.slow.size > 0 ? `, ${whole(steps.slow.size)} slow` : "";
  return `${whole(steps.starts.length)}, median ${duration(steps.median)}${slow}`;
}

/** @param {Counter} counter @returns {string} */
function peakText({ max, capacity, model }) {
  if (index.isPartial) return `peak at least ${size(max)}`;
  return `peak ${size(max)}${model === "static" ? `, ${percent(max / (capacity ?? 1))} full` : ""}`;
}

/**
 * The name of a tall track stays in view while the track scrolls past `viewportTop`.
 * @param {Renderer} renderer @param {Track} track
 * @param {number} top @param {number} viewportTop @param {Theme} theme
 */
export function drawName(renderer, track, top, viewportTop, theme) {
  const { type, height, group, open } = track;
  const indent = INDENTS[type];
  const isGroup = type === "group" || type === "nodes";
  const fill = type === "section" ? theme.section : isGroup ? theme.group : theme.background;
  renderer.rect(0, top + height - 1, NAMES_WIDTH, 1, theme.border);
  renderer.rect(0, top, NAMES_WIDTH - 1, height - 1, fill);
  const isTall = type === "row" || (type === "nodes" && open);
  const stickyTop = Math.min(Math.max(top, viewportTop), top + height - 19);
  const y = isTall ? stickyTop + 10 : top + height / 2;
  const isPinned = view.pins.has(pinKey(track));
  const showsPin = group && (isPinned || pointer.track === track);
  const maxWidth = NAMES_WIDTH - indent - 16 - (showsPin ? PIN_WIDTH - 4 : 0);
  if (track.foldKey) renderer.text(open ? "▾" : "▸", indent, y, theme.muted);
  renderer.text(track.name, indent + 12, y, theme.text, { maxWidth, bold: type !== "row" });
  const counter = group?.counters[track.counter];
  if (counter?.unit === "bytes" && track.row && y + LINE_HEIGHT + 5 < top + height)
    renderer.text(peakText(counter), indent + 12, y + LINE_HEIGHT, theme.muted, { maxWidth });
  if (type === "steps")
    renderer.text(stepsText(), NAMES_WIDTH - 6, y, theme.muted, { alignRight: true });
  if (type === "section") drawNodeMetrics(renderer, track.section, y, theme);
  if (type === "nodes" && open) drawOutliers(renderer, track, top);
  if (showsPin) {
    const pin = `M${NAMES_WIDTH - 15} ${y - 6}h8v2h-1v3l2 2v1h-4v5h-2v-5h-4v-1l2-2v-3h-1z`;
    renderer.path(pin, isPinned ? theme.accent : theme.muted, { fill: true });
  }
}

/**
 * Says what the top of a curve stands for, and draws a line at a memory's capacity.
 * @param {Renderer} renderer @param {Track} track
 * @param {number} top @param {number | undefined} max @param {Theme} theme
 */
export function drawScale(renderer, track, top, max, theme) {
  if (track.noteHeight === 0) return;
  const counter = track.group?.counters[track.counter];
  const text = counter
    ? scaleText({ ...counter, max: max ?? counter.max })
    : `a line for each ${nodeNoun()}; stronger is busier`;
  renderer.text(text, NAMES_WIDTH + 4, top + 7, theme.muted);
  if (!counter?.capacity || scaleOf(counter).isLine) return;
  const levels = track.counterHeight - track.noteHeight - 4;
  const level = Math.round((levels * counter.capacity) / scaleOf(counter).topValue);
  const y = top + track.counterHeight - 2 - level;
  const [colour, dash] = counter.model === "static" ? [ALARM, [6, 6]] : [theme.muted, [1, 3]];
  renderer.path(`M${NAMES_WIDTH} ${y + 0.5}h${plot.width}`, colour, { dash });
}
