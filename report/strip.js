// The strip under the headline: a bar for each period, from which the user chooses some.

import { actionButton, byId, element } from "../viewer/dom.js";
import { duration, percent, size, whole } from "../viewer/units.js";
import { steadyPeriods } from "./costs.js";
import { run } from "./data.js";
import { update, view } from "./state.js";
import { periodsSummary } from "./words.js";

const SHOW = { time: duration, share: percent, bytes: size };

/** @type {[HTMLElement, import("./state.js").Periods | null][]} */
const shortcuts = [];

/** @returns {number} The level of a full bar. Far longer steps are cut off, or they would flatten the rest. */
function topLevel() {
  if (run.unit === "share") return 1;
  const judged = run.periods.filter(({ kind }) => !["warm-up", "before", "after"].includes(kind));
  const highest = Math.max(...judged.map(({ level }) => level), 0);
  return (
    (run.median ? Math.min(Math.max(highest, 1.5 * run.median), 6 * run.median) : highest) || 1
  );
}

/** @param {import("./data.js").Period} period @param {number} at @param {number} top @returns {HTMLElement} */
function bar(period, at, top) {
  const isOutside = period.kind === "before" || period.kind === "after";
  const length = element("small", duration(period.stop - period.start));
  const made = isOutside
    ? element("div.period", element("span", period.kind, " the loop"), length)
    : element("div.period", element("i"));
  made.dataset.kind = period.kind;
  made.classList.toggle("cut", period.level > top);
  made.style.setProperty("--level", String(Math.min(1, period.level / top)));
  const level = run.unit === "time" ? "" : SHOW[run.unit](period.level);
  const remarks = [periodsSummary([at, at]), level, !isOutside && period.kind];
  made.title = remarks.filter(Boolean).join(", ");
  return made;
}

/** Writes the numbers of about 10 steps, and of the slow ones, under their bars. */
function numberSteps() {
  const spacing = [1, 2, 5, 10, 20].find((each) => run.periods.length <= 14 * each) ?? 20;
  const slow = run.periods.flatMap(({ kind }, at) => (kind === "slow" ? [at] : []));
  let previous = -spacing;
  for (const [at, { step, kind }] of run.periods.entries()) {
    const isCrowded = (/** @type {number} */ other) => Math.abs(other - at) < spacing / 2;
    const isDue = kind === "slow" || ((at - 1) % spacing === 0 && !slow.some(isCrowded));
    if (step === null || !isDue || isCrowded(previous)) continue;
    byId("periods").children[at].append(element("small", whole(step)));
    previous = at;
  }
}

/** @param {number} one @param {number} other */
function choose(one, other) {
  const inRun = (/** @type {number} */ at) => Math.max(0, Math.min(at, run.periods.length - 1));
  update({ periods: [inRun(Math.min(one, other)), inRun(Math.max(one, other))] });
}

/** @param {HTMLElement} strip */
function listen(strip) {
  /** @type {(event: PointerEvent) => number} */
  const periodAt = ({ clientX }) =>
    Math.max(
      0,
      [...strip.children].findLastIndex((each) => each.getBoundingClientRect().left <= clientX),
    );
  /** @type {number | null} */
  let anchor = null;
  strip.onpointerdown = (event) => {
    if (event.button !== 0) return;
    anchor = event.shiftKey && view.periods ? view.periods[0] : periodAt(event);
    strip.setPointerCapture(event.pointerId);
  };
  strip.onpointermove = (event) => {
    if (anchor === null) return;
    mark([Math.min(anchor, periodAt(event)), Math.max(anchor, periodAt(event))]);
  };
  strip.onpointerup = (event) => {
    if (anchor !== null) choose(anchor, periodAt(event));
  };
  strip.onlostpointercapture = () => {
    anchor = null;
    showStrip();
  };
  strip.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const [first, last] = view.periods ?? [0, -1];
    if (event.key === "Escape") update({ periods: null });
    if (!move) return;
    event.preventDefault();
    const next = (move < 0 && !event.shiftKey ? first : last) + move;
    choose(event.shiftKey ? first : next, next);
  };
}

/** @param {import("./state.js").Periods | null} periods */
function mark(periods) {
  for (const [at, each] of [...byId("periods").children].entries()) {
    each.classList.toggle("chosen", periods !== null && periods[0] <= at && at <= periods[1]);
  }
  byId("periods").classList.toggle("narrowed", periods !== null);
  byId("chosen").textContent = periodsSummary(periods);
}

export function startStrip() {
  if (run.periods.length === 0) return;
  const top = topLevel();
  byId("periods").append(...run.periods.map((period, at) => bar(period, at, top)));
  numberSteps();
  listen(byId("periods"));
  /** @type {[string, import("./state.js").Periods | null][]} */
  const choices = [["Whole run", null]];
  const steady = steadyPeriods();
  if (steady) {
    const levels = run.periods.map(({ level, steps }, at) =>
      at >= steady[0] && steps === 1 ? level : 0,
    );
    const slowest = levels.indexOf(Math.max(...levels));
    const hasWarmUp = run.periods.some(({ kind }) => kind === "warm-up");
    choices.push([hasWarmUp ? "Steps after warm-up" : "All steps", steady]);
    choices.push(["Slowest step", [slowest, slowest]]);
  }
  for (const [name, periods] of choices) {
    shortcuts.push([actionButton(name, () => update({ periods })), periods]);
  }
  byId("shortcuts").append(...shortcuts.map(([button]) => button));
}

export function showStrip() {
  if (run.periods.length === 0) return;
  mark(view.periods);
  for (const [button, periods] of shortcuts) {
    button.ariaPressed = String(String(periods) === String(view.periods));
  }
}
