// Names the chosen part of the run.

import { duration, moment, whole } from "../viewer/units.js";
import { run } from "./data.js";
import { spanOf, stepsOf } from "./state.js";

/** Why the lines cost less than the whole run lasts. */
export const WITHOUT_PHASES = "without start-up, warm-up and shutdown";

/** @param {number} start @param {number} stop @returns {string} As "1.20 s to 1.35 s". */
export function spanName(start, stop) {
  if (!run.hasClock) return `samples ${whole(start / 1e9)} to ${whole(stop / 1e9)}`;
  if (stop - start >= 60e9) return `${duration(Math.max(0, start))} to ${duration(stop)}`;
  return [Math.max(0, start), Math.max(0, stop)]
    .map((time) => moment(time, (stop - start) / 2, stop))
    .join(" to ");
}

/** @param {import("./state.js").Periods | null} periods @returns {string} As "steps 3 to 5". */
export function periodsName(periods) {
  if (!periods) return "the whole run";
  const [first, last] = stepsOf(periods)?.map(whole) ?? [];
  if (first) return first === last ? `step ${first}` : `steps ${first} to ${last}`;
  const { kind } = run.periods[periods[0]];
  if (["before", "after"].includes(kind) && periods[0] === periods[1])
    return `the time ${kind} the loop`;
  return spanName(...spanOf(periods));
}

/** @param {import("./state.js").Periods | null} periods @returns {string} With their length. */
export function periodsSummary(periods) {
  const name = periodsName(periods).replace(/^./, (letter) => letter.toUpperCase());
  const [start, stop] = spanOf(periods);
  const steps = periods && stepsOf(periods);
  if (!run.hasClock) return name;
  if (!steps || !run.median) return `${name}: ${duration(stop - start)}`;
  const each = (stop - start) / (steps[1] - steps[0] + 1);
  const times = Number((each / run.median).toPrecision(2));
  const more = steps[0] === steps[1] ? `${times}× the median` : `${duration(each)} each`;
  return `${name}: ${duration(stop - start)}, ${more}`;
}
