// The panel of a gap: why a processor or a channel was idle. It goes by what ended the gap, and
// tells how far along that was at each moment.

import { loadItem } from "../data/items.js";
import { isTransfer, isWork } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { nearestBar } from "../data/tiles.js";
import { lanesOf, rowAt } from "../data/track_tree.js";
import { element } from "../dom.js";
import { arrows, arrowsOf } from "../render/arrows.js";
import { idle } from "../render/frame.js";
import { view } from "../state.js";
import { duration, percent } from "../units.js";
import { causeOf, factList, instant, itemLink, lasting } from "./formatters.js";

/**
 * @typedef {import("../data/items.js").Facts} Facts
 * @typedef {{until: number, state: string, more?: import("./formatters.js").Shown}} Stage
 * @typedef {{start: number, stop: number, id: number}} Stint
 */

/**
 * What keeps a row busy up to or at a moment, and what does next. The profiler's own tasks are
 * left out, since they follow all work and explain nothing.
 * @param {import("../data/track_tree.js").Group} group
 * @param {number} row
 * @param {number} time
 * @returns {Promise<(Stint | null)[]>}
 */
export function stintsAround(group, row, time) {
  const [first, end] = lanesOf(group, row);
  const works = group.labels.map(
    ([, , kind]) => kind !== "profiler" && (isWork(kind) || isTransfer(kind)),
  );
  return Promise.all(
    /** @type {const} */ ([-1, 1]).map(async (direction) => {
      const found = await nearestBar(
        group.tiles,
        time,
        direction,
        ({ lane, look, start, stop }, at) => {
          if (lane[at] < first || lane[at] >= end || look[at] & 3 || !works[look[at] >> 3])
            return null;
          if (direction > 0) return start[at] > time ? start[at] : null;
          return start[at] <= time ? Math.min(time, stop[at]) : null;
        },
      );
      if (!found) return null;
      const { bars, at } = found;
      return { start: bars.start[at], stop: bars.stop[at], id: bars.id?.[at] ?? -1 };
    }),
  );
}

/** @param {Facts} facts An item or a wait. @returns {import("./formatters.js").Shown} */
function awaited(facts) {
  const cause = causeOf(facts);
  return cause
    ? element("span", "for ", cause)
    : !index.hasGraph && "these logs do not say for what";
}

/**
 * @param {Facts} item What ends the gap.
 * @param {Facts | undefined} wait The one that it comes back from, if it does.
 * @param {number} resumed
 * @returns {Stage[]}
 */
function stagesOf(item, wait, resumed) {
  if (wait) {
    return [
      { until: resumed - wait.Delay, state: "was blocked", more: awaited(wait) },
      { until: resumed, state: "was ready to go on" },
    ];
  }
  if (item.Deferral === undefined)
    return [{ until: resumed, state: "has no logged times before its start" }];
  const [ready, creator] = [item.Start - item.Delay, itemLink(item.Creator)];
  const maker = creator
    ? element("span", "it came from ", creator)
    : "the program had not issued it, or the runtime had not mapped it";
  return [
    { until: ready - item.Deferral, state: "was not yet launched", more: maker },
    { until: ready, state: "was launched, and waited", more: awaited(item) },
    { until: item.Start, state: "was ready, but not yet started" },
    { until: resumed, state: "ran on the host, before its kernels" },
  ];
}

/** @param {Stage[]} stages @param {number} start @param {number} stop @returns {Node[]} Those inside the gap. */
function explain(stages, start, stop) {
  const inside = (/** @type {number} */ time) => Math.max(start, Math.min(stop, time));
  const parts = stages
    .map((stage, at) => ({
      ...stage,
      length: inside(stage.until) - inside(stages[at - 1]?.until ?? start),
    }))
    .filter(({ length }) => length > 0);
  const lines = parts.map(({ state, more, length }) => {
    const share = length / (stop - start);
    const words = `${duration(length)} (${percent(share)}): it ${state}`;
    const line = element(
      "li",
      element(share > 0.5 ? "b" : "span", words),
      element("br"),
      element("small", more || ""),
    );
    line.dataset.value = String(length);
    return line;
  });
  return [element("h3", "Why the next did not come sooner"), element("ul", ...lines)];
}

/** @param {number} time @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeGap(time, signal) {
  const { group, row } = await rowAt(view.rows?.[0] ?? -1);
  if (!group?.rows[row]) return ["This site has no such row."];
  const [before, after] = await stintsAround(group, row, time);
  const [start, stop] = [before?.stop ?? index.start, after?.start ?? index.stop];
  if (start > time) return [`${group.rows[row].name} is busy at that moment.`];
  const item = after && (await loadItem(after.id));
  const wait = item?.Waits?.findLast(
    (/** @type {Facts} */ own) => own.value + own.Duration === stop,
  );
  const found = item ? await arrowsOf(item, wait ? [wait] : [], []) : [];
  signal.throwIfAborted();
  idle.span = [start, stop];
  arrows.push(...found.filter(({ kind, to }) => kind === "cause" && to.time >= start));
  return [
    element("h2", `${group.rows[row].name} is idle for ${duration(stop - start)}`),
    factList({
      From: instant(start, stop - start),
      To: instant(stop, stop - start),
      Duration: lasting(stop - start),
      Before: itemLink(before?.id) ?? "nothing on this site",
      Next: itemLink(after?.id) ?? "nothing on this site",
    }),
    ...(item ? explain(stagesOf(item, wait, stop), start, stop) : []),
    group.labels.some(([, , kind]) => kind === "profiler")
      ? element("p.aside", "The profiler's own tasks are left out.")
      : "",
  ];
}
