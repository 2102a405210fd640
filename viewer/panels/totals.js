// The panel of a selected range: its totals by task, line, processor, channel and memory.

import { measureRange } from "../data/range_totals.js";
import { rowsBetween } from "../data/track_tree.js";
import { actionButton, actionLink, element } from "../dom.js";
import { searchFor } from "../render/highlight.js";
import { choose, refresh, remember, showRange, view } from "../state.js";
import { duration, moment, percent, size, whole } from "../units.js";
import { lineLink, swatch } from "./formatters.js";
import { Table } from "./table.js";

/** @typedef {import("../data/range_totals.js").Totals} Totals @typedef {import("../data/range_totals.js").LabelSums} LabelSums */

/**
 * @param {LabelSums[]} labels
 * @param {(sums: LabelSums) => string} keyOf
 * @returns {LabelSums[]} Those with one key, added up.
 */
function merged(labels, keyOf) {
  /** @type {Map<string, LabelSums>} */
  const found = new Map();
  for (const own of labels) {
    const known = found.get(keyOf(own));
    if (!known) found.set(keyOf(own), { ...own });
    else
      for (const key of /** @type {const} */ (["count", "total", "running", "bytes"]))
        known[key] += own[key];
  }
  return [...found.values()];
}

/** @param {Totals} totals @param {string} name @param {string} wanted A category. @returns {Table<LabelSums>} */
function nameTable({ labels }, name, wanted) {
  const own = labels.filter(({ category }) => category === wanted);
  /** @param {LabelSums} row */
  const show = (row) =>
    element(
      "span.swatched",
      swatch(row.name),
      actionLink(row.name, () => searchFor(`"${row.name}"`)),
    );
  return new Table(
    name,
    [
      { title: "Name", value: (row) => row.name, show },

      { title: "Count", value: (row) => row.count, format: whole },
      { title: "Total", hint: "Inside the range", value: (row) => row.total, format: duration },
      {
        title: "Running",
        hint: "Without waits and nested calls",
        value: (row) => row.running,
        format: duration,
      },
      { title: "Mean", value: (row) => row.total / row.count, format: duration },
    ],
    merged(own, (row) => row.name),
    ["Running", -1],
  );
}

/** @param {Totals} totals @returns {Table<string>} */
function lineTable({ labels }) {
  const [tasks, kernels, copies] = ["task", "gpu", "transfer"].map((wanted) => {
    const rows = merged(
      labels.filter(({ category }) => category === wanted),
      (row) => row.line,
    );
    return new Map(rows.map((row) => [row.line, row]));
  });
  return new Table(
    "lines",
    [
      { title: "Line", hint: "Or else the task", value: (line) => line, show: lineLink },
      { title: "Tasks", value: (line) => tasks.get(line)?.count, format: whole },
      {
        title: "Running",
        hint: "Its tasks, without waits and nested calls",
        value: (line) => tasks.get(line)?.running,
        format: duration,
      },
      { title: "Kernels", value: (line) => kernels.get(line)?.total, format: duration },
      {
        title: "Copies",
        hint: "And fills",
        value: (line) => copies.get(line)?.count,
        format: whole,
      },
      { title: "Bytes", value: (line) => copies.get(line)?.bytes, format: size },
    ],
    [...new Set([...tasks.keys(), ...kernels.keys(), ...copies.keys()])],
    [tasks.size > 0 ? "Running" : kernels.size > 0 ? "Kernels" : "Bytes", -1],
  );
}

/** @param {Totals} totals @param {"processors" | "channels"} name @param {number} length @returns {Table<import("../data/range_totals.js").RowSums>} */
function rowTable(totals, name, length) {
  const isChannel = name === "channels";
  return new Table(
    name,
    [
      { title: isChannel ? "Channel" : "Processor", value: (row) => row.name },
      {
        title: isChannel ? "Transfers" : "Tasks",
        hint: isChannel ? "" : "With meta tasks",
        value: (row) => row.count,
        format: whole,
      },
      {
        title: "Bytes",
        hint: "Of each transfer that touches the range, whole",
        value: (row) => row.bytes,
        format: size,
      },
      { title: "Busy", value: (row) => row.busy, format: duration },
      { title: "Share", hint: "Of the range", value: (row) => row.busy / length, format: percent },
    ],
    totals[name],
    ["Busy", -1],
  );
}

/** @param {Totals} totals @returns {Table<import("../data/range_totals.js").Peak>} */
function memoryTable({ memories }) {
  /** @param {import("../data/range_totals.js").Peak} peak */
  const show = ({ name, time, place }) =>
    actionLink(name, () => {
      remember();
      choose({ held: time, rows: [place, place] });
    });
  return new Table(
    "memories",
    [
      { title: "Memory", value: (row) => row.name, show },
      { title: "Peak", value: (row) => row.bytes, format: size },
      {
        title: "Of capacity",
        hint: "A dynamic memory has none",
        value: (row) => row.capacity && row.bytes / row.capacity,
        format: percent,
      },
    ],
    memories,
    ["Peak", -1],
  );
}

/** @param {[number, number]} range @param {AbortSignal} signal @returns {Promise<Node[]>} */
export async function describeRange(range, signal) {
  const [[start, stop], parts] = [range, await rowsBetween(view.rows)];
  const totals = await measureRange(parts, range, signal);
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
    const shown = tables.find(({ name }) => name === view.by) ?? tables[0];
    const tabs = tables.map(({ name }) => {
      const turn = () => {
        view.by = name;
        showTab();
        refresh("draw");
      };
      return actionButton(name[0].toUpperCase() + name.slice(1), turn, name === shown.name);
    });
    body.replaceChildren(element("div.tabs", ...tabs), shown?.element ?? "Nothing happened here.");
  };
  showTab();
  const [from, to] = range.map((time) => moment(time, (stop - start) / 1000, stop));
  const count = parts.reduce((sum, { rows }) => sum + rows.length, 0);
  return [
    element("h2", `${duration(stop - start)} of ${whole(count)} ${count === 1 ? "row" : "rows"}`),
    element(
      "p.aside",
      `From ${from} to ${to}. `,
      actionLink("Zoom to it", () => showRange(start, stop)),
    ),
    body,
  ];
}
