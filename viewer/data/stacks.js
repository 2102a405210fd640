// The program's call stacks, which only a recording has.

import { index } from "./loader.js";

/**
 * The frames of a stack, the innermost first.
 * @param {number | null | undefined} stack @returns {{source: string, name: string}[]}
 */
export function framesOf(stack) {
  const frames = [];
  for (let frame = index.stacks[stack ?? -1]; frame; frame = index.stacks[frame[2] ?? -1])
    frames.push({ source: frame[0], name: frame[1] });
  return frames;
}

/** @type {Map<string, string> | undefined} */
let functionsByLine;

/** @param {Label} label @returns {string[]} The functions that its line is in, or is called from. */
export function functionsOf({ name, note, caller }) {
  functionsByLine ??= new Map(
    index.stacks.flatMap((frame) => (frame ? [[frame[0], frame[1]]] : [])),
  );
  const own = functionsByLine.get(note) ?? functionsByLine.get(name) ?? [];
  return [own, ...framesOf(caller).map((frame) => frame.name)].flat().filter(isFunction);
}

/** @param {string} name @returns {boolean} Whether it is not the code outside any function. */
export const isFunction = (name) => name !== "<module>";

/** @returns {Map<string, Set<string>>} For each function, the lines that run in it or below it. */
export function linesByFunction() {
  const found = new Map();
  for (const stack of index.stacks.keys()) {
    const frames = framesOf(stack);
    for (const { name } of frames)
      if (isFunction(name)) found.set(name, (found.get(name) ?? new Set()).add(frames[0].source));
  }
  return found;
}
