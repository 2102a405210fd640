// Scrolls and unfolds the timeline to reach an item or a row. Sections change height as they load
// or fold, so the scroll position is kept as a section and an offset in it, and not in pixels.

import { endOf, loadItem } from "../data/items.js";
import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { findRow } from "../data/track_tree.js";
import { byId } from "../dom.js";
import { measurePlot, pinnedHeight, plot, scroller, trackIndexAt } from "../render/geometry.js";
import {
  foldKeyOf,
  groupStartsClosed,
  layOut,
  pinned,
  SECTION_HEIGHT,
  scrolling,
  sectionStartsOpen,
} from "../render/layout.js";
import { refresh, select, view } from "../state.js";
import { parseNodes } from "../units.js";
import { pushUndo, setRange } from "./zoom.js";

/** Where the scroller was last put, or last seen. */
let knownTop = 0;

/** @param {number} section @returns {number} */
const topOf = (section) => scrolling.tracks.find((track) => track.section >= section)?.top ?? 0;

/** Updates `view.scroll` if the user has scrolled. */
export function readScroll() {
  if (scroller.scrollTop === knownTop) return;
  knownTop = scroller.scrollTop;
  const section = scrolling.tracks[trackIndexAt(knownTop)]?.section ?? 0;
  view.scroll = [section, Math.round(knownTop - topOf(section))];
}

export function layOutKeepingScroll() {
  measurePlot();
  layOut();
  byId("spacer").style.height = `${Math.max(0, scrolling.height + pinnedHeight() - plot.height)}px`;
  scroller.scrollTop = topOf(view.scroll[0]) + view.scroll[1];
  knownTop = scroller.scrollTop;
}

/** Folds or unfolds a track. @param {string} foldKey */
export function toggle(foldKey, on = !view.toggled.has(foldKey)) {
  if (on) view.toggled.add(foldKey);
  else view.toggled.delete(foldKey);
  refresh("layout");
}

/**
 * Undoes each filter and fold that hides a row, or else its node.
 * @param {number | null} node @param {string | null} name @returns {Promise<Track | undefined>}
 */
async function unhide(node, name) {
  const found = await findRow(node, name);
  if (!found) return undefined;
  const { section, group, row } = found;
  if (node !== null && !parseNodes(view.nodes)?.(node)) view.nodes = "";
  if (group) {
    view.hidden.delete(group.name);
    toggle(foldKeyOf(group), groupStartsClosed(group));
  }
  toggle(index.sections[section].name, !sectionStartsOpen(section));
  return scrolling.tracks.find(
    (track) => track.section === section && track.group === group && track.row === row,
  );
}

/** Brings a row into view, or else its node. @param {number | null} node @param {string | null} name */
export async function showRow(node, name) {
  if (name && pinned.tracks.some((track) => track.row?.name === name)) return;
  const track = await unhide(node, name);
  if (!track) return;
  const top = track.top - scroller.scrollTop;
  const room = plot.height - pinnedHeight();
  // A row must be clear of the sticky header, and a header needs room for the rows below it.
  const [above, below] = track.row ? [SECTION_HEIGHT, 0] : [0, room / 3];
  if (top >= above && top + track.height + below <= room) return;
  // A notebook's frame has no room at all until it is scrolled to.
  const margin = Math.max(SECTION_HEIGHT, track.type === "group" ? room * 0.6 : room / 3);
  view.scroll = [track.section, Math.max(0, Math.round(track.top - topOf(track.section) - margin))];
  refresh("layout");
}

/** Selects an item, and zooms to it. @param {number} id */
export function showItem(id) {
  pushUndo();
  select({ item: id, clickTime: id === view.item ? view.clickTime : null });
  const zoom = async () => {
    const item = await loadItem(id);
    if (item?.Start === undefined || view.item !== id) return;
    const margin = Math.max(endOf(item) - item.Start, 100) / 2;
    setRange(item.Start - margin, endOf(item) + margin);
    refresh("draw");
    await showRow(item.Node ?? null, item.Row);
  };
  addPending(zoom());
}
