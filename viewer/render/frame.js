// Draws a frame: the ruler, the names, the painted bars and what goes on top of them.

import { index } from "../data/loader.js";
import { isMachine, partsOf } from "../data/track_ids.js";
import { loadSection, pinned } from "../data/track_tree.js";
import { view } from "../state.js";
import { duration, moment } from "../units.js";
import { drawArrows } from "./arrows.js";
import { ALARM } from "./colours.js";
import { currentPanes, NAMES_WIDTH, plot, pointer, RULER_HEIGHT, xOf, yOf } from "./geometry.js";
import { litText } from "./highlight.js";
import { Raster } from "./raster.js";
import { LETTER_WIDTH } from "./renderers.js";
import { drawName, drawScale } from "./track_labels.js";

/**
 * @typedef {import("../data/track_tree.js").Pane} Pane
 * @typedef {import("./renderers.js").Pen} Pen
 * @typedef {import("./raster.js").Theme} Theme
 */

const CAPTION_INK = 0x14171c;
let image = new ImageData(1, 1);

/** The stretch in which the selected gap's row was idle, once that is known. */
export const idle = { span: /** @type {[number, number] | null} */ (null) };

/**
 * Round moments with their texts, as many as fit.
 * @param {number} start @param {number} stop @param {number} width
 * @returns {[number, string][]}
 */
export function ticksOf(start, stop, width) {
  const [length, largest] = [stop - start, Math.max(Math.abs(start), Math.abs(stop))];
  const room = moment(largest, length / 20).length * LETTER_WIDTH + 40;
  const least = Math.max(1, (room * length) / width);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((times) => times * decade >= least) ?? 10);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.ceil(stop / step) - first }, (_, tick) => {
    const time = (first + tick) * step;
    const text = moment(time, step, largest);
    // Half a figure would read as another.
    return [time, ((stop - time) / length) * width < text.length * LETTER_WIDTH + 4 ? "" : text];
  });
}

/** @param {Pen} pen @param {Theme} theme */
function drawRuler(pen, { paper, muted }) {
  pen.rect(0, 0, NAMES_WIDTH + plot.width, RULER_HEIGHT, paper);
  const length = `${duration(view.stop - view.start)} in view`;
  pen.text(
    index.hasClock ? length : "No clock: 1 s stands for a sample",
    10,
    RULER_HEIGHT / 2,
    muted,
  );
  for (const [time, text] of ticksOf(view.start, view.stop, plot.width)) {
    const x = Math.floor(xOf(time));
    pen.text(text, x + 4, RULER_HEIGHT / 2, muted);
    pen.rect(x, 6, 1, RULER_HEIGHT - 6, muted);
    pen.rect(x, RULER_HEIGHT, 1, plot.height, muted, 0.12);
  }
  pen.rect(0, RULER_HEIGHT - 1, NAMES_WIDTH + plot.width, 1, muted);
}

/** @param {Pen} pen @param {[number, number]} range @param {number} colour */
function drawBand(
  pen,
  [start, stop],
  colour,
  top = RULER_HEIGHT,
  height = plot.height,
  opacity = 0.06,
) {
  if (stop < view.start || start > view.stop) return;
  const [left, right] = [xOf(start), xOf(stop)];
  for (const time of [start, stop])
    if (time >= view.start && time <= view.stop)
      pen.rect(Math.floor(xOf(time)), top, 1, height, colour);
  pen.rect(left, top, right - left, height, colour, opacity);
}

/** Shades the selected stretch of the selected rows. @param {Pen} pen @param {Pane} pane @param {Theme} theme */
function drawChosenRows(pen, pane, theme) {
  const held = view.held === null ? null : /** @type {[number, number]} */ ([view.held, view.held]);
  const span = pointer.rows ? pointer.dragged : (view.range ?? idle.span ?? held);
  if (!span) return;
  const rows = pointer.rows ?? view.rows;
  const [first, last] =
    !rows || (span !== held && isMachine(partsOf(rows[0])[0])) ? [0, Infinity] : rows;
  // A tint over everything would only dull the bars.
  const opacity = span[0] <= view.start && span[1] >= view.stop ? 0.04 : 0.15;
  for (const block of pane.blocks) {
    if (block.first < first || block.last > last) continue;
    drawBand(pen, span, theme.accent, yOf(block, pane), block.height, opacity);
    pen.rect(0, yOf(block, pane), 3, block.height, theme.accent);
  }
}

