// The colours, as numbers of the form 0xRRGGBB.

import { index } from "../data/loader.js";

/** As in `reporters/plots/colours.py`. */
const PALETTE = [0x77aadd, 0xee8866, 0xeedd88, 0xffaabb, 0x99ddff, 0x44bb99, 0xbbcc33, 0xbb99ee];
export const LIGHT = {
  background: 0xffffff,
  group: 0xf4f6f8,
  section: 0xe3e8ee,
  border: 0xe6eaef,
  text: 0x1c2128,
  muted: 0x5d6672,
  accent: 0x0072b2,
  step: 0xc9dcec,
};
const DARK = {
  background: 0x14171c,
  group: 0x1d2229,
  section: 0x2b323c,
  border: 0x272d36,
  text: 0xdfe4ea,
  muted: 0x98a2af,
  accent: 0x56b4e9,
  step: 0x2c4a63,
};
/** @type {Record<string, number>} By a memory's capacity model, or else by the group's family. */
export const COUNTER_COLOURS = {
  processor: 0x3d8fc4,
  internal: 0x93a1b1,
  static: 0x2aa889,
  dynamic: 0xc49a2e,
  unknown: 0x8a94a0,
  channel: 0xc47fae,
};
export const ALARM = 0xd55e00;
/** Functions are plain, so that a colour in the Python's rows always means a line. */
export const FUNCTION_COLOUR = 0xb9c4d0;

/** @returns {boolean} */
export function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** @returns {Theme} */
export const currentTheme = () => (isDark() ? DARK : LIGHT);

/** @param {number} colour @returns {string} */
export const css = (colour) => `#${colour.toString(16).padStart(6, "0")}`;

/** @param {number} colour @returns {number} It over `behind`, in the byte order of `ImageData`. */
export function pixel(colour, opacity = 1, behind = 0) {
  const mix = (/** @type {number} */ shift) =>
    Math.round(((colour >> shift) & 255) * opacity + ((behind >> shift) & 255) * (1 - opacity));
  return (0xff000000 | (mix(0) << 16) | (mix(8) << 8) | mix(16)) >>> 0;
}

/** Gives a muted colour to each line of the stacks that launched nothing, and so has none yet. */
export function colourRemainingLines() {
  for (const frame of index.stacks) {
    if (!frame || index.colours.has(frame[0])) continue;
    // Turns of the golden angle never repeat a hue.
    const hue = index.colours.size * Math.PI * (3 - Math.sqrt(5));
    const part = (/** @type {number} */ third) =>
      Math.round(195 + 22 * Math.cos(hue - (third * 2 * Math.PI) / 3));
    index.colours.set(frame[0], (part(0) << 16) | (part(1) << 8) | part(2));
  }
}

/**
 * A line has a colour of its own. For any other name its FNV-1a hash chooses one, as in the plots.
 * @param {string} name @returns {number}
 */
export function colourOf(name) {
  const own = index.colours.get(name);
  if (own !== undefined) return own;
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return PALETTE[((hash ^ (hash >>> 15)) >>> 0) % PALETTE.length];
}
