// Turns the tree of sections, groups and rows into lists of tracks from top to bottom, according
// to what is folded, filtered and pinned. All heights are in pixels.

import { index } from "../data/loader.js";
import { hasSteps } from "../data/steps.js";
import {
  formatTrackId,
  IDS_PER_GROUP,
  IDS_PER_SECTION,
  splitTrackId,
  trackIdOf,
} from "../data/track_ids.js";
import {
  firstLaneOf,
  isMachine,
  loadedGroups,
  loadSection,
  shownSections,
} from "../data/track_tree.js";
import { view } from "../state.js";
import { groupTitle, nodeNoun, rowTitle, sectionTitle } from "../words.js";
import { isNegligible, scaleText } from "./counter_scale.js";

/** @typedef {{tracks: Track[], height: number}} TrackList */

/** With more sections than this, most start closed, and a map shows the nodes. */
const MOST_OPEN_SECTIONS = 17;
export const SECTION_HEIGHT = 24;
const GROUP_HEIGHT = 26;
const STEPS_HEIGHT = 22;
const MEMORY_CURVE_HEIGHT = 40;
/** A section that has not loaded fills the screen, so that those below it do not load as well. */
const LOADING_HEIGHT = 600;
/** The note that gives a curve's scale goes above it, where it hides nothing. */
const NOTE_HEIGHT = 12;
/** The lanes of a processor keep their height until they have taken this much. */
const UNSQUEEZED_HEIGHT = 48;
/**
 * Each lane of Python's functions is one level of the stack, so more of those keep theirs. A channel
 * has many lanes for its busiest moment, and they are empty at most others.
 * @type {Record<string, number>}
 */
const UNSQUEEZED_BY_FAMILY = { python: 96, channel: 16 };
const INSTANCES_HEIGHT = 130;
/** A negligible memory gets this much for its curve, and as much for its instances. */
const NEGLIGIBLE_HEIGHT = 14;
const TALLEST_MAP = 256;

/** @type {TrackList} */
export const scrolling = { tracks: [], height: 0 };
/** @type {TrackList} */
export const pinned = { tracks: [], height: 0 };

/**
 * Where the nodes are few enough to be open, their totals start closed, so that the first node is at
 * the top. With more, the totals and the map come first.
 * @param {number} section @returns {boolean}
 */
export function sectionStartsOpen(section) {
  if (index.sections.length > MOST_OPEN_SECTIONS) return section < 2;
  return !isMachine(section) || index.sections[section].kinds.every(isPath);
}

/** @param {string} group @returns {boolean} */
const isPath = (group) => group === "critical path";

/**
 * Whether a group's processors show only how Legion works inside. For Legate that is all but the
 * tasks that compute. Those who program Legion need the runtime's work, but not the profiler's.
 * @param {Group} group @returns {boolean}
 */
export function isInternal({ family, name, labels, section }) {
  if (family !== "processor") return false;
  const hasTasks = labels.some(({ kind }) => kind === "task" || kind === "gpu_task");
  if (!index.isLegate) {
    const hasTopLevel = labels.some(({ kind }) => kind === "implicit_task");
    if (name === "external") return !hasTasks && !hasTopLevel;
    return labels.length > 0 && labels.every(({ kind }) => kind === "profiler");
  }
  if (name === "GPU host" && index.sections[section].kinds.includes("GPU device")) return true;
  // The machine's groups have only curves.
  if (labels.length === 0) return !/^(CPU|GPU|OpenMP|Python)/i.test(name);
  return !hasTasks;
}

/** @param {Group} group @returns {boolean} */
export function groupStartsClosed(group) {
  const { family, counters } = group;
  const isEmpty =
    family === "memory"
      ? isNegligible(counters[0])
      : index.lacksInternals && group.labels.length === 0;
  return view.folded || family === "path" || isEmpty || isInternal(group);
}

/** @param {Group} group @returns {string} */
export const foldKeyOf = (group) => `${index.sections[group.section].name}/${group.name}`;

/** @param {Track} track @returns {string} Its entry in `view.pins`. */
export function pinKey({ type, firstId }) {
  return type === "row" ? formatTrackId(firstId) : splitTrackId(firstId).slice(0, 2).join(".");
}

