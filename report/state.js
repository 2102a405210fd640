// What the user is looking at, which is kept in the page's address. Users send addresses to each
// other, so the keys must not change.

import { run } from "./data.js";

const OWN_KEYS = ["tab", "steps", "span", "line", "metric", "inverted", "focus", "find"];
/** A page in a notebook has no address of its own. */
export const hasAddress = location.protocol !== "about:";

/** @typedef {[number, number]} Periods The positions of a first and a last period. */

export const view = {
  tab: "summary",
  /** The part of the run that is chosen, or null for all of it. */
  periods: /** @type {Periods | null} */ (null),
  /** The source line that is open, as "app.py:12". */
  line: "",
  metric: "time",
  inverted: false,
  /** The path to the frame that fills the flame graph. */
  focus: /** @type {string[]} */ ([]),
  find: "",
  /** The timeline's own part of the address, or "" if it is to show the chosen periods. */
  timeline: "",
};

/** `main.js` listens here for "change". */
export const changes = new EventTarget();

/** @param {(period: import("./data.js").Period) => boolean} isWanted @returns {Periods | null} */
export function periodsWhere(isWanted) {
  const first = run.periods.findIndex(isWanted);
  return first < 0 ? null : [first, run.periods.findLastIndex(isWanted)];
}

/** @param {number} first @param {number} last @returns {Periods | null} Those with these steps. */
export function periodsOfSteps(first, last) {
  return periodsWhere(({ step, steps }) => step !== null && step <= last && first < step + steps);
}

/** @param {number} from @param {number} to @returns {Periods | null} Those with that time. */
export function periodsOfSpan(from, to) {
  return periodsWhere(({ start, stop }) => start < to && from < stop);
}

/** @param {Periods | null} periods @returns {[number, number]} Their time. */
export function spanOf(periods) {
  return periods
    ? [run.periods[periods[0]].start, run.periods[periods[1]].stop]
    : [run.start, run.stop];
}

/** @param {Periods} periods @returns {[number, number] | null} Their steps, if all are steps. */
export function stepsOf(periods) {
  const [first, last] = periods.map((at) => run.periods[at]);
  return first.step === null || last.step === null
    ? null
    : [first.step, last.step + last.steps - 1];
}

/** @returns {string} The view as the part of an address after its "#". */
export function address() {
  const steps = view.periods && stepsOf(view.periods);
  const inFlame = view.tab === "flame";
  const parts = {
    tab: view.tab,
    steps: steps && [...new Set(steps)].join("-"),
    span: view.periods && !steps && spanOf(view.periods).join(),
    line: view.tab === "source" && view.line,
    metric: inFlame && view.metric !== "time" && view.metric,
    inverted: inFlame && view.inverted && "1",
    find: inFlame && view.find,
  };
  const given = new URLSearchParams();
  for (const [key, value] of Object.entries(parts)) if (value) given.append(key, value);
  for (const key of inFlame ? view.focus : []) given.append("focus", key);
  return [String(given), view.tab === "timeline" && view.timeline].filter(Boolean).join("&");
}

/** @param {string} text An address, or part of one. @returns {Partial<typeof view>} What it sets. */
export function parse(text) {
  const given = new URLSearchParams(text);
  /** @type {Partial<typeof view>} */
  const found = {};
  for (const key of /** @type {const} */ (["tab", "line", "metric", "find"])) {
    if (given.has(key)) found[key] = given.get(key) ?? "";
  }
  if (given.has("inverted")) found.inverted = given.get("inverted") === "1";
  if (given.has("focus")) found.focus = given.getAll("focus");
  const [first, last = first] = given.get("steps")?.split("-").map(Number) ?? [];
  const [from, to] = given.get("span")?.split(",").map(Number) ?? [];
  if (given.has("steps")) found.periods = periodsOfSteps(first, last);
  if (given.has("span")) found.periods = periodsOfSpan(from, to);
  for (const key of OWN_KEYS) given.delete(key);
  // All other keys are the timeline's, and open it.
  return given.size > 0 ? { tab: "timeline", ...found, timeline: String(given) } : found;
}

/** Changes the view. The browser's Back button undoes a change of tab. @param {Partial<typeof view>} wanted */
export function update(wanted) {
  const isNewTab = (wanted.tab ?? view.tab) !== view.tab;
  Object.assign(view, "periods" in wanted ? { timeline: "" } : {}, wanted);
  if (hasAddress) {
    history[isNewTab ? "pushState" : "replaceState"](null, "", `#${address()}`);
  }
  changes.dispatchEvent(new Event("change"));
}

const DEFAULT_VIEW = { ...view };

/** Takes the view from the address or, in a saved copy that has none, from the page. */
export function readAddress() {
  const saved = document.getElementById("saved-view")?.getAttribute("value");
  const text = location.hash.slice(1) || (saved ?? "");
  Object.assign(view, DEFAULT_VIEW, parse(text));
  changes.dispatchEvent(new Event("change"));
}
