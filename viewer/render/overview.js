// The strip above the timeline: the whole run, and the part of it that is in view.

import { stripColumns } from "../data/counters.js";
import { index } from "../data/loader.js";
import { stripsIn } from "../data/tiles.js";
import { loadSection } from "../data/track_tree.js";
import { byId } from "../dom.js";
import { showRange, view } from "../state.js";
import { duration } from "../units.js";
import { ALARM, STRIP_COLOURS } from "./colours.js";
import { ticksOf } from "./frame.js";
import { NAMES_WIDTH, plot } from "./geometry.js";
import { CanvasPen } from "./renderers.js";

const [OVERVIEW_HEIGHT, OVERVIEW_BINS, GRIP] = [34, 512, 5];
const overview = /** @type {HTMLCanvasElement} */ (byId("overview"));
const overviewPen = new CanvasPen(overview);

/** How busy the nodes are, and the bytes of the kind of memory that holds most. */
const outlines = {
  busy: /** @type {number[]} */ ([]),
  bytes: /** @type {number[]} */ ([]),
  colour: 0,
};

export async function loadOverview() {
  for (const { activity } of index.sections)
    for (const [at, share] of activity.bins.entries())
      outlines.busy[at] = (outlines.busy[at] ?? 0) + share;
  const section = index.sections.findIndex(({ kinds }) =>
    kinds.some((kind) => kind.includes(" memory, ")),
  );
  if (section < 0) return;
  const groups = (await loadSection(section)).filter((group) => group.family === "memory");
  const { tiles, strips } = groups.reduce((a, b) => (b.strips[0].top > a.strips[0].top ? b : a));
  const stretch = /** @type {const} */ ([index.start, index.stop, OVERVIEW_BINS]);
  outlines.bytes = [...stripColumns(await stripsIn(tiles, ...stretch), 0, ...stretch).maxima];
  outlines.colour = STRIP_COLOURS[strips[0].model ?? "unknown"];
}

/** @param {number} time @returns {number} */
function overviewX(time) {
  return NAMES_WIDTH + ((time - index.start) / (index.stop - index.start)) * plot.width;
}

/** @param {number[]} values @returns {string} Steps from the left to the right, up to their own peak. */
function stepsOf(values) {
  const [most, step] = [Math.max(...values) || 1, plot.width / values.length];
  const levels = values.map((value) => `V${OVERVIEW_HEIGHT - 1.5 - (19 * value) / most}h${step}`);
  return `M${NAMES_WIDTH} ${OVERVIEW_HEIGHT - 1}${levels.join("")}`;
}

/** @param {import("./raster.js").Theme} theme */
export function drawOverview(theme) {
  const [pen, right] = [overviewPen, NAMES_WIDTH + plot.width];
  pen.resize(right, OVERVIEW_HEIGHT, devicePixelRatio);
  pen.rect(0, 0, right, OVERVIEW_HEIGHT, theme.paper);
  const length = index.hasClock ? `, ${duration(index.stop - index.start)}` : "";
  pen.text(`The whole run${length}`, 10, 10, theme.muted);
  if (outlines.busy.length > 0) {
    pen.text("▆ busy", 10, 24, STRIP_COLOURS.processor);
    pen.path(`${stepsOf(outlines.busy)}V${OVERVIEW_HEIGHT - 1}z`, STRIP_COLOURS.processor, {
      fill: true,
    });
  }
  if (outlines.bytes.length > 0) {
    pen.text("━ bytes", 66, 24, outlines.colour);
    pen.path(stepsOf(outlines.bytes), outlines.colour, { width: 1.5 });
  }
  const [from, to] = [overviewX(view.start), overviewX(view.stop)];
  pen.rect(NAMES_WIDTH, 0, from - NAMES_WIDTH, OVERVIEW_HEIGHT, theme.band, 0.7);
  pen.rect(to, 0, right - to, OVERVIEW_HEIGHT, theme.band, 0.7);
  for (const [time, text] of ticksOf(index.start, index.stop, plot.width))
    pen.text(text, overviewX(time) + 4, 7, theme.muted);
  for (const [span, colour] of /** @type {const} */ ([
    [view.mark, ALARM],
    [view.range, theme.accent],
  ])) {
    const [start, stop] = (span ?? []).map((time) => Math.max(NAMES_WIDTH, overviewX(time)));
    if (span) pen.rect(start, 0, Math.max(2, stop - start), 2, colour);
  }
  for (const x of [from, Math.max(from, to - 2)]) pen.rect(x, 0, 2, OVERVIEW_HEIGHT, theme.accent);
  pen.rect(0, OVERVIEW_HEIGHT - 1, right, 1, theme.rule);
}

/** @param {PointerEvent} event @returns {number} */
function overviewTime({ offsetX }) {
  const share = Math.max(0, Math.min(1, (offsetX - NAMES_WIDTH) / plot.width));
  return index.start + share * (index.stop - index.start);
}

/** @param {PointerEvent} event @returns {{cursor: string, range: (time: number) => number[]}} What a drag from there does. */
function gripAt(event) {
  const [{ start, stop }, began, x] = [view, overviewTime(event), event.offsetX];
  const [from, to] = [overviewX(start), overviewX(stop)];
  const isNarrow = to - from < 4 * GRIP;
  if (!isNarrow && Math.abs(x - from) <= GRIP)
    return { cursor: "ew-resize", range: (time) => [time, stop] };
  if (!isNarrow && Math.abs(x - to) <= GRIP)
    return { cursor: "ew-resize", range: (time) => [start, time] };
  if (x >= from - GRIP && x <= to + GRIP && stop - start < index.stop - index.start)
    return { cursor: "grab", range: (time) => [start + time - began, stop + time - began] };
  return { cursor: "crosshair", range: (time) => [began, time] };
}

export function listenToOverview() {
  /** @type {{x: number, moved: boolean, range: (time: number) => number[]} | null} */
  let grip = null;
  overview.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.offsetX < NAMES_WIDTH - GRIP) return;
    grip = { x: event.offsetX, moved: false, ...gripAt(event) };
    overview.setPointerCapture(event.pointerId);
  });
  overview.addEventListener("pointermove", (event) => {
    if (!grip) overview.style.cursor = gripAt(event).cursor;
    else if (grip.moved || Math.abs(event.offsetX - grip.x) > 2) {
      const ends = grip.range(overviewTime(event));
      grip.moved = true;
      showRange(Math.min(...ends), Math.max(...ends), true);
    }
  });
  overview.addEventListener("lostpointercapture", () => {
    grip = null;
  });
  overview.addEventListener("pointerup", (event) => {
    const [time, half] = [overviewTime(event), (view.stop - view.start) / 2];
    if (grip && !grip.moved) showRange(time - half, time + half);
  });
}
