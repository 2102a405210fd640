// Draws the time axis above the plot, and the pointer's time on it.

import { index } from "../data/loader.js";
import { pointer, view } from "../state.js";
import { duration, moment } from "../units.js";
import { shadeSpan } from "./frame.js";
import { NAMES_WIDTH, plot, RULER_HEIGHT, xOf } from "./geometry.js";
import { LETTER_WIDTH } from "./renderers.js";

/**
 * As many round times as fit, each with its text. They are 1, 2 or 5 times a power of ten apart.
 * @param {number} start @param {number} stop @returns {[number, string][]}
 */
export function ticksOf(start, stop) {
  const length = stop - start;
  const largest = Math.max(Math.abs(start), Math.abs(stop));
  const tickWidth = moment(largest, length / 20).length * LETTER_WIDTH + 40;
  const least = Math.max(1, (tickWidth * length) / plot.width);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((times) => times * decade >= least) ?? 10);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.ceil(stop / step) - first }, (_, tick) => {
    const time = (first + tick) * step;
    const text = moment(time, step, largest);
    // A number that the edge cuts off would read as another, so it is left out.
    const fits = ((stop - time) / length) * plot.width >= text.length * LETTER_WIDTH + 4;
    return [time, fits ? text : ""];
  });
}

/** @param {Renderer} renderer @param {Theme} theme */
export function drawRuler(renderer, { background, muted }) {
  renderer.rect(0, 0, NAMES_WIDTH + plot.width, RULER_HEIGHT, background);
  const length = `${duration(view.stop - view.start)} in view`;
  const title = index.hasClock ? length : "No clock: 1 s stands for a sample";
  renderer.text(title, 10, RULER_HEIGHT / 2, muted);
  for (const [time, text] of ticksOf(view.start, view.stop)) {
    const x = Math.floor(xOf(time));
    renderer.text(text, x + 4, RULER_HEIGHT / 2, muted);
    renderer.rect(x, 6, 1, RULER_HEIGHT - 6, muted);
    renderer.rect(x, RULER_HEIGHT, 1, plot.height, muted, 0.12);
  }
  renderer.rect(0, RULER_HEIGHT - 1, NAMES_WIDTH + plot.width, 1, muted);
}

/** @param {Renderer} renderer @param {Theme} theme */
export function drawPointer(renderer, theme) {
  const { draggedSpan, time } = pointer;
  if (draggedSpan && !pointer.draggedIds) shadeSpan(renderer, draggedSpan, theme.accent, 0.06);
  if (time === null) return;
  const text = draggedSpan
    ? duration(draggedSpan[1] - draggedSpan[0])
    : moment(time, (view.stop - view.start) / plot.width);
  const x = Math.floor(xOf(time));
  const width = text.length * LETTER_WIDTH + 10;
  const left = Math.min(x, NAMES_WIDTH + plot.width - width);
  renderer.rect(x, RULER_HEIGHT, 1, plot.height, theme.accent);
  renderer.rect(left, 3, width, RULER_HEIGHT - 3, theme.accent);
  renderer.text(text, left + 5, RULER_HEIGHT / 2 + 1, theme.background);
}
