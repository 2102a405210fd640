// Merges call stacks into the tree that a flame graph draws.
//
// Stacks that start with the same lines share those frames, and a frame's value is that of all
// stacks through it. The last frame of a stack is what its line called. The inverted tree reads each
// stack backwards, so that its first row has each operation's total, whoever called it.

import { operationName } from "./costs.js";

/**
 * @typedef {object} Frame
 * @property {string} name A source line, an operation or a task.
 * @property {"line" | "operation" | "own" | "all"} kind
 * @property {string} function The function that a line is in, if that is known.
 * @property {number} value
 * @property {Map<string, Frame>} children By their names.
 */

/** @typedef {Pick<Frame, "name" | "kind" | "function">} Label */

/** @param {import("./costs.js").Part} part @returns {Label[]} Its stack, the outermost first. */
function stackOf(part) {
  const lines = part.sources.length > 0 ? part.sources : [part.source];
  const kind = part.sources.length > 0 ? "line" : "operation";
  /** @type {Label[]} */
  const stack = lines.map((name, at) => ({ name, kind, function: part.functions[at] ?? "" }));
  const name = operationName(part);
  /** @type {Label} */
  const last = { name, kind: part.operation === null ? "own" : "operation", function: "" };
  return name === part.source ? [last] : [...stack, last];
}

/**
 * @param {import("./costs.js").Part[]} parts @param {keyof import("./costs.js").Figures} key
 * @param {boolean} isInverted @returns {Frame}
 */
export function callTree(parts, key, isInverted) {
  /** @type {Frame} */
  const root = { name: "All", kind: "all", function: "", value: 0, children: new Map() };
  for (const part of parts.filter(({ figures }) => figures[key] > 0)) {
    let frame = root;
    root.value += part.figures[key];
    for (const label of isInverted ? stackOf(part).reverse() : stackOf(part)) {
      const child = frame.children.get(label.name) ?? { ...label, value: 0, children: new Map() };
      frame.children.set(label.name, child);
      child.value += part.figures[key];
      frame = child;
    }
  }
  return root;
}

/** @param {Frame} frame @param {(frame: Frame) => boolean} matches @returns {number} The value under matches. */
export function matchedValue(frame, matches) {
  if (matches(frame)) return frame.value;
  return [...frame.children.values()].reduce((sum, each) => sum + matchedValue(each, matches), 0);
}
