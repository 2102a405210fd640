// How the panels show a moment, a length of time, a source line and another item.

import { loadItem, titleOf } from "../data/items.js";
import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { actionLink, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { colourOf, css } from "../render/colours.js";
import { showLine } from "../render/highlight.js";
import { duration, moment, whole } from "../units.js";
import { rowTitle, taskTitle } from "../words.js";

/** A latency is marked as slow or as bad from this many nanoseconds on. */
const SLOW_LATENCY = 100_000;
export const BAD_LATENCY = 1_000_000;
/** @type {Record<string, string>} By the value of an item's `Because`. */
const CAUSE_PREFIXES = {
  finished: "the end of ",
  triggered: "a trigger from ",
  allocated: "space for ",
  outside: "outside work of ",
};

/** A link that gets its text once the item has loaded. @param {number | undefined} id */
export function itemLink(id) {
  if (id === undefined) return undefined;
  if (id < 0) return element("small", "an instance that is not logged");
  const link = actionLink(`#${id}`, () => showItem(id));
  // The link can be replaced only in a parent, and the item may load before it is given one.
  const holder = element("span", link);
  link.dataset.item = String(id);
  const named = loadItem(id).then((item) => {
    const where = item?.Kind === "instance" ? rowTitle(item.Row) : item?.Source;
    if (item) link.textContent = titleOf(item) + (where ? ` (${where})` : "");
    else if (index.lacksInternals) link.replaceWith(`#${id}, which this page leaves out`);
    else link.replaceWith(`#${id}, outside this site's window`);
  });
  addPending(named);
  return holder;
}

/** @param {string} text @param {number} time @returns {Node} */
function withNanoseconds(text, time) {
  return element("span", text, time >= 1000 && element("small", ` (${whole(time)} ns)`));
}

/** @param {number} time @returns {Node} */
export const exactDuration = (time) => withNanoseconds(duration(time), time);

/** @param {number} time @param {number} length How long what happens then lasts. @returns {Node} */
export function exactMoment(time, length) {
  const precision = Math.min(Math.abs(time) / 1000, Math.max(length / 100, 1000));
  return withNanoseconds(moment(time, precision), time);
}

/** @param {number} time @returns {Node} */
export function latency(time) {
  const className = time >= BAD_LATENCY ? "bad" : time >= SLOW_LATENCY ? "slow" : "";
  return element(`span.${className}`, duration(time));
}

/** @param {Item} waiting An item or one of its waits. @returns {Content} What it waited for. */
export function causeOf({ Because, Cause, Lag }) {
  if (!(Because in CAUSE_PREFIXES)) return Because && "an event that no record defines";
  const cause = itemLink(Cause) ?? "a task that is not logged";
  const lag = Lag > 0 ? [", and ", latency(Lag), " more"] : [];
  return element("span", CAUSE_PREFIXES[Because], cause, ...lag);
}

/** @param {Record<string, Content>} properties @returns {Node} */
export function propertyList(properties) {
  const given = Object.entries(properties).filter(([, value]) => value);
  const rows = given.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  return element("dl", ...rows);
}

/** @param {string} name @returns {HTMLElement} A small square of its colour. */
export function swatch(name) {
  const square = element("span.swatch");
  square.style.background = css(colourOf(name));
  return square;
}

/** A link to the source panel. A text such as "(unknown)" is no line. @param {string} source */
export function lineLink(source) {
  if (source.startsWith("(")) return element("span", source);
  const link = actionLink(taskTitle(source), () => showLine(source));
  return element("span", swatch(source), link);
}
