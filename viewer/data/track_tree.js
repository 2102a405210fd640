// The tree of sections, groups and rows, laid out from top to bottom.

import { refresh, track, view } from "../state.js";
import { parseNodes } from "../units.js";
import { isSlight, scaleText } from "./counters.js";
import { index, loadBlob } from "./loader.js";
import {
  GROUP_PLACES,
  isMachine,
  partsOf,
  placeOf,
  placeText,
  SECTION_PLACES,
} from "./track_ids.js";

/**
 * @typedef {import("./counters.js").Strip} Strip
 * @typedef {[string, string, string, string | null]} Label A name, a note, a kind and a tag.
 * @typedef {{name: string, lanes: [number, number][], strip: number | null}} Row
 * @typedef {object} Group
 * @property {string} name
 * @property {string} family
 * @property {Row[]} rows
 * @property {Strip[]} strips
 * @property {Label[]} labels
 * @property {boolean} isApplication Whether its processors run the application's tasks.
 * @property {number} section
 * @property {number} place That of its first row.
 * @property {import("./tiles.js").Tile} tiles
 * @typedef {object} Block A band of the timeline.
 * @property {"section" | "group" | "row" | "nodes" | "loading"} type
 * @property {string} key What folds it, if anything does.
 * @property {string} name
 * @property {boolean} open
 * @property {number} section
 * @property {number} first The first and last place that it stands for.
 * @property {number} last
 * @property {number} top
 * @property {number} height
 * @property {Group} [group]
 * @property {Row} [row]
 * @property {number} strip The position of its strip in its group, or -1.
 * @property {number} stripHeight With the note above its curve.
 * @property {number} noteHeight
 * @property {number} firstLane
 * @property {number} laneCount
 * @property {Float32Array} edges Where each lane starts, and the last ends. With one lane's
 *   edges for several lanes, those share it.
 * @typedef {{blocks: Block[], top: number, height: number, scroll: number}} Pane A band of the
 *   screen. A block starts at its `top`, plus the pane's, less `scroll`.
 */

/** With more sections than this, most start closed. */
const MOST_OPEN_SECTIONS = 17;
export const SECTION_HEIGHT = 24;
const [GROUP_HEIGHT, BYTES_HEIGHT, LOADING_HEIGHT] = [26, 40, 600];
/** The words that say what a curve's scale is go above it, where they hide nothing. */
const NOTE_HEIGHT = 12;
/** A processor or channel keeps this much for its first lanes, and as much for all others. */
const UNSQUEEZED = 48;
const TALLEST_MEMORY = 130;
/** A slight memory gets this much for its strip, and as much for its instances. */
const SLIGHT_HEIGHT = 14;
const TALLEST_MAP = 256;

/** @type {Map<number, Group[]>} */
const groupsOf = new Map();
/** @type {Map<number, Promise<Group[]>>} */
const sectionLoads = new Map();

/** @typedef {{blocks: Block[], height: number}} Stack */

/** @type {Stack} What scrolls. */
export const outline = { blocks: [], height: 0 };
/** @type {Stack} What stays above it. */
export const pinned = { blocks: [], height: 0 };

