// The source panel: the program's text, with each line's cost and bytes.

import { loadItem } from "../data/items.js";
import { loadProgram } from "../data/program.js";
import { byId, element, scrollWithinPanel } from "../dom.js";
import { showLine } from "../render/highlight.js";
import { emptyHighlight, refresh, view } from "../state.js";
import { duration, percent, size, whole } from "../units.js";
import { lineLink, propertyList, swatch } from "./formatters.js";

/** @import { LineCost, ProgramFile } from "../data/program.js" */

/** @type {[string, string, (value: number) => string][]} The columns beside the text. */
const LINE_COLUMNS = [
  ["Cost", "cost_ns", duration],
  ["Written", "written_bytes", size],
  ["Copied", "copy_bytes", size],
  ["Held", "held_bytes", size],
];
/** Any more columns would leave the text no room. */
const MOST_LINE_COLUMNS = 3;

/** @type {ProgramFile | undefined} */
let shownFile;
/** @type {Map<string, HTMLElement>} The rows of that file, by source. */
const lineRows = new Map();
let shownState = { isOpen: false, source: "", item: view.item };

/** @param {ProgramFile} file @param {ProgramFile["lines"][0]} line @returns {string} */
function sourceOf(file, [number, text]) {
  return number === null ? text : `${file.name}:${number}`;
}

/** @param {LineCost} cost @returns {Node} */
function costList(cost) {
  const shown = (/** @type {string} */ key, /** @type {typeof size} */ show) =>
    cost[key] > 0 && show(cost[key]);
  const wallTime = (/** @type {LineCost} */ { cost_ns, share }) =>
    `${duration(cost_ns)} of wall time, ${percent(share)} of all lines'`;
  const callers = Object.entries(cost.callers ?? {})
    .sort((a, b) => b[1] - a[1])
    .map(([source, time]) => element("div", lineLink(source), ` for ${duration(time)}`));
  return propertyList({
    Cost: (cost.cost_ns > 0 || !cost.callees) && wallTime(cost),
    "In functions it calls": cost.callees && wallTime(cost.callees),
    "Called from": callers.length > 0 && element("div", ...callers),
    Tasks: shown("tasks", (count) => `${whole(count)}, running for ${duration(cost.task_ns)}`),
    Runtime: shown("runtime_ns", duration),
    "Own code": shown("own_ns", (time) => `${duration(time)}, while the machine was idle`),
    Stalls: shown("stalls", (count) => `${whole(count)}, then idle for ${duration(cost.stall_ns)}`),
    Copies: shown("copies", (count) => `${whole(count)}, of ${size(cost.copy_bytes)}`),
    Written: shown("written_bytes", size),
    "Held at the end": shown("held_bytes", size),
    "Warm-up": shown("warm_up_ns", duration),
  });
}

/** Highlights a line, or clears the highlight if it has it. @param {string} source */
function toggleLine(source) {
  if (source !== view.source) return showLine(source);
  Object.assign(view, emptyHighlight());
  refresh("panels");
}

/** A line's figure with the functions that it calls. @param {LineCost | null} cost @param {string} key */
function withCallees(cost, key) {
  return (cost?.[key] ?? 0) + (cost?.callees?.[key] ?? 0);
}

/** @param {ProgramFile} file @returns {HTMLElement} */
function fileTable(file) {
  const filled = LINE_COLUMNS.filter(([, key]) =>
    file.lines.some(([, , cost]) => withCallees(cost, key)),
  );
  const columns =
    filled.length > MOST_LINE_COLUMNS ? filled.filter(([title]) => title !== "Copied") : filled;
  lineRows.clear();
  const rows = file.lines.map((line, at) => {
    const [number, text, cost] = line;
    const source = sourceOf(file, line);
    const cells = columns.map(([, key, show]) =>
      element("td.number", withCallees(cost, key) ? show(withCallees(cost, key)) : ""),
    );
    const code = text ? element("code", text) : element("small", cost?.functions);
    const colour = cost ? swatch(source) : element("span.swatch");
    const margin = element("td.number", element("small", `${number ?? ""} `), colour);
    const row = element("tr", ...cells, margin, element("td", code));
    row.classList.toggle(
      "after-skipped",
      at > 0 && number !== null && number - 1 !== file.lines[at - 1][0],
    );
    row.classList.toggle("caller", Boolean(cost?.callees));
    row.dataset.source = source;
    lineRows.set(source, row);
    if (!cost) return row;
    row.tabIndex = 0;
    row.style.setProperty("--share", `${100 * withCallees(cost, "share")}%`);
    row.addEventListener("click", () => toggleLine(source));
    row.addEventListener("keydown", (event) => event.key === "Enter" && toggleLine(source));
    return row;
  });
  const titles = columns.map(([title]) => element("th.number", title));
  return element(
    "table",
    element("thead", element("tr", ...titles, element("th"), element("th"))),
    element("tbody", ...rows),
  );
}

/** @param {ProgramFile[]} files @param {ProgramFile} file */
function showFile(files, file) {
  shownFile = file;
  const choice = document.createElement("select");
  choice.append(...files.map((one) => new Option(one.name, "", false, one === file)));
  choice.ariaLabel = "File";
  choice.addEventListener("change", () => showFile(files, files[choice.selectedIndex]));
  const lacksText = file.lines.every(([number, text]) => number !== null && !text);
  const hint =
    "To see its text, make the site with the program beside the logs, or with --source-root.";
  byId("program").replaceChildren(
    element("h2", files.length > 1 ? choice : file.name),
    lacksText ? element("p.aside", hint) : "",
    element("div.table", fileTable(file)),
    element("div.cost"),
  );
}

/** Shows a newly highlighted line, or else that of the selected item. */
export async function showSource() {
  const before = shownState;
  const state = { isOpen: view.showsSource, source: view.source, item: view.item };
  if (JSON.stringify(state) === JSON.stringify(before)) return;
  shownState = state;
  if (!state.isOpen) return;
  const [files, item] = await Promise.all([loadProgram(), loadItem(view.item ?? -1)]);
  if (state !== shownState) return;
  if (files.length === 0)
    return byId("program").replaceChildren(element("h2", "These logs name no lines or tasks"));
  const itemLine = item && (item.Writer ?? item.Source ?? item.ServedSource ?? item.Name);
  const wanted =
    view.source && (view.source !== before.source || !itemLine) ? view.source : itemLine;
  const lineIn = (/** @type {ProgramFile} */ file) =>
    file.lines.find((line) => sourceOf(file, line) === wanted);
  const file = files.find(lineIn) ?? shownFile ?? files[0];
  if (file !== shownFile) showFile(files, file);
  for (const [source, row] of lineRows) {
    row.classList.toggle("current", source === view.source);
    row.classList.toggle("selected", source === itemLine);
  }
  const cost = lineIn(file)?.[2];
  const costs = cost ? [element("h3", swatch(wanted), wanted), costList(cost)] : [];
  const unknown =
    wanted && wanted === view.source ? [element("p.aside", `No cost is known of ${wanted}.`)] : [];
  byId("program")
    .querySelector(".cost")
    ?.replaceChildren(...(cost ? costs : unknown));
  scrollWithinPanel(lineRows.get(wanted) ?? byId("program").querySelector("tr[tabindex]"));
}
