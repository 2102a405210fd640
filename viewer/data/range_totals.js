// Adds up the bars of some rows in a range of time. The totals must equal the tables of the same
// run trimmed to that range, so this follows the core's rules. Times are cut at the ends of the
// range, a transfer's bytes count whole, and running time leaves out waits and nested calls.

import { labelOf, RUNNING, stateOf } from "./bars.js";
import { peakIn } from "./counters.js";
import { isTransfer, isWork, statisticsCategory } from "./kinds.js";
import { exactBars } from "./tiles.js";
import { firstLaneOf } from "./track_tree.js";

/**
 * @typedef {{count: number, total: number, running: number, bytes: number}} Sums
 * @typedef {Sums & {name: string, line: string, category: string}} LabelSums
 * @typedef {{name: string, count: number, busy: number, bytes: number}} RowSums
 * @typedef {{name: string, trackId: number, bytes: number, time: number, capacity?: number}} Peak
 * @typedef {{labels: LabelSums[], processors: RowSums[], channels: RowSums[], memories: Peak[]}} Totals
 * @typedef {{start: number, stop: number, id: number, sums: Sums}} Call
 */

/**
 * How long at least one of some spans lasts. Sorting the starts and the stops apart keeps their
 * union, and then each span can overlap only the end of the one before.
 * @param {number[]} starts @param {number[]} stops @returns {number}
 */
function unionLength(starts, stops) {
  const [from, to] = [Float64Array.from(starts).sort(), Float64Array.from(stops).sort()];
  let length = 0;
  for (let at = 0; at < from.length; at++)
    length += to[at] - Math.max(from[at], to[at - 1] ?? from[at]);
  return length;
}

/**
 * A call's bar lies within that of its task, and maybe of other calls, so the same time has been
 * counted as running more than once. This goes through one task's calls in order, with a stack of
 * the open ones, and takes each call's time from the one around it. The task's waits are taken
 * from the call that they fall in.
 * @param {Call[]} calls @param {Sums | undefined} task @param {Span[]} waits @param {Span} range
 */
function subtractCalls(calls, task, waits, [first, last]) {
  calls.sort((a, b) => a.start - b.start || b.stop - a.stop || b.id - a.id);
  waits.sort((a, b) => a[0] - b[0]);
  /** @type {Call[]} */
  const open = [];
  let nextWait = 0;
  for (const call of calls) {
    while (open.length > 0 && open[open.length - 1].stop < call.stop) open.pop();
    const [start, stop] = [Math.max(first, call.start), Math.min(last, call.stop)];
    while (nextWait < waits.length && waits[nextWait][1] <= start) nextWait++;
    let waited = 0;
    for (let at = nextWait; at < waits.length && waits[at][0] < stop; at++)
      waited += Math.min(stop, waits[at][1]) - Math.max(start, waits[at][0]);
    const outer = open.at(-1)?.sums ?? task;
    if (outer) outer.running -= stop - start - waited;
    call.sums.running -= waited;
    open.push(call);
  }
}

/**
 * @param {Bars[]} layers @param {Map<number, Call[]>} callsByTask
 * @param {Sums[]} sumsByLabel @param {Span} range
 */
function subtractAllCalls(layers, callsByTask, sumsByLabel, range) {
  /** @type {Map<number, {sums: Sums, waits: Span[]}>} */
  const tasks = new Map();
  for (const { id, start, stop, style } of layers) {
    for (let at = 0; id && at < id.length; at++) {
      if (!callsByTask.has(id[at])) continue;
      const task = tasks.get(id[at]) ?? { sums: sumsByLabel[labelOf(style[at])], waits: [] };
      tasks.set(id[at], task);
      if (stateOf(style[at]) !== RUNNING) task.waits.push([start[at], stop[at]]);
    }
  }
  for (const [id, calls] of callsByTask)
    subtractCalls(calls, tasks.get(id)?.sums, tasks.get(id)?.waits ?? [], range);
}

