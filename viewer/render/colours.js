// Colours. A name has the same one in every run.

import { sortOf } from "../data/kinds.js";
import { view } from "../state.js";
import { hits, labelTest, litText } from "./highlight.js";

/** Paul Tol's light scheme, which stays distinct under the common kinds of colour blindness. */
const PALETTE = [0x77aadd, 0xee8866, 0xeedd88, 0xffaabb, 0x99ddff, 0x44bb99, 0xbbcc33, 0xaaaa00];
export const LIGHT = {
  paper: 0xffffff,
  panel: 0xf4f6f8,
  band: 0xe3e8ee,
  rule: 0xe6eaef,
  ink: 0x1c2128,
  muted: 0x5d6672,
  accent: 0x0072b2,
};
const DARK = {
  paper: 0x14171c,
  panel: 0x1d2229,
  band: 0x2b323c,
  rule: 0x272d36,
  ink: 0xdfe4ea,
  muted: 0x98a2af,
  accent: 0x56b4e9,
};
/** @type {Record<string, number>} */
export const STRIP_COLOURS = {
  processor: 0x3d8fc4,
  static: 0x2aa889,
  dynamic: 0xc49a2e,
  unknown: 0x8a94a0,
  channel: 0xc47fae,
};
export const ALARM = 0xd55e00;
/** How strong a bar's colour is when it is running, ready and waiting. */
const STRENGTHS = [1, 0.55, 0.22, 0];

/** @returns {boolean} */
export function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** @returns {typeof LIGHT} */
export function currentTheme() {
  return isDark() ? DARK : LIGHT;
}

/** @param {number} colour @returns {string} */
export function css(colour) {
  return `#${colour.toString(16).padStart(6, "0")}`;
}

/**
 * A colour as an image stores it.
 * @param {number} colour
 * @param {number} [strength] How much of it there is, over `behind`.
 * @param {number} [behind]
 * @returns {number}
 */
export function pixel(colour, strength = 1, behind = 0) {
  const part = (/** @type {number} */ shift) =>
    Math.round(((colour >> shift) & 255) * strength + ((behind >> shift) & 255) * (1 - strength));
  return (0xff000000 | (part(0) << 16) | (part(8) << 8) | part(16)) >>> 0;
}

/** @param {string} name @returns {number} */
export function colourOf(name) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return PALETTE[((hash ^ (hash >>> 15)) >>> 0) % PALETTE.length];
}

/**
 * @typedef {object} Looks For each look in a group:
 * @property {string} key
 * @property {Uint32Array} bright Its colour when it is lit,
 * @property {Uint32Array} dim and when it is not;
 * @property {Uint8Array} lit and whether its label is lit.
 */

/** @type {WeakMap<object, Looks>} */
const knownLooks = new WeakMap();

/**
 * Beside the source pane, a task has its line's colour.
 * @param {import("../data/track_tree.js").Group} group
 * @param {typeof LIGHT} theme
 * @returns {Looks}
 */
export function looksOf(group, theme) {
  const key = [
    theme.paper,
    view.path,
    view.program,
    view.query,
    hits.sort,
    litText(),
    ...view.only,
  ].join();
  const known = knownLooks.get(group);
  if (known?.key === key) return known;
  const [count, test] = [8 * group.labels.length, labelTest(group)];
  const [bright, dim] = [new Uint32Array(count), new Uint32Array(count)];
  const looks = { key, bright, dim, lit: new Uint8Array(count) };
  for (const [at, label] of group.labels.entries()) {
    const [name, note, kind] = label;
    const colour = colourOf(view.program && sortOf(kind) === "tasks" ? note || name : name);
    const matches = test?.(label);
    for (let flags = 0; flags < 8; flags++) {
      const strength = STRENGTHS[flags & 3];
      bright[8 * at + flags] = pixel(colour, strength, theme.paper);
      dim[8 * at + flags] = pixel(theme.muted, 0.2 * strength, theme.paper);
      looks.lit[8 * at + flags] = Number(matches ?? (flags >= 4 || !view.path));
    }
  }
  knownLooks.set(group, looks);
  return looks;
}
