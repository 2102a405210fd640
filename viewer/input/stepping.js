// Moves the selection with the keys: along a row, across rows, and back along what it waited for.

import { loadItem } from "../data/items.js";
import { sortOf } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { bestBar, exactBars, nearestBar } from "../data/tiles.js";
import { blockAt, lanesOf, outline, rowAt } from "../data/track_tree.js";
import { scroller } from "../render/geometry.js";
import { choose, view } from "../state.js";
import { locate, reveal, showItem, showRow } from "./navigation.js";

/** @typedef {{id: number, place: number, start: number}} Cursor An item on one of its rows. */

/** @type {Cursor | null} */
let cursor = null;

/** @returns {Promise<Cursor | null>} */
async function currentCursor() {
  if (cursor?.id === view.item) return cursor;
  const item = await loadItem(view.item ?? -1);
  if (!item) return null;
  const isKernel =
    view.at !== null && view.at > item.Start + item.Duration && item.GpuStart !== undefined;
  const found = await locate(item, isKernel);
  return found && { id: item.id, place: found.place, start: isKernel ? item.GpuStart : item.Start };
}

/**
 * Selects the item of a row that starts nearest to `from` in one of some directions. Those that
 * start together go by their ids.
 * @param {Cursor} from
 * @param {(1 | -1)[]} directions
 * @returns {Promise<boolean>} Whether there is one.
 */
async function selectNear({ id: known, place, start: time }, directions) {
  const { group, row } = await rowAt(place);
  if (!group || group.family === "path") return false;
  const [first, end] = lanesOf(group, row);
  const pauses = group.labels.map(([, , kind]) => sortOf(kind).endsWith("tasks"));
  /** @type {Cursor[]} */
  const candidates = [];
  for (const direction of directions) {
    /** @type {Parameters<typeof nearestBar>[3]} */
    const edge = ({ id, lane, start, look, amount }, at) => {
      const isOwn = lane[at] >= first && lane[at] < end && !(pauses[look[at] >> 3] && amount?.[at]);
      return isOwn && direction * (start[at] - time || (id?.[at] ?? 0) - known) > 0
        ? start[at]
        : null;
    };
    const near = await nearestBar(group.tiles, time, direction, edge);
    if (!near) continue;
    const start = near.bars.start[near.at];
    const { bars, at } =
      bestBar(await exactBars(group.tiles, start, start), (own, other) =>
        edge(own, other) === start ? direction * (own.id?.[other] ?? 0) : Number.POSITIVE_INFINITY,
      ) ?? near;
    candidates.push({ id: bars.id?.[at] ?? -1, place, start });
  }
  const [best] = candidates.sort((a, b) => Math.abs(a.start - time) - Math.abs(b.start - time));
  if (!best) return false;
  cursor = best;
  choose({ item: best.id });
  reveal(best.start);
  await showRow(index.sections[group.section].node, group.rows[row].name);
  return true;
}

/** To the nearest item of the next row that has one; with no selection, of the first in view. @param {1 | -1} direction */
async function acrossRows(direction) {
  const from = await currentCursor();
  const top = outline.blocks[blockAt(scroller.scrollTop)]?.first ?? 0;
  const rows = outline.blocks.filter(
    ({ row, first }) => row && (from ? direction * (first - from.place) > 0 : first >= top),
  );
  const start = from?.start ?? (view.start + view.stop) / 2;
  for (const { first } of from && direction < 0 ? rows.reverse() : rows)
    if (await selectNear({ id: -1, place: first, start }, [1, -1])) return;
}

/** @param {1 | -1} direction */
async function alongRow(direction) {
  const from = await currentCursor();
  await (from ? selectNear(from, [direction]) : acrossRows(1));
}

/** To what the item waited for, or else to what made it. */
async function backToCause() {
  const item = await loadItem(view.item ?? -1);
  const cause = item?.Cause ?? item?.Creator ?? item?.Caller;
  if (cause !== undefined) showItem(cause);
}

/** @type {Promise<unknown>} Each step starts where the last one ended. */
let lastStep = Promise.resolve();

/** @param {"along" | "across" | "back"} how @param {1 | -1} [direction] @returns {Promise<unknown>} */
export function stepSelection(how, direction = 1) {
  const step = () => ({ along: alongRow, across: acrossRows, back: backToCause })[how](direction);
  lastStep = lastStep.then(step, step);
  return lastStep;
}