/** @param {import("../data/track_tree.js").Label} label @param {number} width @returns {string} The namespace is the first to go. */
function captionOf([name, note], width) {
  const text = `${name}  ${note}`.trim();
  return (text.length + 1) * LETTER_WIDTH > width ? text.replace(/^(\w+::)+/, "") : text;
}

/** @param {Pen} pen @param {Pane} pane @param {Raster} raster @param {Theme} theme */
function drawPane(pen, pane, raster, theme) {
  const top = RULER_HEIGHT + pane.top;
  for (const { x, y, width, height, label, strong, isLit } of raster.captions) {
    const colour = strong ? CAPTION_INK : isLit ? theme.ink : theme.muted;
    pen.text(captionOf(label, width), NAMES_WIDTH + x + 3, top + y + height / 2 + 1, colour, {
      room: width - 5,
    });
  }
  for (const { x, y, width, height } of raster.selection)
    pen.path(`M${NAMES_WIDTH + x} ${top + y}h${width}v${height}h${-width}z`, theme.ink, {
      width: 2,
    });
  pen.rect(0, top, NAMES_WIDTH, pane.height, theme.paper);
  pen.rect(NAMES_WIDTH - 1, top, 1, pane.height, theme.rule);
  for (const block of pane.blocks) {
    drawName(pen, block, yOf(block, pane), top, theme);
    drawScale(pen, block, yOf(block, pane), raster.ceilings.get(block), theme);
  }
  drawChosenRows(pen, pane, theme);
  if (pane.blocks === pinned.blocks)
    pen.rect(0, top + pane.height - 2, NAMES_WIDTH + plot.width, 2, theme.muted);
}

/** @param {Pen} pen @param {Theme} theme */
export function drawPointer(pen, theme) {
  const { dragged, time } = pointer;
  if (dragged && !pointer.rows) drawBand(pen, dragged, theme.accent);
  if (time === null) return;
  const text = dragged
    ? duration(dragged[1] - dragged[0])
    : moment(time, (view.stop - view.start) / plot.width);
  const [x, width] = [Math.floor(xOf(time)), text.length * LETTER_WIDTH + 10];
  const left = Math.min(x, NAMES_WIDTH + plot.width - width);
  pen.rect(x, RULER_HEIGHT, 1, plot.height, theme.accent);
  pen.rect(left, 3, width, RULER_HEIGHT - 3, theme.accent);
  pen.text(text, left + 5, RULER_HEIGHT / 2 + 1, theme.paper);
}

/** Draws everything but the pointer. @param {Pen} pen @param {Theme} theme */
export function drawFrame(pen, theme) {
  if (image.width !== plot.width || image.height !== plot.height)
    image = new ImageData(plot.width, plot.height);
  const panes = currentPanes();
  const rasters = panes.map((pane) => {
    for (const block of pane.blocks) if (block.type === "loading") loadSection(block.section);
    const raster = new Raster(image, theme, pane);
    raster.paint(pane.blocks);
    return raster;
  });
  pen.image(image, NAMES_WIDTH, RULER_HEIGHT);
  for (const [at, pane] of panes.entries()) {
    pen.inside([0, RULER_HEIGHT + pane.top, NAMES_WIDTH + plot.width, pane.height], () =>
      drawPane(pen, pane, rasters[at], theme),
    );
  }
  // A tint would change the colours of what is lit.
  if (view.mark) drawBand(pen, view.mark, ALARM, RULER_HEIGHT, plot.height, litText() ? 0 : 0.06);
  drawRuler(pen, theme);
  drawArrows(pen, panes, theme);
}
