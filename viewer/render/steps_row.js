// Draws the row of steps, which stays at the top of the plot.

import { index } from "../data/loader.js";
import { lengthOfStep, stepBefore, steps } from "../data/steps.js";
import { view } from "../state.js";
import { duration } from "../units.js";
import { ALARM } from "./colours.js";
import { NAMES_WIDTH, timeAt, xOf } from "./geometry.js";
import { LETTER_WIDTH } from "./renderers.js";

/** Narrower steps are drawn as one band, in which only the slow ones stand out. */
const SEPARATED_WIDTH = 4;
const SLOW_TEXT = 0xffffff;

/**
 * Writes the first of `texts` that fits between two times.
 * @param {Renderer} renderer @param {string[]} texts @param {Span} span @param {number} y @param {number} colour
 */
function caption(renderer, texts, [start, stop], y, colour) {
  const text = texts.find((it) => it.length * LETTER_WIDTH + 6 <= xOf(stop) - xOf(start));
  if (text) renderer.text(text, xOf(start) + 4, y, colour);
}

/** @param {Renderer} renderer @param {Track} track @param {number} top @param {Theme} theme */
export function drawSteps(renderer, { height }, top, theme) {
  const { starts, stops, slow } = steps;
  const middle = top + height / 2;
  /** @param {number} at @returns {number} The right end of its box. */
  const draw = (at) => {
    const isSlow = slow.has(at);
    const [left, right] = [Math.floor(xOf(starts[at])), Math.floor(xOf(stops[at]))];
    const width = right - left >= SEPARATED_WIDTH ? right - left - 1 : Math.max(1, right - left);
    const colour = isSlow ? ALARM : at < steps.warmUp ? theme.section : theme.step;
    renderer.rect(left, top + 2, Math.max(isSlow ? 2 : 1, width), height - 5, colour);
    const [number, length] = [steps.first + at, duration(lengthOfStep(at))];
    const kind = isSlow ? ", slow" : at < steps.warmUp ? ", warm-up" : "";
    const texts = [`step ${number}${kind}  ${length}`, `step ${number}`, String(number)];
    caption(renderer, texts, [starts[at], stops[at]], middle, isSlow ? SLOW_TEXT : theme.text);
    return Math.max(NAMES_WIDTH, left + width);
  };
  const isInView = (/** @type {number} */ at) => starts[at] < view.stop && stops[at] > view.start;
  // The steps that lie within one pixel are passed over.
  for (let at = Math.max(0, stepBefore(view.start)); starts[at] < view.stop; )
    at = Math.max(at + 1, isInView(at) ? stepBefore(timeAt(draw(at))) : 0);
  for (const at of slow.keys()) if (isInView(at)) draw(at);
  if (steps.first === 0)
    caption(renderer, ["before the first step"], [index.start, starts[0]], middle, theme.muted);
}
