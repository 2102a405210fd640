// Adds up a range of some rows, by the same rules as the tables of a run with that window.

import { peakIn } from "./counters.js";
import { categoryOf, isTransfer, isWork } from "./kinds.js";
import { exactBars } from "./tiles.js";
import { lanesOf } from "./track_tree.js";

/**
 * @typedef {import("./track_tree.js").Group} Group
 * @typedef {import("./tiles.js").Bars} Bars
 * @typedef {[number, number]} Span
 * @typedef {{count: number, total: number, running: number, bytes: number}} Sums
 * @typedef {Sums & {name: string, line: string, category: string}} LabelSums
 * @typedef {{name: string, count: number, busy: number, bytes: number}} RowSums
 * @typedef {{name: string, place: number, bytes: number, time: number, capacity?: number}} Peak
 * @typedef {{labels: LabelSums[], processors: RowSums[], channels: RowSums[], memories: Peak[]}} Totals
 * @typedef {{start: number, stop: number, id: number, sums: Sums}} Call
 */

/** @param {number[]} starts @param {number[]} stops @returns {number} How long at least one span lasts. */
function unionOf(starts, stops) {
  const [from, to] = [Float64Array.from(starts).sort(), Float64Array.from(stops).sort()];
  let length = 0;
  for (let at = 0; at < from.length; at++)
    length += to[at] - Math.max(from[at], to[at - 1] ?? from[at]);
  return length;
}

/**
 * Takes each call's running time out of that of the call or task around it.
 * @param {Call[]} calls Those of one task.
 * @param {Sums | undefined} task
 * @param {Span[]} waits The task's, inside the range.
 * @param {Span} range
 */
function unnest(calls, task, waits, [first, last]) {
  calls.sort((a, b) => a.start - b.start || b.stop - a.stop || b.id - a.id);
  waits.sort((a, b) => a[0] - b[0]);
  /** @type {Call[]} */
  const open = [];
  let next = 0;
  for (const call of calls) {
    while (open.length > 0 && open[open.length - 1].stop < call.stop) open.pop();
    const [start, stop] = [Math.max(first, call.start), Math.min(last, call.stop)];
    while (next < waits.length && waits[next][1] <= start) next++;
    let waited = 0;
    for (let at = next; at < waits.length && waits[at][0] < stop; at++)
      waited += Math.min(stop, waits[at][1]) - Math.max(start, waits[at][0]);
    const outer = open.at(-1)?.sums ?? task;
    if (outer) outer.running -= stop - start - waited;
    call.sums.running -= waited;
    open.push(call);
  }
}

/** @param {Bars[]} layers @param {Map<number, Call[]>} calls By task. @param {Sums[]} sums By label. @param {Span} range */
function unnestAll(layers, calls, sums, range) {
  /** @type {Map<number, {sums: Sums, waits: Span[]}>} */
  const tasks = new Map();
  for (const { id, start, stop, look } of layers) {
    for (let at = 0; id && at < id.length; at++) {
      if (!calls.has(id[at])) continue;
      const task = tasks.get(id[at]) ?? { sums: sums[look[at] >> 3], waits: [] };
      tasks.set(id[at], task);
      if (look[at] & 3) task.waits.push([start[at], stop[at]]);
    }
  }
  for (const [id, own] of calls)
    unnest(own, tasks.get(id)?.sums, tasks.get(id)?.waits ?? [], range);
}

/** @param {Group} group @returns {LabelSums[]} */
function emptySums(group) {
  return group.labels.map(([name, note, kind]) => {
    const isKernel = group.name.endsWith(" device");
    const category = isTransfer(kind) ? "transfer" : isKernel ? "gpu" : categoryOf(kind);
    const line = isTransfer(kind) ? name : note || name;
    return { name, line, category, count: 0, total: 0, running: 0, bytes: 0 };
  });
}

/** @param {Group} group Of processors or channels. @param {number[]} rows @param {Span} range @param {Totals} totals */
async function addBars(group, rows, range, totals) {
  const [[first, last], isChannel, sums] = [range, group.family === "channel", emptySums(group)];
  const layers = await exactBars(group.tiles, first, last);
  const chosen = rows.map((row) => ({
    sums: { name: group.rows[row].name, count: 0, busy: 0, bytes: 0 },
    starts: /** @type {number[]} */ ([]),
    stops: /** @type {number[]} */ ([]),
  }));
  const rowOfLane = new Int32Array(lanesOf(group, group.rows.length - 1)[1]).fill(-1);
  for (const [at, row] of rows.entries()) rowOfLane.fill(at, ...lanesOf(group, row));
  const works = group.labels.map(([, , kind]) => isWork(kind));
  /** @type {Map<number, Call[]>} */
  const calls = new Map();
  /** A copy can be on several channels. */
  const copies = new Set();
  for (const { id, lane, start, stop, look, amount } of layers) {
    for (let at = 0; id && amount && at < id.length; at++) {
      const [from, to] = [Math.max(first, start[at]), Math.min(last, stop[at])];
      const isInside = to > from || (start[at] >= first && start[at] < last);
      if (!isInside || rowOfLane[lane[at]] < 0) continue;
      const [row, label] = [chosen[rowOfLane[lane[at]]], look[at] >> 3];
      const [own, isRunning] = [sums[label], (look[at] & 3) === 0];
      own.total += to - from;
      if (isRunning) own.running += to - from;
      if (isChannel) {
        own.count += Number(copies.size < copies.add(id[at]).size);
        own.bytes += amount[at];
        row.sums.bytes += amount[at];
        row.sums.count += 1;
      } else if (works[label]) {
        // A task counts by its first bar in the range.
        const isFirst = Number(amount[at] === 0 || start[at] <= first);
        own.count += isFirst;
        row.sums.count += isFirst;
      } else if (own.category !== "external_thread") {
        own.count += 1;
        const task = id[at] - amount[at];
        if (amount[at] && !calls.has(task)) calls.set(task, []);
        calls.get(task)?.push({ start: start[at], stop: stop[at], id: id[at], sums: own });
      }
      if (isChannel || (works[label] && isRunning)) {
        row.starts.push(from);
        row.stops.push(to);
      }
    }
  }
  if (calls.size > 0) unnestAll(layers, calls, sums, range);
  for (const own of sums) if (own.count > 0) totals.labels.push(own);
  for (const { sums: own, starts, stops } of chosen) {
    own.busy = unionOf(starts, stops);
    if (!isChannel) totals.processors.push(own);
    else if (own.count > 0) totals.channels.push(own);
  }
}

/** @param {Group} group @param {number[]} rows @param {Span} range @param {Totals} totals */
async function addPeaks(group, rows, range, totals) {
  for (const row of rows) {
    const { name, strip } = group.rows[row];
    const { model, capacity } = group.strips[strip ?? 0];
    const peak = await peakIn(group.tiles, strip ?? 0, ...range);
    const limit = model === "static" && capacity ? { capacity } : {};
    if (peak.bytes > 0) totals.memories.push({ name, place: group.place + row, ...peak, ...limit });
  }
}

/**
 * @param {{group: Group, rows: number[]}[]} parts
 * @param {Span} range
 * @param {AbortSignal} signal
 * @returns {Promise<Totals>}
 */
export async function measureRange(parts, range, signal) {
  /** @type {Totals} */
  const totals = { labels: [], processors: [], channels: [], memories: [] };
  for (const { group, rows } of parts) {
    signal.throwIfAborted();
    await (group.family === "memory" ? addPeaks : addBars)(group, rows, range, totals);
  }
  return totals;
}
