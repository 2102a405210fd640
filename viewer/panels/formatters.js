// How the panels show a moment, a length of time, a line and another item.

import { loadItem, titleOf } from "../data/items.js";
import { actionLink, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { colourOf, css } from "../render/colours.js";
import { showLine } from "../render/highlight.js";
import { track } from "../state.js";
import { duration, moment, whole } from "../units.js";

/**
 * @typedef {import("../data/items.js").Facts} Facts
 * @typedef {Node | string | undefined | false} Shown A value, or nothing to show.
 */

/** Latencies are marked as slow from the first, and as bad from the second. */
const SLOW = 100_000;
export const BAD = 1_000_000;
/** @type {Record<string, string>} */
const BECAUSE = {
  finished: "the end of ",
  triggered: "a trigger from ",
  allocated: "space for ",
  outside: "outside work of ",
};

/** @param {number | undefined} id @returns {Node | undefined} A link that names an item once that has loaded. */
export function itemLink(id) {
  if (id === undefined) return undefined;
  if (id < 0) return element("small", "an instance that is not logged");
  const link = actionLink(`#${id}`, () => showItem(id));
  link.dataset.item = String(id);
  track(
    loadItem(id).then((item) => {
      const place = item?.Kind === "instance" ? item.Row : item?.Source;
      if (item) link.textContent = titleOf(item) + (place ? ` (${place})` : "");
      else link.replaceWith(`#${id}, outside this site's window`);
    }),
  );
  return link;
}

/** @param {number} time @returns {string} */
function exactly(time) {
  return `${whole(time)} ns`;
}

/** @param {number} time @returns {Node} */
export function lasting(time) {
  return element(
    "span",
    duration(time),
    time >= 1000 ? element("small", ` (${exactly(time)})`) : "",
  );
}

/** @param {number} time @returns {Node} */
export function latency(time) {
  return element(`span.${time >= BAD ? "bad" : time >= SLOW ? "slow" : ""}`, duration(time));
}

/** @param {Facts} facts An item or a wait. @returns {Shown} What it waited for. */
export function causeOf({ Because, Cause, Lag }) {
  if (!(Because in BECAUSE)) return Because && "an event that no record defines";
  return element(
    "span",
    BECAUSE[Because],
    itemLink(Cause) ?? "a task that is not logged",
    ...(Lag > 0 ? [", and ", latency(Lag), " more"] : []),
  );
}

/** @param {Record<string, Shown>} rows @returns {Node} */
export function factList(rows) {
  return element(
    "dl",
    ...Object.entries(rows).flatMap(([name, value]) =>
      value ? [element("dt", name), element("dd", value)] : [],
    ),
  );
}

/** @param {number} time @param {number} length Of what happens then. @returns {Node} */
export function instant(time, length) {
  const precision = Math.min(Math.abs(time) / 1000, Math.max(length / 100, 1000));
  return element(
    "span",
    moment(time, precision),
    time >= 1000 ? element("small", ` (${exactly(time)})`) : "",
  );
}

/** @param {string} name @returns {HTMLElement} A patch of its colour. */
export function swatch(name) {
  const patch = element("span.swatch");
  patch.style.background = css(colourOf(name));
  return patch;
}

/** @param {string} source @returns {Node} A link to it in the source pane. What is in brackets is no line. */
export function lineLink(source) {
  if (source.startsWith("(")) return element("span", source);
  return element(
    "span",
    swatch(source),
    actionLink(source, () => showLine(source)),
  );
}
