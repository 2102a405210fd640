// Draws the overview above the timeline: the whole run, and the part of it that is in view.

import { counterColumns } from "../data/counters.js";
import { index } from "../data/loader.js";
import { spanOfStep, steps } from "../data/steps.js";
import { loadSteps } from "../data/tiles.js";
import { loadSection } from "../data/track_tree.js";
import { byId } from "../dom.js";
import { view } from "../state.js";
import { duration } from "../units.js";
import { ALARM, COUNTER_COLOURS } from "./colours.js";
import { NAMES_WIDTH, plot } from "./geometry.js";
import { CanvasRenderer } from "./renderers.js";
import { ticksOf } from "./ruler.js";

const HEIGHT = 34;
const BINS = 512;
export const overviewCanvas = /** @type {HTMLCanvasElement} */ (byId("overview"));
const renderer = new CanvasRenderer(overviewCanvas);

/** @type {number[]} How busy the nodes are together. */
const busy = [];
/** The bytes in the kind of memory that holds the most. */
let memory = { bytes: /** @type {number[]} */ ([]), colour: 0 };

export async function loadOverview() {
  for (const { activity } of index.sections)
    for (const [at, share] of activity.bins.entries()) busy[at] = (busy[at] ?? 0) + share;
  const section = index.sections.findIndex(({ kinds }) =>
    kinds.some((kind) => kind.includes(" memory, ")),
  );
  if (section < 0) return;
  const groups = (await loadSection(section)).filter((group) => group.family === "memory");
  const fullest = groups.reduce((a, b) => (b.counters[0].max > a.counters[0].max ? b : a));
  const curve = await loadSteps(fullest.rootTile, index.start, index.stop, BINS);
  const { maxima } = counterColumns(curve, 0, index.start, index.stop, BINS);
  memory = { bytes: [...maxima], colour: COUNTER_COLOURS[fullest.counters[0].model ?? "unknown"] };
}

/** @param {number} time @returns {number} */
export function overviewX(time) {
  return NAMES_WIDTH + ((time - index.start) / (index.stop - index.start)) * plot.width;
}

/** @param {number[]} values @returns {string} An SVG path of steps, scaled to their own peak. */
function stepPath(values) {
  const [peak, step] = [Math.max(...values) || 1, plot.width / values.length];
  const lines = values.map((value) => `V${HEIGHT - 1.5 - (19 * value) / peak}h${step}`);
  return `M${NAMES_WIDTH} ${HEIGHT - 1}${lines.join("")}`;
}

/** @param {Span | null} span @param {number} colour */
function markSpan(span, colour) {
  if (!span) return;
  const [left, right] = span.map((time) => Math.max(NAMES_WIDTH, overviewX(time)));
  renderer.rect(left, 0, Math.max(2, right - left), 2, colour);
}

/** @param {Theme} theme */
export function drawOverview(theme) {
  const width = NAMES_WIDTH + plot.width;
  renderer.resize(width, HEIGHT, devicePixelRatio);
  renderer.rect(0, 0, width, HEIGHT, theme.background);
  const length = index.hasClock ? `, ${duration(index.stop - index.start)}` : "";
  renderer.text(`The whole run${length}`, 10, 10, theme.muted);
  if (busy.length > 0) {
    renderer.text("▆ busy", 10, 24, COUNTER_COLOURS.processor);
    renderer.path(`${stepPath(busy)}V${HEIGHT - 1}z`, COUNTER_COLOURS.processor, { fill: true });
  }
  if (memory.bytes.length > 0) {
    renderer.text("━ bytes", 66, 24, memory.colour);
    renderer.path(stepPath(memory.bytes), memory.colour, { width: 1.5 });
  }
  const [from, to] = [overviewX(view.start), overviewX(view.stop)];
  renderer.rect(NAMES_WIDTH, 0, from - NAMES_WIDTH, HEIGHT, theme.section, 0.55);
  renderer.rect(to, 0, width - to, HEIGHT, theme.section, 0.55);
  for (const [time, text] of ticksOf(index.start, index.stop))
    if (time >= 0) renderer.text(text, overviewX(time) + 4, 7, theme.muted);
  for (const at of steps.slow.keys()) {
    const [left, right] = spanOfStep(at).map(overviewX);
    renderer.rect(left, HEIGHT - 5, Math.max(2, right - left), 4, ALARM);
  }
  markSpan(view.findingSpan, ALARM);
  markSpan(view.range, theme.accent);
  for (const x of [from, Math.max(from, to - 2)]) renderer.rect(x, 0, 2, HEIGHT, theme.accent);
  renderer.rect(0, HEIGHT - 1, width, 1, theme.border);
}
