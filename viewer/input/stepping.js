// Moves the selection with the keys: along a row, across rows, and back to what it waited for.

import { bestBar, labelOf, nearestBar } from "../data/bars.js";
import { isOnDevice, loadItem, locate } from "../data/items.js";
import { searchCategory } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { exactBars } from "../data/tiles.js";
import { laneTest, rowAt } from "../data/track_tree.js";
import { scroller, trackIndexAt } from "../render/geometry.js";
import { scrolling } from "../render/layout.js";
import { select, view } from "../state.js";
import { showItem, showRow } from "./navigation.js";
import { panTo } from "./zoom.js";

/** @typedef {{id: number, trackId: number, start: number}} Cursor An item on one of its rows. */

/** @type {Cursor | null} */
let cursor = null;

/** @returns {Promise<Cursor | null>} */
async function currentCursor() {
  if (cursor?.id === view.item) return cursor;
  const item = await loadItem(view.item ?? -1);
  if (!item) return null;
  const onDevice = view.clickTime !== null && isOnDevice(item, view.clickTime);
  const found = await locate(item, onDevice);
  const start = onDevice ? item.GpuStart : item.Start;
  return found && { id: item.id, trackId: found.trackId, start };
}

/**
 * Selects the item of a row that starts nearest to `from` in one of some directions. Items that
 * start together go in order of id, so that stepping visits each of them once.
 * @param {Cursor} from @param {(1 | -1)[]} directions @returns {Promise<boolean>} If there is one.
 */
async function selectNearest({ id: fromId, trackId, start: time }, directions) {
  const { group, row } = await rowAt(trackId);
  if (!group || ["path", "python"].includes(group.family)) return false;
  const isInRow = laneTest(group, row);
  const isTask = group.labels.map(({ kind }) => searchCategory(kind).endsWith("tasks"));
  /** @type {Cursor[]} */
  const candidates = [];
  for (const direction of directions) {
    /** @param {Bars} bars @param {number} at */
    const startOf = ({ id, lane, start, style, amount }, at) => {
      const isLaterBar = isTask[labelOf(style[at])] && amount?.[at];
      const isAhead = direction * (start[at] - time || (id?.[at] ?? 0) - fromId) > 0;
      return isInRow(lane[at]) && !isLaterBar && isAhead ? start[at] : null;
    };
    const nearest = await nearestBar(group.rootTile, time, direction, startOf);
    if (!nearest) continue;
    const start = nearest.bars.start[nearest.at];
    const firstById = bestBar(await exactBars(group.rootTile, start, start), (bars, at) =>
      startOf(bars, at) === start ? direction * (bars.id?.[at] ?? 0) : Infinity,
    );
    const { bars, at } = firstById ?? nearest;
    candidates.push({ id: bars.id?.[at] ?? -1, trackId, start });
  }
  const [best] = candidates.sort((a, b) => Math.abs(a.start - time) - Math.abs(b.start - time));
  if (!best) return false;
  cursor = best;
  select({ item: best.id });
  panTo(best.start);
  await showRow(index.sections[group.section].node, group.rows[row].name);
  return true;
}

/** Goes to the next row that has an item, or else to the first in view. @param {1 | -1} direction */
async function acrossRows(direction) {
  const from = await currentCursor();
  const topId = scrolling.tracks[trackIndexAt(scroller.scrollTop)]?.firstId ?? 0;
  const ids = scrolling.tracks.filter((track) => track.row).map((track) => track.firstId);
  const ahead = ids.filter((id) => (from ? direction * (id - from.trackId) > 0 : id >= topId));
  const start = from?.start ?? (view.start + view.stop) / 2;
  for (const trackId of from && direction < 0 ? ahead.reverse() : ahead)
    if (await selectNearest({ id: -1, trackId, start }, [1, -1])) return;
}

/** @param {1 | -1} direction */
async function alongRow(direction) {
  const from = await currentCursor();
  await (from ? selectNearest(from, [direction]) : acrossRows(1));
}

/** Goes to what the item waited for, or else to what made it. */
async function backToCause() {
  const item = await loadItem(view.item ?? -1);
  const cause = item?.Cause ?? item?.Creator ?? item?.Caller;
  if (cause !== undefined) showItem(cause);
}

/** Steps may have to load data, so they queue, and each starts where the last one ended. */
let lastStep = Promise.resolve();

/** @param {"along" | "across" | "back"} how @param {1 | -1} [direction] */
export function stepSelection(how, direction = 1) {
  const step = () => ({ along: alongRow, across: acrossRows, back: backToCause })[how](direction);
  lastStep = lastStep.then(step, step);
  addPending(lastStep);
}