/** @param {number} section @returns {Promise<Group[]>} */
export function loadSection(section) {
  let loaded = sectionLoads.get(section);
  if (!loaded) {
    loaded = loadBlob(index.sections[section].address).then(({ head }) => {
      for (const [at, group] of head.entries())
        Object.assign(group, { section, place: placeOf(section, at) });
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

/**
 * @param {Row} row
 * @param {number} top
 * @param {boolean} full
 * @param {number} tallest The most room for a memory's instances.
 * @returns {{edges: Float32Array, squeezes: boolean}}
 */
function laneEdges(row, top, full, tallest) {
  const total = row.lanes.reduce((sum, [count, height]) => sum + count * height, 0);
  const [kept, room] = row.strip === null ? [UNSQUEEZED, UNSQUEEZED / 2] : [0, tallest];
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

/**
 * @param {Stack} stack
 * @param {Pick<Block, "type" | "name" | "section" | "first" | "last" | "height"> & Partial<Block>} block
 */
function addBlock(stack, block) {
  const nothing = {
    key: "",
    open: false,
    strip: -1,
    stripHeight: 0,
    noteHeight: 0,
    firstLane: 0,
    laneCount: 0,
    edges: new Float32Array(),
  };
  stack.blocks.push({ ...nothing, ...block, top: stack.height });
  stack.height += block.height;
}

/** @param {string} name @param {number | null} node @returns {string} A row's name under its own node. */
function shortName(name, node) {
  const local = name.replaceAll(`node ${node} `, "");
  return local.includes("→") ? local.replaceAll("framebuffer", "FB") : local;
}

/** @param {Group} group @returns {string} */
function groupKey(group) {
  return `${index.sections[group.section].name}/${group.name}`;
}

/** @param {Group} group @returns {boolean} */
function startsClosed(group) {
  return (
    view.folded ||
    group.family === "path" ||
    (group.family === "memory" && isSlight(group.strips[0]))
  );
}

/** @param {Group} group @param {number} row @returns {[number, number]} Its first lane, and the one after its last. */
export function lanesOf(group, row) {
  const count = (/** @type {Row[]} */ rows) =>
    rows.reduce((sum, own) => own.lanes.reduce((more, [lanes]) => more + lanes, sum), 0);
  return [count(group.rows.slice(0, row)), count(group.rows.slice(0, row + 1))];
}

/** @param {Group} group @param {boolean} open @returns {Partial<Block> & {height: number}} */
function headerContent({ family, rows, strips }, open) {
  const scaled = (/** @type {number} */ height) => Math.round(height * Math.max(view.scale, 0.75));
  const height = scaled(GROUP_HEIGHT);
  if (family === "path")
    return { height, laneCount: open ? 0 : rows.length, edges: Float32Array.of(3, height - 3) };
  // The curve of one memory is on its row already.
  if (open && strips.length === 2 && strips[0].capacity === strips[1].capacity) return { height };
  const noteHeight = scaleText(strips[0]) ? NOTE_HEIGHT : 0;
  const stripHeight = noteHeight + (isSlight(strips[0]) ? scaled(SLIGHT_HEIGHT) : height);
  return { height: stripHeight, strip: 0, stripHeight, noteHeight };
}

/** @param {Stack} stack @param {Group} group @param {boolean} open */
function addHeader(stack, group, open) {
  const { section, place } = group;
  addBlock(stack, {
    type: "group",
    key: group.rows.length > 0 && stack === outline ? groupKey(group) : "",
    name:
      stack === outline
        ? group.name
        : `${index.sections[section].name} ${group.name.replace(" memory", "")}`,
    first: place,
    last: place + GROUP_PLACES - 1,
    open,
    section,
    group,
    ...headerContent(group, open),
  });
}

/** @param {Stack} stack @param {Group} group @param {number} at @param {number} firstLane @returns {number} Its lanes. */
function addRow(stack, group, at, firstLane) {
  const [row, { section }] = [group.rows[at], group];
  const full = view.toggled.has(row.name);
  const slight = row.strip !== null && !full && isSlight(group.strips[row.strip]);
  const noteHeight = row.strip === null ? 0 : NOTE_HEIGHT;
  const curveHeight = Math.round((slight ? SLIGHT_HEIGHT : BYTES_HEIGHT) * view.scale);
  const stripHeight = noteHeight && noteHeight + Math.max(8, curveHeight);
  const { edges, squeezes } = laneEdges(
    row,
    stripHeight + 2,
    full,
    slight ? SLIGHT_HEIGHT : TALLEST_MEMORY,
  );
  const laneCount = edges.length - 1;
  addBlock(stack, {
    type: "row",
    key: squeezes || slight || full ? row.name : "",
    open: full,
    first: group.place + at,
    last: group.place + at,
    section,
    group,
    row,
    stripHeight,
    noteHeight,
    firstLane,
    laneCount,
    edges,
    name: shortName(row.name, stack === outline ? index.sections[section].node : null),
    height: Math.max(19, Math.ceil(edges[laneCount]) + 2),
    strip: row.strip ?? -1,
  });
  return laneCount;
}

/** @param {Group} group */
function addGroup(group) {
  const open = group.rows.length > 0 && view.toggled.has(groupKey(group)) === startsClosed(group);
  addHeader(outline, group, open);
  let lane = 0;
  if (open) for (const at of group.rows.keys()) lane += addRow(outline, group, at, lane);
}

/** A line for each node, where they are too many to show side by side. */
function addNodeMap() {
  const [nodes, open] = [index.sections.length - 1, !view.toggled.has("Machine/nodes")];
  const tall = Math.min(TALLEST_MAP, nodes * Math.max(1, Math.floor(TALLEST_MAP / 2 / nodes)));
  const place = SECTION_PLACES - GROUP_PLACES;
  addBlock(outline, {
    type: "nodes",
    key: "Machine/nodes",
    name: "nodes",
    open,
    section: 0,
    first: place,
    last: place,
    noteHeight: open ? NOTE_HEIGHT + 3 : 0,
    height: open ? NOTE_HEIGHT + 3 + tall + 1 : GROUP_HEIGHT,
  });
}

/** @param {Block} block @returns {string} What pins a group or a row. */
export function pinOf({ type, first }) {
  return type === "row" ? placeText(first) : partsOf(first).slice(0, 2).join(".");
}

function layOutPins() {
  Object.assign(pinned, { blocks: [], height: 0 });
  const pins = [...view.pins].map((pin) => pin.split(".").map(Number));
  pins.sort((a, b) => a[0] - b[0] || a[1] - b[1] || (a[2] ?? -1) - (b[2] ?? -1));
  for (const [section, position, row] of pins) {
    if (index.sections[section]) loadSection(section);
    const group = groupsOf.get(section)?.[position];
    if (group && row === undefined) addHeader(pinned, group, false);
    else if (group?.rows[row]) addRow(pinned, group, row, lanesOf(group, row)[0]);
  }
}

/** @returns {number[]} The sections that the choice of nodes leaves. */
export function chosenSections() {
  const isChosen = parseNodes(view.nodes) ?? (() => true);
  return index.sections.flatMap(({ node }, at) => (node === null || isChosen(node) ? [at] : []));
}

/** Lays everything out again. */
export function layOut() {
  Object.assign(outline, { blocks: [], height: 0 });
  for (const section of chosenSections()) {
    const { name } = index.sections[section];
    const open = view.toggled.has(name) !== opensByDefault(section);
    const all = { section, first: placeOf(section), last: placeOf(section + 1) - 1 };
    addBlock(outline, { type: "section", key: name, name, open, height: SECTION_HEIGHT, ...all });
    if (!open) continue;
    const groups = groupsOf.get(section);
    if (!groups) addBlock(outline, { type: "loading", name: "", height: LOADING_HEIGHT, ...all });
    for (const group of groups ?? []) if (!view.hidden.has(group.name)) addGroup(group);
    if (isMachine(section) && index.sections.length > MOST_OPEN_SECTIONS) addNodeMap();
  }
  layOutPins();
}

/** @param {number} height The screen's. @returns {number} How much of it the pinned rows get. */
export function pinnedRoom(height) {
  return pinned.height && Math.min(pinned.height + 2, Math.floor(height * 0.6));
}

/**
 * The screen from top to bottom: the pinned rows, the header of the node that has scrolled past,
 * and the rest.
 * @param {number} scroll
 * @param {number} height
 * @returns {Pane[]}
 */
export function panesOf(scroll, height) {
  const [top, first] = [pinnedRoom(height), blockAt(scroll)];
  const header = outline.blocks.findLast((block, at) => at <= first && block.type === "section");
  const stuck = header?.open && header.top < scroll ? SECTION_HEIGHT : 0;
  const blocks = outline.blocks.slice(first, blockAt(scroll + height - top) + 1);
  return [
    { blocks: pinned.blocks, top: 0, height: top, scroll: 0 },
    { blocks: header ? [header] : [], top, height: stuck, scroll: header?.top ?? 0 },
    { blocks, top: top + stuck, height: height - top - stuck, scroll: scroll + stuck },
  ].filter((pane) => pane.height > 0);
}

/** @param {number} y @returns {number} The position of the block at `y`, or of the last. */
export function blockAt(y) {
  return lastBlock((block) => block.top <= y);
}

/** @param {(block: Block) => boolean} holds True of the blocks up to some point. @returns {number} */
function lastBlock(holds) {
  let [low, high] = [0, outline.blocks.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (holds(outline.blocks[middle])) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** @param {number} place @returns {Block | undefined} The row, or the header that it is folded into. */
export function blockOf(place) {
  const block = outline.blocks[lastBlock(({ first }) => first <= place)];
  return block?.first <= place && place <= block.last ? block : undefined;
}

/** @param {string} key @param {boolean} [on] */
export function toggle(key, on = !view.toggled.has(key)) {
  if (on) view.toggled.add(key);
  else view.toggled.delete(key);
  refresh("layout");
}

/**
 * Finds a row or a group, whether it is shown or not.
 * @param {number | null} node
 * @param {string | null} name
 * @returns {Promise<{section: number, group?: Group, row?: Row} | null>}
 */
export async function findRow(node, name) {
  const section = index.sections.findLastIndex((entry) => entry.node === node);
  if (section < 0) return null;
  for (const group of await loadSection(section)) {
    const row = group.rows.find((own) => own.name === name);
    if (row || group.name === name) return { section, group, row };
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
    toggle(groupKey(group), startsClosed(group));
  }
  toggle(index.sections[section].name, !opensByDefault(section));
  return outline.blocks.find(
    (block) => block.section === section && block.group === group && block.row === row,
  );
}

/**
 * The rows between two places, folded or not, by group. Filters apply, and the machine's rows stand
 * for those of all nodes.
 * @param {[number, number] | null} places
 * @returns {Promise<{group: Group, rows: number[]}[]>}
 */
export async function rowsBetween(places) {
  const [first, last] = !places || isMachine(partsOf(places[0])[0]) ? [0, Infinity] : places;
  const sections = chosenSections().filter(
    (at) => !isMachine(at) && placeOf(at) <= last && placeOf(at + 1) > first,
  );
  return (await Promise.all(sections.map(loadSection))).flat().flatMap((group) => {
    const rows = [...group.rows.keys()].filter(
      (at) => first <= group.place + at && group.place + at <= last,
    );
    return rows.length > 0 && !view.hidden.has(group.name) ? [{ group, rows }] : [];
  });
}

/** @param {string} kind @returns {Promise<Group[]>} What one of the machine's rows adds up. */
export async function groupsNamed(kind) {
  const sections = index.sections.flatMap(({ name, kinds }, at) =>
    kinds.includes(kind) &&
    !isMachine(at) &&
    (kind === "channels" || !name.endsWith("(not loaded)"))
      ? [at]
      : [],
  );
  return (await Promise.all(sections.map(loadSection))).flat().filter(({ name }) => name === kind);
}

/** @param {number} place @returns {Promise<{group?: Group, row: number}>} */
export async function rowAt(place) {
  const [section, group, row] = partsOf(place);
  return { group: index.sections[section] && (await loadSection(section))[group], row };
}
