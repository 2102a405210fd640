// A row's place: one number that orders all rows, whether they are shown, folded or not yet loaded.

import { index } from "./loader.js";

/** How many places a section and a group span. */
export const [SECTION_PLACES, GROUP_PLACES] = [1e9, 1e6];

/** @param {number} section @param {number} [group] @param {number} [row] @returns {number} */
export function placeOf(section, group = 0, row = 0) {
  return section * SECTION_PLACES + group * GROUP_PLACES + row;
}

/** @param {number} place @returns {[number, number, number]} Its section, group and row. */
export function partsOf(place) {
  return [
    Math.floor(place / SECTION_PLACES),
    Math.floor((place % SECTION_PLACES) / GROUP_PLACES),
    place % GROUP_PLACES,
  ];
}

/** @param {number} place @returns {string} */
export function placeText(place) {
  return partsOf(place).join(".");
}

/** @param {string} text @returns {number} Not a number, if it is no place. */
export function parsePlace(text) {
  const [section, group, row] = text.split(".").map(Number);
  return /^\d+\.\d+\.\d+$/.test(text) ? placeOf(section, group, row) : Number.NaN;
}

/** @param {number} section @returns {boolean} Whether it adds up the others. */
export function isMachine(section) {
  return index.sections[section]?.name === "Machine";
}
