// Reads what `reporters/html/report_data.py` has put into the page.

import { byId } from "../viewer/dom.js";

/**
 * @typedef {object} Period A part of the run that can be chosen, as one bar of the strip.
 * @property {number} start
 * @property {number} stop
 * @property {number | null} step Its first step, or null if it is not in a loop.
 * @property {number} steps
 * @property {number} level The height of its bar, in the strip's unit.
 * @property {"" | "warm-up" | "slow" | "before" | "after"} kind
 */

/**
 * @typedef {object} Run
 * @property {number} start
 * @property {number} stop
 * @property {boolean} hasClock False if times only count samples, one a second.
 * @property {boolean} isPartial Whether peaks are only lower bounds.
 * @property {Period[]} periods
 * @property {"time" | "share" | "bytes"} unit
 * @property {number | null} median The time of the median step.
 * @property {{number: number, title: string, lines: string[], grave: boolean}[]} findings
 */

/**
 * @typedef {object} Memory
 * @property {string} name
 * @property {number | null} capacity Only a pool of fixed size has one.
 * @property {number[]} edges The start of each bin, and the end of the last.
 * @property {number[]} bytes The peak of each bin.
 * @property {{name: string, colour: string, bytes: number[]}[]} holders What each has of that.
 */

/**
 * @typedef {object} Program
 * @property {{name: string, lines: [number, string][]}[]} files
 * @property {[string, number][]} atFailure What each line held when an allocation failed.
 * @property {[string, string, number][]} places Each source line's name, file and number.
 */

/** @type {Map<string, any>} */
const parsed = new Map();

/** @param {string} name @returns {any} Some data, which is parsed when it is first asked for. */
export function load(name) {
  if (!parsed.has(name)) parsed.set(name, JSON.parse(byId(`${name}-data`).textContent ?? ""));
  return parsed.get(name);
}

/** @type {Run} */
export const run = load("run");

/** @returns {Memory[]} */
export const memories = () => load("memory");

/** @type {Map<string, string> | undefined} */
let texts;
/** @type {Map<string, [string, number]> | undefined} */
let known;

/** @param {string} source @returns {[string, number] | null} Its file and number, if it is a line. */
export function placeOf(source) {
  const { places } = /** @type {Program} */ (load("program"));
  known ??= new Map(places.map(([name, file, number]) => [name, [file, number]]));
  return known.get(source) ?? null;
}

/** @param {string} source @returns {string} The code on that line, if the page has it. */
export function codeOf(source) {
  const { files } = /** @type {Program} */ (load("program"));
  texts ??= new Map(
    files.flatMap(({ name, lines }) => lines.map(([number, text]) => [`${name}:${number}`, text])),
  );
  return texts.get(placeOf(source)?.join(":") ?? "")?.trim() ?? "";
}
