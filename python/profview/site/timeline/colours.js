// Colours. A name has the same one in every run.

import { view } from "./state.js";

/** Paul Tol's light scheme, which stays distinct under the common kinds of colour blindness. */
const PALETTE = [0x77aadd, 0xee8866, 0xeedd88, 0xffaabb, 0x99ddff, 0x44bb99, 0xbbcc33, 0xaaaa00];
const LIGHT = {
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
export const STRIP_COLOURS = { processor: 0x3d8fc4, memory: 0x2aa889, channel: 0xc47fae };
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
function colourOf(name) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return PALETTE[((hash ^ (hash >>> 15)) >>> 0) % PALETTE.length];
}

/** @type {WeakMap<object, {key: string, pixels: Uint32Array, strong: Uint8Array}>} */
const knownLooks = new WeakMap();

/**
 * The colour of each look in a group, and whether it wins a pixel that it shares.
 * @param {import("./outline.js").Group} group
 * @param {typeof LIGHT} theme
 * @returns {{pixels: Uint32Array, strong: Uint8Array}}
 */
export function looksOf(group, theme) {
  const query = view.query.startsWith("#") ? "" : view.query.toLowerCase().replaceAll('"', "");
  const key = `${theme.paper} ${view.path} ${query}`;
  const known = knownLooks.get(group);
  if (known?.key === key) return known;
  const count = 8 * group.labels.length;
  const looks = { key, pixels: new Uint32Array(count), strong: new Uint8Array(count) };
  for (const [label, [name, note]] of group.labels.entries()) {
    const [colour, matches] = [
      colourOf(name),
      query.split(" ").every((word) => `${name}\n${note}`.toLowerCase().includes(word)),
    ];
    for (let flags = 0; flags < 8; flags++) {
      const isLit = query ? matches : flags >= 4 || !view.path;
      const strength = STRENGTHS[flags & 3];
      looks.pixels[8 * label + flags] = isLit
        ? pixel(colour, strength, theme.paper)
        : pixel(theme.muted, 0.2 * strength, theme.paper);
      looks.strong[8 * label + flags] = Number(isLit && strength === 1);
    }
  }
  knownLooks.set(group, looks);
  return looks;
}
