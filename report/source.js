// The Source tab: the program's lines, each with its figures in the chosen periods.

import { byId, element } from "../viewer/dom.js";
import { duration, percent, size, whole } from "../viewer/units.js";
import { grouped, operationName, partsIn, samplingNote, total } from "./costs.js";
import { load, memories, placeOf, run } from "./data.js";
import { fullestBin } from "./memory.js";
import { bars, lineCode, lineName, link, note } from "./pieces.js";
import { update, view } from "./state.js";
import { coloured } from "./syntax.js";
import { periodsName, WITHOUT_PHASES } from "./words.js";

/** @typedef {import("./costs.js").Figures} Figures */
/** @typedef {{header: string, meaning: string, textOf: (source: string) => string}} Column */

/** @type {[keyof Figures, string, string, (value: number) => string][]} Key, header, meaning, format. */
const FIGURES = [
  ["operations", "launches", "The tasks, copies and fills that it launched, on one node", whole],
  ["written_bytes", "written", "The bytes that it wrote", size],
  ["copy_bytes", "copied", "The bytes that were copied or filled for it", size],
  [
    "held_bytes",
    "held at the end",
    "What it wrote last, and the program holds at the end of the run",
    size,
  ],
  ["warm_up_ns", "warm-up", "What its first calls took beyond that, on all processors", duration],
];
const LISTED = 6;

/** @returns {Column[]} What each line held at the peak, and when an allocation failed. */
function memoryColumns() {
  const [memory] = memories();
  const bin = memory && fullestBin(memory);
  const atPeak = memory?.holders.map(({ name, bytes }) => [name, bytes[bin]]) ?? [];
  const moments = [
    ["at the peak", `Its part of the peak ${memory?.name}, if it is a large holder`, atPeak],
    ["at the failure", "What it held when an allocation failed", load("program").atFailure],
  ];
  return moments.flatMap(([header, meaning, held]) => {
    const sizes = new Map(held);
    const textOf = (/** @type {string} */ source) =>
      sizes.get(source) ? size(sizes.get(source)) : "";
    return [...sizes.values()].some(Boolean) ? [{ header, meaning, textOf }] : [];
  });
}

/** The figures of all lines in the chosen periods. */
class Listing {
  parts = partsIn(view.periods);
  all = total(this.parts);
  own = grouped(this.parts, ({ source }) => [source]);
  withCallees = grouped(this.parts, ({ source, sources }) => [source, ...sources]);
  /** @type {Column[]} */
  columns = [...this.figureColumns(), ...memoryColumns()];
  /** How many columns stand before the code: the time and its share, if there is any. */
  leading = this.all.cost_ns > 0 ? 2 : 0;
  longest = Math.max(1, [...this.withCallees.values()][0]?.figures.cost_ns ?? 0);

  /** @returns {Column[]} Those in which some line has a figure. */
  figureColumns() {
    const share = (/** @type {number} */ time) => percent(time / this.all.cost_ns);
    /** @type {typeof FIGURES} */
    const times = [
      ["cost_ns", "time", "The wall time that it accounts for, without warm-up", duration],
      ["cost_ns", "share", "That over the time of all lines", share],
    ];
    const filled = [...times, ...FIGURES].filter(([key]) => this.all[key] > 0);
    return filled.map(([key, header, meaning, show]) => ({
      header,
      meaning,
      textOf: (source) => {
        const value = this.withCallees.get(source)?.figures[key];
        return value ? show(value) : "";
      },
    }));
  }

  /** @param {string} source @returns {HTMLElement} The line's time, split by what it went on. */
  bar(source) {
    const { cost_ns, own_ns, stall_ns } = this.own.get(source)?.figures ?? total([]);
    const lengths = {
      work: Math.max(0, cost_ns - own_ns - stall_ns),
      waiting: stall_ns,
      own: own_ns,
      callees: (this.withCallees.get(source)?.figures.cost_ns ?? 0) - cost_ns,
    };
    const pieces = Object.entries(lengths).filter(([, length]) => length > 0);
    const made = pieces.map(([kind, length]) => {
      const piece = element(`i.${kind}`);
      piece.style.width = `${(100 * length) / this.longest}%`;
      return piece;
    });
    return element("td.time", element("div", ...made));
  }

  /** @param {string} source @param {Content} number @param {HTMLElement} code @returns {HTMLElement[]} */
  rows(source, number, code) {
    const group = this.withCallees.get(source);
    const cells = this.columns.map(({ textOf }) => element("td.figure-cell", textOf(source)));
    cells.splice(this.leading, 0, element("td.number", number), element("td.code", code));
    const row = element("tr.line", this.bar(source), ...cells);
    row.dataset.source = source;
    row.classList.toggle("calls", group?.parts.some((part) => part.source !== source) ?? false);
    row.classList.toggle("current", source === view.line);
    const findings = run.findings.filter(({ lines }) => lines.includes(source));
    row.classList.toggle("blamed", findings.length > 0);
    row.classList.toggle(
      "grave",
      findings.some(({ grave }) => grave),
    );
    const remarks = findings.map(({ number: at, title, grave }) => {
      const badge = element(grave ? "b.grave" : "b", String(at));
      return this.beneath("tr.remark", link(element("span", badge, title), { tab: "summary" }));
    });
    if (!group) return [row, ...remarks];
    row.tabIndex = 0;
    row.onclick = () => {
      if (getSelection()?.isCollapsed !== false)
        update({ line: view.line === source ? "" : source });
    };
    row.onkeydown = ({ key }) => key === "Enter" && row.click();
    if (source !== view.line) return [row, ...remarks];
    return [row, ...remarks, this.beneath("tr.opened", this.breakdown(source, group.parts))];
  }

