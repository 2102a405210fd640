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
