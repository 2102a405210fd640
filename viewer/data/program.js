// The program's text, as far as the site has it.

import { loadJson } from "./loader.js";

/**
 * @typedef {Record<string, any>} LineCost A row of the table `lines`.
 * @typedef {{name: string, lines: [number | null, string, LineCost | null][]}} ProgramFile Each
 *   line's number, text and cost. A task that names no line has no number.
 */

/** @type {Map<string, string>} The code of each line, by its name, once `loadLineTexts` is done. */
export const lineTexts = new Map();

/** @returns {Promise<ProgramFile[]>} */
export const loadProgram = () => loadJson("program");

export async function loadLineTexts() {
  for (const { name, lines } of await loadProgram())
    for (const [number, text] of lines) lineTexts.set(`${name}:${number}`, text.trim());
}
