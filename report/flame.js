// The Flame graph tab, and the table of functions under it.

import { actionButton, byId, element, inputById } from "../viewer/dom.js";
import { percent } from "../viewer/units.js";
import { callTree, matchedValue } from "./call_tree.js";
import { grouped, METRICS, operationName, partsIn, samplingNote, total } from "./costs.js";
import { codeOf, placeOf, run } from "./data.js";
import { bars, lineCode, lineName, note } from "./pieces.js";
import { update, view } from "./state.js";
import { periodsName, WITHOUT_PHASES } from "./words.js";

/** @typedef {import("./call_tree.js").Frame} Frame */

/** A narrower frame cannot be seen, and is not drawn until the user zooms in. */
const MIN_SHARE = 1 / 1000;
const LISTED = 10;

/** @returns {typeof METRICS[string]} */
function metric() {
  return Object.hasOwn(METRICS, view.metric) ? METRICS[view.metric] : METRICS.time;
}

/** @param {Frame} frame @returns {string} */
function functionOf(frame) {
  return frame.function === "<module>" ? "" : frame.function;
}

/** @param {Frame} frame @returns {boolean} */
function isFound(frame) {
  // A whole line's name finds that line alone, and not "app.py:120" for "app.py:12".
  if (placeOf(view.find)) return frame.name === view.find;
  const words = `${frame.name} ${functionOf(frame)} ${codeOf(frame.name)}`.toLowerCase();
  return frame.kind !== "all" && words.includes(view.find.toLowerCase());
}

/** @param {Frame} frame @param {string[]} path @param {number} all @returns {HTMLElement} */
function box(frame, path, all) {
  const amount = `${metric().show(frame.value)}, ${percent(frame.value / all)}`;
  const findings = run.findings.filter(({ lines }) => lines.includes(frame.name));
  const badges = findings.map(({ number, grave }) => element(grave ? "b.grave" : "b", `${number}`));
  const name = [functionOf(frame), frame.name].filter(Boolean).join(" · ");
  const made = element(
    "button.frame",
    element("span", ...badges, element("strong", name), " ", amount),
    element("code", codeOf(frame.name)),
  );
  made.dataset.kind = frame.kind;
  made.dataset.name = frame.name;
  made.title = [name, codeOf(frame.name), amount].filter(Boolean).join("\n");
  made.classList.toggle("dimmed", view.find !== "" && !isFound(frame));
  made.onclick = () => update({ focus: path });
  return made;
}

/**
 * A frame with all that is beneath it.
 * @param {Frame} frame @param {string[]} path @param {number} all @param {number} least
 * @returns {HTMLElement}
 */
function branch(frame, path, all, least) {
  const children = [...frame.children.values()].filter(({ value }) => value >= least);
  children.sort((a, b) => b.value - a.value);
  const made = children.map((child) => {
    const inner = branch(child, [...path, child.name], all, least);
    inner.style.width = `${(100 * child.value) / frame.value}%`;
    return inner;
  });
  return element("div.branch", box(frame, path, all), element("div.row", ...made));
}

/** @param {Frame} root @returns {Content[]} The graph, zoomed to the frame in focus. */
function graph(root) {
  const chain = [root];
  for (const name of view.focus) {
    const next = chain[chain.length - 1].children.get(name);
    if (!next) break;
    chain.push(next);
  }
  const [path, focused] = [view.focus.slice(0, chain.length - 1), chain[chain.length - 1]];
  const above = chain.slice(0, -1).map((frame, at) => box(frame, path.slice(0, at), root.value));
  const line = chain.findLast(({ name }) => placeOf(name));
  const isWholeTime = metric().key === "cost_ns" && !view.periods;
  return [
    element("div.above", ...above),
    branch(focused, path, root.value, focused.value * MIN_SHARE),
    line
      ? note("Open ", lineName(line.name), " in the source, or click All to zoom out.")
      : note(
          "Click a box to zoom in, and All to zoom out.",
          isWholeTime && ` All is the run ${WITHOUT_PHASES}.`,
        ),
  ];
}

/** @param {import("./costs.js").Part[]} parts @returns {HTMLElement[]} The largest of each kind. */
function rankings(parts) {
  const { key, show } = metric();
  const all = total(parts)[key];
  /** @type {[string, (part: import("./costs.js").Part) => string[]][]} */
  const kinds = [
    [
      "Functions, with those that they call",
      ({ functions, sources }) =>
        functions.flatMap((name, at) =>
          name && name !== "<module>"
            ? [`${name} (${placeOf(sources[at])?.[0] ?? sources[at]})`]
            : [],
        ),
    ],
    ["Lines", ({ source }) => (placeOf(source) ? [source] : [])],
    ["Operations", (part) => [operationName(part)]],
  ];
  return kinds.flatMap(([title, namesOf]) => {
    const groups = [...grouped(parts, namesOf, key)].filter(([, { figures }]) => figures[key] > 0);
    const rows = groups.slice(0, LISTED).map(([name, { figures }]) => ({
      label: [lineName(name), " ", lineCode(name)],
      share: figures[key] / all,
      values: [show(figures[key]), percent(figures[key] / all)],
    }));
    return rows.length > 0 ? [element("section.card", element("h3", title), bars(rows))] : [];
  });
}

export function startFlame() {
  const all = total(partsIn(null));
  for (const [name, { key, name: text }] of Object.entries(METRICS)) {
    if (name !== "time" && all[key] === 0) continue;
    const button = actionButton(text, () => update({ metric: name }));
    button.dataset.metric = name;
    byId("metrics").append(button);
  }
  byId("inverted").onclick = () => update({ inverted: !view.inverted, focus: [] });
  byId("find").oninput = () => update({ find: inputById("find").value });
}

export function showFlame() {
  for (const button of byId("metrics").querySelectorAll("button")) {
    button.ariaPressed = String(METRICS[button.dataset.metric ?? ""] === metric());
  }
  byId("inverted").ariaPressed = String(view.inverted);
  if (inputById("find").value !== view.find) inputById("find").value = view.find;
  const parts = partsIn(view.periods);
  const root = callTree(parts, metric().key, view.inverted);
  const found = view.find && root.value ? matchedValue(root, isFound) : null;
  byId("found").textContent =
    found === null ? "" : `Found: ${metric().show(found)}, ${percent(found / root.value)}`;
  const drawn = root.value ? graph(root) : [note(`There is none in ${periodsName(view.periods)}.`)];
  byId("graph").replaceChildren(element("div", ...drawn, view.periods && note(samplingNote())));
  byId("rankings").replaceChildren(...rankings(parts));
}
