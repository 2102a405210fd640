// The tree of sections, groups and rows. A section's groups are loaded when they are first needed.

import { refresh, view } from "../state.js";
import { parseNodes } from "../units.js";
import { index, loadBlob } from "./loader.js";
import { addPending } from "./pending.js";
import { parseTile } from "./tiles.js";
import { splitTrackId, trackIdOf } from "./track_ids.js";

/** @type {Map<number, Group[]>} By section. */
export const loadedGroups = new Map();
/** @type {Map<number, Promise<Group[]>>} */
const sectionLoads = new Map();

/** The data files call a counter a strip. @param {number} section @returns {Promise<Group[]>} */
async function decodeSection(section) {
  /** @type {Record<string, any>[]} */
  const unsorted = (await loadBlob(index.sections[section].address)).json;
  // Memories are tall, and would part a Legate program's copies from the lines that cause them.
  const rank = (/** @type {any} */ { family }) => Number(index.isLegate && family === "memory");
  /** @type {Record<string, any[]>[]} */
  const stored = unsorted.sort((a, b) => rank(a) - rank(b));
  /** @type {any[]} */
  const groups = stored.map(({ rows, strips, labels, tiles, ...rest }, at) => ({
    ...rest,
    section,
    firstId: trackIdOf(section, at),
    rows: rows.map(({ name, lanes, strip }) => ({ name, lanes, counter: strip })),
    counters: strips.map(({ top, topTime, ...more }) => ({ ...more, max: top, peakTime: topTime })),
    labels: labels.map(([name, note, kind, tag, caller]) => ({ name, note, kind, tag, caller })),
    rootTile: parseTile(tiles),
  }));
  loadedGroups.set(section, groups);
  refresh("layout");
  return groups;
}

/** @param {number} section @returns {Promise<Group[]>} */
export function loadSection(section) {
  let loaded = sectionLoads.get(section);
  if (!loaded) {
    loaded = decodeSection(section);
    sectionLoads.set(section, loaded);
    addPending(loaded);
  }
  return loaded;
}

/** @param {number} section @returns {boolean} Whether it is the one that adds up all nodes. */
export const isMachine = (section) => index.sections[section]?.name === "Machine";

/** @returns {number[]} The sections that pass the filter on nodes. */
export function shownSections() {
  const isShown = parseNodes(view.nodes) ?? (() => true);
  return index.sections.flatMap(({ node }, at) => (node === null || isShown(node) ? [at] : []));
}

/** @param {Group} group @param {number} row @returns {number} The lanes of the rows above it. */
export function firstLaneOf(group, row) {
  let lane = 0;
  for (const { lanes } of group.rows.slice(0, row)) for (const [count] of lanes) lane += count;
  return lane;
}

/**
 * A test for whether a lane belongs to a row, or to any from that row to `lastRow`.
 * @param {Group} group @param {number} row @returns {(lane: number) => boolean}
 */
export function laneTest(group, row, lastRow = row) {
  const [first, end] = [firstLaneOf(group, row), firstLaneOf(group, lastRow + 1)];
  return (lane) => lane >= first && lane < end;
}

/** @param {number} trackId @returns {Promise<{group?: Group, row: number}>} */
export async function rowAt(trackId) {
  const [section, group, row] = splitTrackId(trackId);
  return { group: index.sections[section] && (await loadSection(section))[group], row };
}

/**
 * Finds a row or a group by its name, whether it is shown or not, or else only its node.
 * @param {number | null} node @param {string | null} name
 * @returns {Promise<{section: number, group?: Group, row?: Row} | null>}
 */
export async function findRow(node, name) {
  const section = index.sections.findLastIndex((entry) => entry.node === node);
  for (const group of section < 0 ? [] : await loadSection(section)) {
    const row = group.rows.find((other) => other.name === name);
    if (row || (group.name === name && group.rows.length > 0)) return { section, group, row };
  }
  // A group that no node is named for is the first node's.
  const first = index.sections.find(
    (entry) => entry.node !== null && entry.kinds.includes(name ?? ""),
  );
  if (node === null && first) return findRow(first.node, name);
  return section < 0 ? null : { section };
}

/**
 * The track ids that a selection covers. One that starts on the machine's rows covers every node.
 * @param {[number, number] | null} ids @returns {[number, number]}
 */
export function coveredIds(ids) {
  return !ids || isMachine(splitTrackId(ids[0])[0]) ? [0, Infinity] : ids;
}

/**
 * The rows that a selection covers, folded or not, but without those that a filter hides.
 * @param {[number, number] | null} ids @returns {Promise<GroupRows[]>}
 */
export async function rowsBetween(ids) {
  const [first, last] = coveredIds(ids);
  const sections = shownSections().filter(
    (at) => !isMachine(at) && trackIdOf(at) <= last && trackIdOf(at + 1) > first,
  );
  return (await Promise.all(sections.map(loadSection))).flat().flatMap((group) => {
    const rows = [...group.rows.keys()].filter(
      (at) => first <= group.firstId + at && group.firstId + at <= last,
    );
    const hasItems = rows.length > 0 && group.family !== "python";
    return hasItems && !view.hidden.has(group.name) ? [{ group, rows }] : [];
  });
}

/** @param {string} name @returns {Promise<Group[]>} What the machine's group of that name sums. */
export async function groupsNamed(name) {
  const loads = index.sections.map((section, at) => {
    const isCounted = name === "channels" || !section.name.endsWith("(not loaded)");
    return isCounted && !isMachine(at) && section.kinds.includes(name) ? loadSection(at) : [];
  });
  return (await Promise.all(loads)).flat().filter((group) => group.name === name);
}
