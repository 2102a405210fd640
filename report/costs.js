// Adds up what the program's lines cost in the chosen periods.

import { duration, size } from "../viewer/units.js";
import { load } from "./data.js";
import { periodsWhere } from "./state.js";

const KEYS = /** @type {const} */ ([
  "cost_ns",
  "own_ns",
  "stall_ns",
  "warm_up_ns",
  "operations",
  "written_bytes",
  "copy_bytes",
  "held_bytes",
]);

/** @typedef {Record<typeof KEYS[number], number>} Figures */
/**
 * @typedef {object} Part One thing that a line did, under one call stack.
 * @property {string} source Its line, or else its task.
 * @property {string[]} sources The lines of the stack, the outermost first.
 * @property {string[]} functions The function of each of those.
 * @property {string | null} operation What it called, or null for the program's own code.
 * @property {Figures} figures
 */

/** @type {Record<string, {key: keyof Figures, name: string, show: (value: number) => string}>} */
export const METRICS = {
  time: { key: "cost_ns", name: "Time", show: duration },
  written: { key: "written_bytes", name: "Bytes written", show: size },
  copied: { key: "copy_bytes", name: "Bytes copied", show: size },
  held: { key: "held_bytes", name: "Bytes held at the end", show: size },
  warm_up: { key: "warm_up_ns", name: "Warm-up", show: duration },
};

/** @param {(key: keyof Figures) => number} value @returns {Figures} */
function figuresOf(value) {
  return /** @type {Figures} */ (Object.fromEntries(KEYS.map((key) => [key, value(key)])));
}

/** @param {Part[]} parts @returns {Figures} */
export function total(parts) {
  return figuresOf((key) => parts.reduce((sum, { figures }) => sum + figures[key], 0));
}

/** @returns {import("./state.js").Periods | null} The steps after warm-up. */
export function steadyPeriods() {
  return periodsWhere(({ step, kind }) => step !== null && kind !== "warm-up");
}

/** @param {import("./state.js").Periods | null} periods @returns {Part[]} */
export function partsIn(periods) {
  const { parts, cells } = load("costs");
  /** @type {Part[]} */
  const all = parts.source.map((/** @type {string} */ source, /** @type {number} */ at) => ({
    source,
    sources: parts.sources[at],
    functions: parts.functions[at],
    operation: parts.operation[at],
    figures: figuresOf((key) => (periods ? 0 : parts[key][at])),
  }));
  if (!periods) return all;
  const name = "(smaller costs)";
  const others = { source: name, sources: [], functions: [], operation: name, figures: total([]) };
  for (const [at, period] of cells.period.entries()) {
    if (period < periods[0] || period > periods[1]) continue;
    const { figures } = all[cells.part[at]] ?? others;
    for (const key of KEYS) figures[key] += cells[key][at];
  }
  // Every node has measured the steps as a whole, and the terminal prints those figures.
  if (String(periods) === String(steadyPeriods()) && parts.steps_cost_ns[0] !== null) {
    for (const [at, { figures }] of all.entries()) figures.cost_ns = parts.steps_cost_ns[at];
    others.figures.cost_ns = 0;
  }
  return [...all, others].filter(({ figures }) => KEYS.some((key) => figures[key]));
}

/**
 * Groups parts under each of their names. A part counts once under a name, as recursion needs.
 * @param {Part[]} parts @param {(part: Part) => string[]} namesOf @param {keyof Figures} [key]
 * @returns {Map<string, {parts: Part[], figures: Figures}>} The largest in `key` first.
 */
export function grouped(parts, namesOf, key = "cost_ns") {
  /** @type {Map<string, Part[]>} */
  const groups = new Map();
  for (const part of parts) {
    for (const name of new Set(namesOf(part))) {
      if (!groups.has(name)) groups.set(name, []);
      groups.get(name)?.push(part);
    }
  }
  const summed = [...groups].map(([name, own]) => ({ name, parts: own, figures: total(own) }));
  summed.sort((a, b) => b.figures[key] - a.figures[key]);
  return new Map(summed.map((group) => [group.name, group]));
}

/** @param {Part} part @returns {string} */
export function operationName(part) {
  return part.operation ?? load("costs").ownCode;
}

/** @returns {string} A sentence on which nodes the figures of chosen periods are from, if not all. */
export function samplingNote() {
  const { nodes, measured } = load("costs");
  return measured < nodes ? `Parts of the run are measured on ${measured} of ${nodes} nodes.` : "";
}