/**
 * A row with hundreds of lanes would fill the screen, so its lanes are squeezed until the user
 * opens it. A processor or channel squeezes only its later lanes, and a memory all of them alike.
 * @param {Row} row @param {number} top @param {boolean} open @param {number} instancesHeight
 * @param {number} kept How much the first lanes of any other row may take.
 * @returns {{edges: Float32Array, isTooTall: boolean}}
 */
function laneEdges(row, top, open, instancesHeight, kept) {
  const total = row.lanes.reduce((sum, [count, height]) => sum + count * height, 0);
  const [unsqueezed, squeezed] =
    row.counter === null ? [kept, Math.min(kept, UNSQUEEZED_HEIGHT) / 2] : [0, instancesHeight];
  const isTooTall = total > unsqueezed + squeezed;
  const factor = isTooTall && !open ? squeezed / (total - unsqueezed) : 1;
  const edges = new Float32Array(row.lanes.reduce((sum, [count]) => sum + count, 1)).fill(top);
  let [lane, y] = [0, 0];
  for (const [count, height] of row.lanes) {
    for (let left = count; left > 0; left--) {
      y += y < unsqueezed ? height : height * factor;
      edges[++lane] = top + y * view.heightScale;
    }
  }
  return { edges, isTooTall };
}

/**
 * @param {TrackList} list
 * @param {Pick<Track, "type" | "name" | "section" | "firstId" | "height"> & Partial<Track>} track
 */
function addTrack(list, track) {
  const noCounter = { counter: -1, counterHeight: 0, noteHeight: 0 };
  const noLanes = { firstLane: 0, laneCount: 0, edges: new Float32Array() };
  const defaults = { foldKey: "", open: false, lastId: track.firstId, ...noCounter, ...noLanes };
  list.tracks.push({ ...defaults, ...track, top: list.height });
  list.height += track.height;
}

/** @param {Group} group @param {boolean} open @returns {Partial<Track> & {height: number}} */
function headerContent({ family, rows, counters }, open) {
  const scale = Math.max(view.heightScale, 0.75);
  const height = Math.round(GROUP_HEIGHT * scale);
  if (family === "python" && open) return { height: STEPS_HEIGHT };
  if (family === "path" || family === "python")
    return { height, laneCount: open ? 0 : rows.length, edges: Float32Array.of(3, height - 3) };
  // The curve of a group with one memory would repeat that on its row.
  if (open && counters.length === 2 && counters[0].capacity === counters[1].capacity)
    return { height };
  const noteHeight = scaleText(counters[0]) ? NOTE_HEIGHT : 0;
  const curveHeight = isNegligible(counters[0]) ? Math.round(NEGLIGIBLE_HEIGHT * scale) : height;
  const counterHeight = noteHeight + curveHeight;
  return { height: counterHeight, counter: 0, counterHeight, noteHeight };
}

/** @param {TrackList} list @param {Group} group @param {boolean} open */
function addHeader(list, group, open) {
  const { section, firstId } = group;
  const name = groupTitle(group.name);
  addTrack(list, {
    type: "group",
    foldKey: group.rows.length > 0 && list !== pinned ? foldKeyOf(group) : "",
    name:
      list === pinned
        ? `${sectionTitle(index.sections[section].name)} ${name.replace(" memory", "")}`
        : name,
    lastId: firstId + IDS_PER_GROUP - 1,
    ...{ firstId, open, section, group },
    ...headerContent(group, open),
  });
}

/**
 * @param {TrackList} list @param {Group} group @param {number} position @param {number} firstLane
 * @returns {number} How many lanes it has.
 */
function addRow(list, group, position, firstLane) {
  const { section } = group;
  const row = group.rows[position];
  const open = view.toggled.has(row.name);
  const hasCounter = row.counter !== null;
  const isSmall = row.counter !== null && !open && isNegligible(group.counters[row.counter]);
  const curveHeight = (isSmall ? NEGLIGIBLE_HEIGHT : MEMORY_CURVE_HEIGHT) * view.heightScale;
  const noteHeight = hasCounter ? NOTE_HEIGHT : 0;
  const counterHeight = hasCounter ? noteHeight + Math.max(8, Math.round(curveHeight)) : 0;
  const instancesHeight = isSmall ? NEGLIGIBLE_HEIGHT : INSTANCES_HEIGHT;
  const kept = UNSQUEEZED_BY_FAMILY[group.family] ?? UNSQUEEZED_HEIGHT;
  const { edges, isTooTall } = laneEdges(row, counterHeight + 2, open, instancesHeight, kept);
  const laneCount = edges.length - 1;
  // Under its own node's header, a row need not name that node.
  const name =
    list === pinned ? row.name : row.name.replaceAll(`node ${index.sections[section].node} `, "");
  addTrack(list, {
    type: "row",
    name: name.includes("→") ? rowTitle(name).replaceAll("framebuffer", "FB") : rowTitle(name),
    foldKey: isTooTall || isSmall || open ? row.name : "",
    firstId: group.firstId + position,
    height: Math.max(19, Math.ceil(edges[laneCount]) + 2),
    counter: row.counter ?? -1,
    ...{ open, section, group, row, counterHeight, noteHeight, firstLane, laneCount, edges },
  });
  return laneCount;
}

