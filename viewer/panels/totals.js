// The panel of a selected range: its totals by task, line, processor, channel and memory.

import { totalsOf } from "../data/range_totals.js";
import { isFunction } from "../data/stacks.js";
import { stepRemark, steps, stepsOf } from "../data/steps.js";
import { rowsBetween } from "../data/track_tree.js";
import { actionButton, actionLink, element } from "../dom.js";
import { pushUndo, showRange } from "../input/zoom.js";
import { searchFor } from "../render/highlight.js";
import { refresh, select, view } from "../state.js";
import { duration, moment, percent, size, whole } from "../units.js";
import { rowTitle, taskTitle } from "../words.js";
import { lineLink, propertyList, swatch } from "./formatters.js";
import { numberColumn, Table } from "./table.js";

/** @import { LabelSums, Peak, RowSums, Totals } from "../data/range_totals.js" */
/** @import { TableColumn } from "./table.js" */

/**
 * The sums of one category, added up by name or by line.
 * @param {Totals} totals @param {string} category @param {"name" | "line"} by
 * @returns {Map<string, LabelSums>}
 */
function sumBy({ labels }, category, by) {
  const merged = new Map();
  for (const sums of labels.filter((label) => label.category === category)) {
    const known = merged.get(sums[by]);
    if (!known) merged.set(sums[by], { ...sums });
    else
      for (const key of /** @type {const} */ (["count", "total", "running", "bytes"]))
        known[key] += sums[key];
  }
  return merged;
}

/** @param {Totals} totals @param {string} name @param {string} category */
function nameTable(totals, name, category) {
  /** @param {LabelSums} row */
  const show = (row) => {
    const link = actionLink(taskTitle(row.name), () => searchFor(`"${row.name}"`));
    return element("span.swatched", swatch(row.name), link);
  };
  /** @type {TableColumn<LabelSums>[]} */
  const columns = [
    { title: "Name", value: (row) => row.name, show },
    numberColumn("Count", whole, (row) => row.count),
    numberColumn("Total", duration, (row) => row.total, "Inside the range"),
    numberColumn("Running", duration, (row) => row.running, "Without waits and nested calls"),
    numberColumn("Mean", duration, (row) => row.total / row.count),
  ];
  return new Table(name, columns, [...sumBy(totals, category, "name").values()], ["Running", -1]);
}

/** @param {Totals} totals */
function lineTable(totals) {
  const tasks = sumBy(totals, "task", "line");
  const kernels = sumBy(totals, "gpu", "line");
  const copies = sumBy(totals, "transfer", "line");
  const runningHint = "Its tasks, without waits and nested calls";
  /** @type {TableColumn<string>[]} */
  const columns = [
    { title: "Line", hint: "Or else the task", value: (line) => line, show: lineLink },
    numberColumn("Tasks", whole, (line) => tasks.get(line)?.count),
    numberColumn("Running", duration, (line) => tasks.get(line)?.running, runningHint),
    numberColumn("Kernels", duration, (line) => kernels.get(line)?.total),
    numberColumn("Copies", whole, (line) => copies.get(line)?.count, "And fills"),
    numberColumn("Bytes", size, (line) => copies.get(line)?.bytes),
  ];
  const lines = [...new Set([...tasks.keys(), ...kernels.keys(), ...copies.keys()])];
  const sortedBy = tasks.size > 0 ? "Running" : kernels.size > 0 ? "Kernels" : "Bytes";
  return new Table("lines", columns, lines, [sortedBy, -1]);
}

/** @param {Totals} totals @param {"processors" | "channels"} name @param {number} length */
function rowTable(totals, name, length) {
  const [title, countTitle, countHint] =
    name === "channels" ? ["Channel", "Transfers", ""] : ["Processor", "Tasks", "With meta tasks"];
  const bytesHint = "Of each transfer that touches the range, whole";
  /** @type {TableColumn<RowSums>[]} */
  const columns = [
    { title, value: (row) => row.name, show: (row) => rowTitle(row.name) },
    numberColumn(countTitle, whole, (row) => row.count, countHint),
    numberColumn("Bytes", size, (row) => row.bytes, bytesHint),
    numberColumn("Busy", duration, (row) => row.busy),
    numberColumn("Share", percent, (row) => row.busy / length, "Of the range"),
  ];
  return new Table(name, columns, totals[name], ["Busy", -1]);
}

/** @param {Totals} totals */
function memoryTable({ memories }) {
  /** @param {Peak} peak */
  const show = ({ name, time, trackId }) =>
    actionLink(rowTitle(name), () => {
      pushUndo();
      select({ holdersTime: time, trackIds: [trackId, trackId] });
    });
  const hint = "A dynamic memory has none";
  /** @type {TableColumn<Peak>[]} */
  const columns = [
    { title: "Memory", value: (row) => row.name, show },
    numberColumn("Peak", size, (row) => row.bytes),
    numberColumn("Of capacity", percent, (row) => row.capacity && row.bytes / row.capacity, hint),
  ];
  return new Table("memories", columns, memories, ["Peak", -1]);
}

/** @param {Span} range @returns {Node[] | undefined} What to say first of a range that is one step. */
function stepHeading(range) {
  const [at, last] = stepsOf(range) ?? [];
  if (at === undefined || at !== last || view.trackIds) return undefined;
  const { source, name, task } = steps.slow.get(at) ?? {};
  const place = source
    ? element("span", lineLink(source), name && isFunction(name) ? ` in ${name}` : "")
    : task;
  return [
    element("h2", `Step ${steps.first + at}, ${duration(range[1] - range[0])}`),
    propertyList({ Length: stepRemark(at), "Extra time in": place ?? undefined }),
  ];
}

/** @param {Span} range @param {AbortSignal} signal @returns {Promise<Node[]>} */
export async function describeRange(range, signal) {
  const [start, stop] = range;
  const parts = await rowsBetween(view.trackIds);
  const totals = await totalsOf(parts, range, signal);
  const tables = [
    nameTable(totals, "tasks", "task"),
    nameTable(totals, "kernels", "gpu"),
    lineTable(totals),
    nameTable(totals, "ranges", "application"),
    nameTable(totals, "runtime", "runtime"),
    nameTable(totals, "mapper", "mapper"),
    rowTable(totals, "processors", stop - start),
    rowTable(totals, "channels", stop - start),
    memoryTable(totals),
  ].filter((table) => table.rows.length > 0);
  const body = element("div");
  const showTab = () => {
    const shown = tables.find(({ name }) => name === view.totalsTab) ?? tables[0];
    const tabs = tables.map(({ name }) => {
      const open = () => {
        view.totalsTab = name;
        showTab();
        refresh("draw");
      };
      return actionButton(name[0].toUpperCase() + name.slice(1), open, name === shown.name);
    });
    body.replaceChildren(element("div.tabs", ...tabs), shown?.element ?? "Nothing happened here.");
  };
  showTab();
  const [from, to] = range.map((time) => moment(time, (stop - start) / 1000, stop));
  const count = parts.reduce((sum, { rows }) => sum + rows.length, 0);
  const zoom = actionLink("Zoom to it", () => showRange(start, stop));
  return [
    ...(stepHeading(range) ?? [
      element("h2", `${duration(stop - start)} of ${whole(count)} ${count === 1 ? "row" : "rows"}`),
    ]),
    element("p.aside", `From ${from} to ${to}. `, zoom),
    body,
  ];
}
