// The panel that says why a processor or a channel was idle. The logs give no reason for idleness,
// but they do say when the next item on that row was launched, became ready and started. So the
// gap is split at those times, and each part is explained by the stage that the item was in.

import { labelOf, nearestBar, RUNNING, stateOf } from "../data/bars.js";
import { loadItem } from "../data/items.js";
import { isTransfer, isWork } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { arrowsOf } from "../data/relations.js";
import { laneTest, rowAt } from "../data/track_tree.js";
import { element } from "../dom.js";
import { overlay, view } from "../state.js";
import { duration, percent } from "../units.js";
import { rowTitle } from "../words.js";
import { causeOf, exactDuration, exactMoment, itemLink, propertyList } from "./formatters.js";

/** @typedef {{until: number, state: string, detail?: Content}} Stage */

/**
 * The last work on a row that starts by `time`, and the first that starts after it. The profiler's
 * own tasks are left out, since they follow all work and explain nothing.
 * @param {Group} group @param {number} row @param {number} time
 * @returns {Promise<({start: number, stop: number, id: number} | null)[]>}
 */
export function workAround(group, row, time) {
  const isInRow = laneTest(group, row);
  const isWorkLabel = group.labels.map(
    ({ kind }) => kind !== "profiler" && (isWork(kind) || isTransfer(kind)),
  );
  const find = async (/** @type {1 | -1} */ direction) => {
    /** @param {Bars} bars @param {number} at */
    const timeOf = ({ lane, style, start, stop }, at) => {
      const isBusy = stateOf(style[at]) === RUNNING && isWorkLabel[labelOf(style[at])];
      if (!isBusy || !isInRow(lane[at])) return null;
      if (direction > 0) return start[at] > time ? start[at] : null;
      return start[at] <= time ? Math.min(time, stop[at]) : null;
    };
    const found = await nearestBar(group.rootTile, time, direction, timeOf);
    if (!found) return null;
    const { bars, at } = found;
    return { start: bars.start[at], stop: bars.stop[at], id: bars.id?.[at] ?? -1 };
  };
  return Promise.all([find(-1), find(1)]);
}

/** @param {Item} waiting An item or one of its waits. @returns {Content} */
function waitedFor(waiting) {
  const cause = causeOf(waiting);
  if (cause) return element("span", "for ", cause);
  return !index.hasGraph && "these logs do not say for what";
}

/**
 * The stages of the item that ends the gap at `stop`, by starting or by coming back from a `wait`.
 * @param {Item} item @param {Item | undefined} wait @param {number} stop @returns {Stage[]}
 */
function stagesOf(item, wait, stop) {
  if (wait) {
    return [
      { until: stop - wait.Delay, state: "was blocked", detail: waitedFor(wait) },
      { until: stop, state: "was ready to go on" },
    ];
  }
  if (item.Deferral === undefined)
    return [{ until: stop, state: "has no logged times before its start" }];
  const ready = item.Start - item.Delay;
  const creator = itemLink(item.Creator);
  const origin = creator
    ? element("span", "it came from ", creator)
    : "the program had not issued it, or the runtime had not mapped it";
  return [
    { until: ready - item.Deferral, state: "was not yet launched", detail: origin },
    { until: ready, state: "was launched, and waited", detail: waitedFor(item) },
    { until: item.Start, state: "was ready, but not yet started" },
    { until: stop, state: "ran on the host, before its kernels" },
  ];
}

/** @param {Stage[]} stages @param {number} start @param {number} stop @returns {Node[]} */
function stageList(stages, start, stop) {
  const clamp = (/** @type {number} */ time) => Math.max(start, Math.min(stop, time));
  const lines = stages.map(({ until, state, detail }, at) => {
    const length = clamp(until) - clamp(stages[at - 1]?.until ?? start);
    if (!(length > 0)) return undefined;
    const share = length / (stop - start);
    const text = `${duration(length)} (${percent(share)}): it ${state}`;
    const summary = element(share > 0.5 ? "b" : "span", text);
    return element("li", summary, element("br"), element("small", detail));
  });
  return [element("h3", "Why the next did not come sooner"), element("ul", ...lines)];
}

/** @param {number} time @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeGap(time, signal) {
  const { group, row } = await rowAt(view.trackIds?.[0] ?? -1);
  if (!group?.rows[row] || group.family === "python") return ["This site has no such row."];
  const [before, after] = await workAround(group, row, time);
  const [start, stop] = [before?.stop ?? index.start, after?.start ?? index.stop];
  if (start > time) return [`${rowTitle(group.rows[row].name)} is busy at that moment.`];
  const item = after && (await loadItem(after.id));
  const wait = item?.Waits?.findLast(
    (/** @type {Item} */ one) => one.value + one.Duration === stop,
  );
  const arrows = item ? await arrowsOf(item, wait ? [wait] : [], []) : [];
  signal.throwIfAborted();
  overlay.gap = [start, stop];
  overlay.arrows = arrows.filter(({ kind, to }) => kind === "cause" && to.time >= start);
  const hasProfiler = group.labels.some(({ kind }) => kind === "profiler");
  return [
    element("h2", `${rowTitle(group.rows[row].name)} is idle for ${duration(stop - start)}`),
    propertyList({
      From: exactMoment(start, stop - start),
      To: exactMoment(stop, stop - start),
      Duration: exactDuration(stop - start),
      Before: itemLink(before?.id) ?? "nothing on this site",
      Next: itemLink(after?.id) ?? "nothing on this site",
    }),
    ...(item ? stageList(stagesOf(item, wait, stop), start, stop) : []),
    hasProfiler ? element("p.aside", "The profiler's own tasks are left out.") : "",
  ];
}
