// The tree of sections, groups and rows, laid out from top to bottom.

import { index, loadBlob } from "./data.js";
import { refresh, track, view } from "./state.js";
import { parseNodes } from "./units.js";

/**
 * @typedef {{unit: string, top: number, capacity: number | null}} Strip
 * @typedef {{name: string, lanes: [number, number][], strip: number | null}} Row
 * @typedef {object} Group
 * @property {string} name
 * @property {string} family
 * @property {Row[]} rows
 * @property {Strip[]} strips
 * @property {[string, string][]} labels
 * @property {import("./tiles.js").Tile} tiles
 * @typedef {object} Block A band of the timeline.
 * @property {"section" | "group" | "row" | "loading"} type
 * @property {string} key What folds it, if anything does.
 * @property {string} name
 * @property {boolean} open
 * @property {number} section
 * @property {number} top
 * @property {number} height
 * @property {Group} [group]
 * @property {Row} [row]
 * @property {number} strip The position of its strip in its group, or -1.
 * @property {number} stripHeight
 * @property {number} firstLane
 * @property {number} laneCount
 * @property {Float32Array} edges Where each lane starts, and the last ends. With one lane's
 *   edges for several lanes, those share it.
 */

/** With more sections than this, most start closed. */
const MOST_OPEN_SECTIONS = 17;
const [SECTION_HEIGHT, GROUP_HEIGHT, BYTES_HEIGHT, LOADING_HEIGHT] = [24, 26, 44, 600];
/** A processor or channel keeps this much for its first lanes, and as much for all others. */
const UNSQUEEZED = 48;
const TALLEST_MEMORY = 130;

/** @type {Map<number, Group[]>} */
const groupsOf = new Map();
/** @type {Map<number, Promise<Group[]>>} */
const sectionLoads = new Map();

/** @type {{blocks: Block[], height: number}} */
export const outline = { blocks: [], height: 0 };

/** @param {number} section @returns {Promise<Group[]>} */
export function loadSection(section) {
  let loaded = sectionLoads.get(section);
  if (!loaded) {
    loaded = loadBlob(index.sections[section].address).then(({ head }) => {
      groupsOf.set(section, head);
      refresh("layout");
      return head;
    });
    sectionLoads.set(section, loaded);
    track(loaded);
  }
  return loaded;
}

/** @param {number} section @returns {boolean} */
function opensByDefault(section) {
  return index.sections.length <= MOST_OPEN_SECTIONS || section < 2;
}

/** @param {Row} row @param {number} top @param {boolean} full @returns {{edges: Float32Array, squeezes: boolean}} */
function laneEdges(row, top, full) {
  const total = row.lanes.reduce((sum, [count, height]) => sum + count * height, 0);
  const [kept, room] = row.strip === null ? [UNSQUEEZED, UNSQUEEZED / 2] : [0, TALLEST_MEMORY];
  const squeezes = total > kept + room;
  const factor = squeezes && !full ? room / (total - kept) : 1;
  const edges = new Float32Array(row.lanes.reduce((sum, [count]) => sum + count, 1)).fill(top);
  let [lane, y] = [0, 0];
  for (const [count, height] of row.lanes) {
    for (let left = count; left > 0; left--) {
      y += y < kept ? height : height * factor;
      edges[++lane] = top + y * view.scale;
    }
  }
  return { edges, squeezes };
}

/** @param {Pick<Block, "type" | "name" | "section" | "height"> & Partial<Block>} block */
function addBlock(block) {
  const nothing = {
    key: "",
    open: false,
    strip: -1,
    stripHeight: 0,
    firstLane: 0,
    laneCount: 0,
    edges: new Float32Array(),
  };
  outline.blocks.push({ ...nothing, ...block, top: outline.height });
  outline.height += block.height;
}