/** @param {Group} group */
function addGroup(group) {
  const isToggled = view.toggled.has(foldKeyOf(group));
  const open = group.rows.length > 0 && isToggled === groupStartsClosed(group);
  addHeader(scrolling, group, open);
  let lane = 0;
  if (open) for (const at of group.rows.keys()) lane += addRow(scrolling, group, at, lane);
}

/** Adds a map with a thin line for each node, as the last track of the machine's section. */
function addNodeMap() {
  const foldKey = "Machine/nodes";
  const open = !view.toggled.has(foldKey);
  const nodes = index.sections.length - 1;
  const lines = Math.min(TALLEST_MAP, nodes * Math.max(1, Math.floor(TALLEST_MAP / 2 / nodes)));
  const noteHeight = open ? NOTE_HEIGHT + 3 : 0;
  const height = open ? noteHeight + lines + 1 : GROUP_HEIGHT;
  const position = { section: 0, firstId: IDS_PER_SECTION - IDS_PER_GROUP };
  addTrack(scrolling, {
    type: "nodes",
    name: `${nodeNoun()}s`,
    foldKey,
    open,
    noteHeight,
    height,
    ...position,
  });
}

function layOutPins() {
  Object.assign(pinned, { tracks: [], height: 0 });
  if (hasSteps())
    addTrack(pinned, {
      type: "steps",
      name: "Steps",
      section: 0,
      firstId: -1,
      height: STEPS_HEIGHT,
    });
  const pins = [...view.pins].map((pin) => pin.split(".").map(Number));
  pins.sort((a, b) => a[0] - b[0] || a[1] - b[1] || (a[2] ?? -1) - (b[2] ?? -1));
  for (const [section, position, row] of pins) {
    if (index.sections[section]) loadSection(section);
    const group = loadedGroups.get(section)?.[position];
    if (group && row === undefined) addHeader(pinned, group, false);
    else if (group?.rows[row]) addRow(pinned, group, row, firstLaneOf(group, row));
  }
}

/** The critical path is mostly Legion's own tasks, so Legate shows it only on request. @param {string} group */
function isShown(group) {
  const isUnasked = isPath(group) && index.isLegate && !view.showsPath;
  return !view.hidden.has(group) && !isUnasked;
}

export function layOut() {
  Object.assign(scrolling, { tracks: [], height: 0 });
  for (const section of shownSections()) {
    const { name, kinds } = index.sections[section];
    if (isMachine(section) && !kinds.some(isShown)) continue;
    const open = view.toggled.has(name) !== sectionStartsOpen(section);
    const ids = { section, firstId: trackIdOf(section), lastId: trackIdOf(section + 1) - 1 };
    const header = { name: sectionTitle(name), foldKey: name, open, height: SECTION_HEIGHT };
    addTrack(scrolling, { type: "section", ...header, ...ids });
    const groups = loadedGroups.get(section);
    if (!open) {
      // The critical path is no total, so it stays in view while those are closed.
      if (!sectionStartsOpen(section) && kinds.filter(isPath).some(isShown)) {
        loadSection(section);
        for (const group of groups ?? []) if (isPath(group.name)) addGroup(group);
      }
      continue;
    }
    if (!groups) addTrack(scrolling, { type: "loading", name: "", height: LOADING_HEIGHT, ...ids });
    for (const group of groups ?? []) if (isShown(group.name)) addGroup(group);
    if (isMachine(section) && index.sections.length > MOST_OPEN_SECTIONS) addNodeMap();
  }
  layOutPins();
}
