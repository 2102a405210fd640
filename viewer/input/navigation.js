// Goes to an item or a row, and keeps the place while the layout changes.

import { endOf, loadItem } from "../data/items.js";
import { bestBar, exactBars } from "../data/tiles.js";
import {
  blockAt,
  findRow,
  lanesOf,
  layOut,
  outline,
  pinned,
  pinnedRoom,
  SECTION_HEIGHT,
  uncover,
} from "../data/track_tree.js";
import { byId } from "../dom.js";
import { measurePlot, plot, scroller } from "../render/geometry.js";
import { choose, refresh, remember, showAround, showRange, track, view } from "../state.js";

/** @param {number} section @returns {number | undefined} */
function topOf(section) {
  return outline.blocks.find((block) => block.section >= section)?.top;
}

/** Where the scroller was last put, or seen. */
let knownTop = 0;

/** Notes where the user has scrolled to. */
export function noteScroll() {
  if (scroller.scrollTop === knownTop) return;
  knownTop = scroller.scrollTop;
  const section = outline.blocks[blockAt(knownTop)]?.section ?? 0;
  view.scroll = [section, Math.round(knownTop - (topOf(section) ?? 0))];
}

/** Lays the timeline out again, with the same thing at its top. */
export function layOutInPlace() {
  measurePlot();
  layOut();
  byId("spacer").style.height =
    `${Math.max(0, outline.height + pinnedRoom(plot.height) - plot.height)}px`;
  scroller.scrollTop = (topOf(view.scroll[0]) ?? 0) + view.scroll[1];
  knownTop = scroller.scrollTop;
}

/** Brings a row into view, or else its node. @param {number | null} node @param {string | null} name */
export async function showRow(node, name) {
  if (name && pinned.blocks.some((block) => block.row?.name === name)) return;
  const block = await uncover(node, name);
  if (!block) return;
  const [top, room] = [block.top - scroller.scrollTop, plot.height - pinnedRoom(plot.height)];
  if (
    top >= (block.row ? SECTION_HEIGHT : 0) &&
    top + block.height + (block.row ? 0 : room / 2) <= room
  )
    return;
  // A notebook's frame has no room until it is scrolled to.
  const above = Math.max(SECTION_HEIGHT, room / 3);
  view.scroll = [
    block.section,
    Math.max(0, Math.round(block.top - (topOf(block.section) ?? 0) - above)),
  ];
  refresh("layout");
}

/**
 * Where an item's bar is.
 * @param {import("../data/items.js").Facts} item
 * @param {boolean} [onDevice] Whether its kernels' bar is meant.
 * @returns {Promise<{place: number, lane: number} | null>}
 */
export async function locate(item, onDevice = false) {
  const { group, row } =
    (await findRow(item.Node ?? null, onDevice ? `${item.Row} device` : item.Row)) ?? {};
  if (!group || !row) return null;
  const [position, time] = [
    group.rows.indexOf(row),
    Math.max(group.tiles[0], onDevice ? item.GpuStart : item.Start),
  ];
  const [first, end] = lanesOf(group, position);
  const found = bestBar(await exactBars(group.tiles, time, time), ({ id, lane }, at) =>
    id?.[at] === item.id && lane[at] >= first && lane[at] < end ? 0 : Number.POSITIVE_INFINITY,
  );
  return found && { place: group.place + position, lane: found.bars.lane[found.at] };
}

/** Pans to a moment, if it is out of view. @param {number} time */
export function reveal(time) {
  const half = (view.stop - view.start) / 2;
  if (time < view.start || time > view.stop) showRange(time - half, time + half, true);
}

/** Selects an item, and zooms to it. @param {number} id */
export function showItem(id) {
  remember();
  choose({ item: id, at: id === view.item ? view.at : null });
  track(
    loadItem(id).then((item) => {
      if (item?.Start === undefined || view.item !== id) return undefined;
      showAround(item.Start, endOf(item));
      return showRow(item.Node ?? null, item.Row);
    }),
  );
}