/** @param {string} name @param {number | null} node @returns {string} A row's name under its own node. */
function shortName(name, node) {
  const local = name.replaceAll(`node ${node} `, "");
  return local.includes("→") ? local.replaceAll("framebuffer", "FB") : local;
}

/** @param {number} section @param {Group} group */
function addGroup(section, group) {
  const key = `${index.sections[section].name}/${group.name}`;
  const isPath = group.family === "path";
  const open = group.rows.length > 0 && view.toggled.has(key) === (view.folded || isPath);
  const height = Math.round(GROUP_HEIGHT * Math.max(view.scale, 0.75));
  const content = isPath
    ? { laneCount: open ? 0 : group.rows.length, edges: Float32Array.of(3, height - 3) }
    : { strip: 0, stripHeight: height };
  addBlock({
    type: "group",
    key: group.rows.length > 0 ? key : "",
    name: group.name,
    open,
    section,
    height,
    group,
    ...content,
  });
  let firstLane = 0;
  for (const row of open ? group.rows : []) {
    const full = view.toggled.has(row.name);
    const stripHeight = row.strip === null ? 0 : Math.round(BYTES_HEIGHT * view.scale);
    const { edges, squeezes } = laneEdges(row, stripHeight + 2, full);
    const laneCount = edges.length - 1;
    addBlock({
      type: "row",
      key: squeezes ? row.name : "",
      open: full,
      section,
      group,
      row,
      stripHeight,
      firstLane,
      laneCount,
      edges,
      name: shortName(row.name, index.sections[section].node),
      height: Math.max(19, Math.ceil(edges[laneCount]) + 2),
      strip: row.strip ?? -1,
    });
    firstLane += laneCount;
  }
}

/** Lays everything out again. */
export function layOut() {
  const isChosen = parseNodes(view.nodes) ?? (() => true);
  Object.assign(outline, { blocks: [], height: 0 });
  for (const [section, { name, node }] of index.sections.entries()) {
    if (node !== null && !isChosen(node)) continue;
    const open = view.toggled.has(name) !== opensByDefault(section);
    addBlock({ type: "section", key: name, name, open, section, height: SECTION_HEIGHT });
    if (!open) continue;
    const groups = groupsOf.get(section);
    if (!groups) addBlock({ type: "loading", name: "", section, height: LOADING_HEIGHT });
    for (const group of groups ?? []) if (!view.hidden.has(group.name)) addGroup(section, group);
  }
}

/** @param {number} y @returns {number} The position of the block at `y`, or of the last. */
export function blockAt(y) {
  let [low, high] = [0, outline.blocks.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (outline.blocks[middle].top <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** @param {string} key @param {boolean} [on] */
export function toggle(key, on = !view.toggled.has(key)) {
  if (on) view.toggled.add(key);
  else view.toggled.delete(key);
  refresh("layout");
}

/**
 * Finds a row, whether it is shown or not.
 * @param {number | null} node
 * @param {string | null} name
 * @returns {Promise<{section: number, group?: Group, row?: Row} | null>}
 */
export async function findRow(node, name) {
  const section = index.sections.findLastIndex((entry) => entry.node === node);
  if (section < 0) return null;
  for (const group of await loadSection(section)) {
    const row = group.rows.find((own) => own.name === name);
    if (row) return { section, group, row };
  }
  return { section };
}

/**
 * Undoes whatever hides a row, or else its node.
 * @param {number | null} node
 * @param {string | null} name
 * @returns {Promise<Block | undefined>}
 */
export async function uncover(node, name) {
  const found = await findRow(node, name);
  if (!found) return undefined;
  const { section, group, row } = found;
  if (node !== null && !parseNodes(view.nodes)?.(node)) view.nodes = "";
  if (group) {
    view.hidden.delete(group.name);
    toggle(`${index.sections[section].name}/${group.name}`, view.folded);
  }
  toggle(index.sections[section].name, !opensByDefault(section));
  return outline.blocks.find((block) => block.section === section && block.row === row);
}