  /** @param {string} tag @param {Content} content @returns {HTMLElement} A row under the code. */
  beneath(tag, content) {
    const gap = Object.assign(element("td"), { colSpan: 2 + this.leading });
    const colSpan = 1 + this.columns.length - this.leading;
    return element(tag, gap, Object.assign(element("td", content), { colSpan }));
  }

  /** @param {string} source @param {import("./costs.js").Part[]} parts @returns {HTMLElement} */
  breakdown(source, parts) {
    const time = total(parts).cost_ns || 1;
    /** @type {(title: string, nameOf: (part: import("./costs.js").Part) => string | undefined) => Content[]} */
    const list = (title, nameOf) => {
      const groups = [...grouped(parts, (part) => [nameOf(part) ?? []].flat())].slice(0, LISTED);
      const rows = groups.map(([name, { figures }]) => ({
        label: [lineName(name), " ", lineCode(name)],
        share: figures.cost_ns / time,
        values: [duration(figures.cost_ns), percent(figures.cost_ns / time)],
      }));
      return rows.length > 0 ? [element("h4", title), bars(rows)] : [];
    };
    const at = (/** @type {import("./costs.js").Part} */ { sources }) => sources.indexOf(source);
    /** @type {Record<string, string>} */
    const timeline = placeOf(source) ? { source, program: "0" } : { q: `"${source}"` };
    return element(
      "div",
      ...list("Goes to", (part) => part.sources[at(part) + 1] ?? operationName(part)),
      ...list("Called from", (part) => part.sources[at(part) - 1]),
      element(
        "p.links",
        link("Show in the flame graph", { tab: "flame", find: source }),
        byId("timeline").querySelector("iframe") && link("Show on the timeline", timeline),
      ),
    );
  }

  /** @param {string} title @param {string[]} sources @param {HTMLElement[]} rows @returns {HTMLElement} */
  section(title, sources, rows) {
    const time = sources.reduce((sum, name) => sum + (this.own.get(name)?.figures.cost_ns ?? 0), 0);
    const headers = this.columns.map(({ header, meaning }) =>
      Object.assign(element("th", header), { title: meaning }),
    );
    const share = time > 0 && `${duration(time)}, ${percent(time / this.all.cost_ns)}`;
    const name = element("th.file", title, " ", element("small", share || ""));
    headers.splice(this.leading, 0, Object.assign(name, { colSpan: 2 }));
    return element("tbody", element("tr", element("th"), ...headers), ...rows);
  }

  /** @param {import("./data.js").Program["files"][number]} file @param {Map<string, string>} names @returns {HTMLElement} */
  file({ name, lines }, names) {
    const sourceOf = (/** @type {number} */ number) => names.get(`${name}:${number}`) ?? "";
    const rows = lines.flatMap(([number, text], at) => {
      const called = this.own.get(sourceOf(number))?.parts.map(operationName) ?? [];
      const code = text ? coloured(text, name) : element("small", [...new Set(called)].join(", "));
      const made = this.rows(sourceOf(number) || `${name}:${number}`, String(number), code);
      made[0].classList.toggle("after-gap", at > 0 && number > lines[at - 1][0] + 1);
      return made;
    });
    return this.section(
      name,
      lines.map(([number]) => sourceOf(number)),
      rows,
    );
  }
}

let shownLine = "";

export function showSource() {
  /** @type {import("./data.js").Program} */
  const { files, places } = load("program");
  const names = new Map(places.map(([name, file, number]) => [`${file}:${number}`, name]));
  const listing = new Listing();
  const sections = files.map((file) => listing.file(file, names));
  const tasks = [...listing.own.keys()].filter((source) => !placeOf(source));
  if (tasks.length > 0) {
    const rows = tasks.flatMap((name) => listing.rows(name, null, element("span", name)));
    sections.push(listing.section("Tasks and operations", tasks, rows));
  }
  const hadFocus = byId("listing").contains(document.activeElement);
  byId("listing").replaceChildren(element("table", ...sections));
  const { cost_ns } = listing.all;
  const left = view.periods ? "" : `, ${WITHOUT_PHASES}`;
  const said = cost_ns
    ? `These cost ${duration(cost_ns)} in ${periodsName(view.periods)}${left}. Click one for more. `
    : "";
  byId("source-total").replaceChildren(note(said, view.periods && samplingNote()));
  const current = /** @type {HTMLElement | null} */ (byId("listing").querySelector(".current"));
  if (hadFocus) current?.focus({ preventScroll: true });
  if (view.line !== shownLine) current?.scrollIntoView({ block: hadFocus ? "nearest" : "center" });
  shownLine = view.line;
}
