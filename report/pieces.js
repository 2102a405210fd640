// The pieces that several tabs are made of: links that change the view, and lists of bars.

import { element } from "../viewer/dom.js";
import { codeOf, placeOf } from "./data.js";
import { coloured } from "./syntax.js";

/**
 * A link that sets these keys of the address, and keeps the others. `main.js` follows it.
 * @param {Content} text @param {Record<string, string>} keys @returns {HTMLElement}
 */
export function link(text, keys) {
  const made = element("a", text);
  made.setAttribute("href", `#${new URLSearchParams(keys)}`);
  return made;
}

/** @param {string} source @returns {HTMLElement} A line's name as a link, or a task's as text. */
export function lineName(source) {
  return placeOf(source) ? link(source, { tab: "source", line: source }) : element("span", source);
}

/** @param {string} source @returns {HTMLElement | null} The coloured code of a line. */
export function lineCode(source) {
  return codeOf(source) ? coloured(codeOf(source), placeOf(source)?.[0] ?? "") : null;
}

/**
 * @typedef {object} Bar
 * @property {Content[]} label
 * @property {number} share Its length, of 1.
 * @property {string[]} values
 * @property {string} [colour]
 */

/** The same markup as in `templates/bars.html`. @param {Bar[]} rows @returns {HTMLElement} */
export function bars(rows) {
  const list = element("div.bars");
  for (const { label, share, values, colour } of rows) {
    const name = element("span.label", ...label);
    name.title = name.textContent ?? "";
    const figures = element("span.values", ...values.map((value) => element("span", value)));
    const row = element("div.bar", name, element("i"), figures);
    row.style.setProperty("--share", String(Math.min(1, share)));
    if (colour) row.style.setProperty("--colour", colour);
    list.append(row);
  }
  return list;
}

/** @param {...Content} text @returns {HTMLElement} A remark in small print. */
export function note(...text) {
  return element("p.note", ...text);
}