/** Adds processors or channels. @param {GroupRows} part @param {Span} range @param {Totals} totals */
async function addBars({ group, rows }, range, totals) {
  const [first, last] = range;
  const isChannel = group.family === "channel";
  const layers = await exactBars(group.rootTile, first, last);
  const isWorkLabel = group.labels.map(({ kind }) => isWork(kind));
  const sumsByLabel = group.labels.map(({ name, note, kind }) => {
    const line = isTransfer(kind) ? name : note || name;
    const category = statisticsCategory(kind, group);
    return { name, line, category, count: 0, total: 0, running: 0, bytes: 0 };
  });
  const byRow = rows.map((row) => ({
    sums: { name: group.rows[row].name, count: 0, busy: 0, bytes: 0 },
    starts: /** @type {number[]} */ ([]),
    stops: /** @type {number[]} */ ([]),
  }));
  const rowOfLane = new Int32Array(firstLaneOf(group, group.rows.length)).fill(-1);
  for (const [at, row] of rows.entries())
    rowOfLane.fill(at, firstLaneOf(group, row), firstLaneOf(group, row + 1));
  /** @type {Map<number, Call[]>} */
  const callsByTask = new Map();
  const seenTransfers = new Set();
  for (const { id, lane, start, stop, style, amount } of layers) {
    for (let at = 0; id && amount && at < id.length; at++) {
      const [from, to] = [Math.max(first, start[at]), Math.min(last, stop[at])];
      const isInside = to > from || (start[at] >= first && start[at] < last);
      if (!isInside || rowOfLane[lane[at]] < 0) continue;
      const row = byRow[rowOfLane[lane[at]]];
      const label = labelOf(style[at]);
      const sums = sumsByLabel[label];
      const isRunning = stateOf(style[at]) === RUNNING;
      sums.total += to - from;
      if (isRunning) sums.running += to - from;
      if (isChannel) {
        // A copy can be on several channels, but its line counts it once.
        if (!seenTransfers.has(id[at])) sums.count += 1;
        seenTransfers.add(id[at]);
        sums.bytes += amount[at];
        row.sums.bytes += amount[at];
        row.sums.count += 1;
      } else if (isWorkLabel[label]) {
        // A task is counted at its first bar in the range.
        const isFirst = Number(amount[at] === 0 || start[at] <= first);
        sums.count += isFirst;
        row.sums.count += isFirst;
      } else if (sums.category !== "external_thread") {
        sums.count += 1;
        const task = id[at] - amount[at];
        if (amount[at] && !callsByTask.has(task)) callsByTask.set(task, []);
        callsByTask.get(task)?.push({ start: start[at], stop: stop[at], id: id[at], sums });
      }
      if (isChannel || (isWorkLabel[label] && isRunning)) {
        row.starts.push(from);
        row.stops.push(to);
      }
    }
  }
  if (callsByTask.size > 0) subtractAllCalls(layers, callsByTask, sumsByLabel, range);
  for (const sums of sumsByLabel) if (sums.count > 0) totals.labels.push(sums);
  for (const { sums, starts, stops } of byRow) {
    sums.busy = unionLength(starts, stops);
    if (!isChannel) totals.processors.push(sums);
    else if (sums.count > 0) totals.channels.push(sums);
  }
}

/** Adds memories. @param {GroupRows} part @param {Span} range @param {Totals} totals */
async function addPeaks({ group, rows }, range, totals) {
  for (const row of rows) {
    const { name, counter } = group.rows[row];
    const { model, capacity } = group.counters[counter ?? 0];
    const peak = await peakIn(group, counter ?? 0, ...range);
    const limit = model === "static" && capacity ? { capacity } : {};
    const trackId = group.firstId + row;
    if (peak.bytes > 0) totals.memories.push({ name, trackId, ...peak, ...limit });
  }
}

/** @param {GroupRows[]} parts @param {Span} range @param {AbortSignal} signal */
export async function totalsOf(parts, range, signal) {
  /** @type {Totals} */
  const totals = { labels: [], processors: [], channels: [], memories: [] };
  for (const part of parts) {
    signal.throwIfAborted();
    await (part.group.family === "memory" ? addPeaks : addBars)(part, range, totals);
  }
  return totals;
}
