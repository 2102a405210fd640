// The steps of the program's main loop. A position counts from the first step that the site has,
// and `steps.first` is that one's number.

import { percent } from "../units.js";

/** @typedef {{source: string | null, name: string | null, task: string | null}} SlowCause */

export const steps = {
  first: 0,
  /** How many of the first are warm-up, and the median length of the others. */
  warmUp: 0,
  median: 0,
  starts: new Float64Array(),
  stops: new Float64Array(),
  /** @type {Map<number, SlowCause>} By position. */
  slow: new Map(),
};

/** @param {Record<string, any>} stored */
export function readSteps({ gaps, lengths, slow, ...totals }) {
  const starts = Float64Array.from(gaps);
  for (let at = 1; at < starts.length; at++) starts[at] += starts[at - 1];
  Object.assign(steps, totals, { starts, stops: starts.map((start, at) => start + lengths[at]) });
  for (const [at, [source, name, task]] of slow) steps.slow.set(at, { source, name, task });
}

/** @returns {boolean} */
export const hasSteps = () => steps.starts.length > 0;
/** @param {number} at @returns {Span} */
export const spanOfStep = (at) => [steps.starts[at], steps.stops[at]];
/** @param {number} at @returns {number} */
export const lengthOfStep = (at) => steps.stops[at] - steps.starts[at];

/** @param {number} time @returns {number} The position of the last step that starts by then, or -1. */
export function stepBefore(time) {
  let [low, high] = [-1, steps.starts.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (steps.starts[middle] <= time) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** @param {number} time @returns {number | undefined} The step that is under way then. */
export function stepAt(time) {
  const at = stepBefore(time);
  return time < steps.stops[at] ? at : undefined;
}

/** @param {Span | null} span @returns {[number, number] | null} The steps that it is exactly. */
export function stepsOf(span) {
  if (!span) return null;
  const [first, last] = [stepBefore(span[0]), steps.stops.indexOf(span[1])];
  return steps.starts[first] === span[0] && last >= first ? [first, last] : null;
}

/** @param {Span} span @returns {number[]} The steps whose middles lie in it. */
function stepsIn([start, stop]) {
  return [...steps.starts.keys()].filter((at) => {
    const middle = (steps.starts[at] + steps.stops[at]) / 2;
    return start <= middle && middle <= stop;
  });
}

/**
 * The step of a span that is nearest to the median length. Warm-up, slow steps and the last, which a job's end may cut
 * short or draw out, count only if there is no other.
 * @param {Span} span @returns {number | undefined}
 */
export function typicalStep(span) {
  const all = stepsIn(span);
  const last = steps.starts.length - 1;
  const usual = all.filter((at) => at >= steps.warmUp && at < last && !steps.slow.has(at));
  const distance = (/** @type {number} */ at) => Math.abs(lengthOfStep(at) - steps.median);
  return (usual.length > 0 ? usual : all).sort((a, b) => distance(a) - distance(b))[0];
}

/** @returns {number | undefined} The longest of the slow steps, or else of those after warm-up. */
export function slowestStep() {
  const among =
    steps.slow.size > 0 ? [...steps.slow.keys()] : [...steps.starts.keys()].slice(steps.warmUp);
  return among.sort((a, b) => lengthOfStep(b) - lengthOfStep(a))[0];
}

/** @param {number} at @returns {string} How it compares with the others. */
export function stepRemark(at) {
  const ratio = lengthOfStep(at) / steps.median;
  const length = ratio >= 2 ? `${ratio.toFixed(1)} times` : `${percent(ratio)} of`;
  const kind = steps.slow.has(at) ? "slow: " : at < steps.warmUp ? "warm-up: " : "";
  return steps.median > 0 ? `${kind}${length} the median step` : kind.slice(0, -2);
}
