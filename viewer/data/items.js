// The details of each item. They are stored in chunks of consecutive ids.

import { taskTitle } from "../words.js";
import { bestBar } from "./bars.js";
import { LruCache } from "./cache.js";
import { isTransfer } from "./kinds.js";
import { index, loadBlob } from "./loader.js";
import { exactBars } from "./tiles.js";
import { findRow, laneTest } from "./track_tree.js";

/** @type {LruCache<number, Promise<Item[]>>} */
const chunkCache = new LruCache(24);

/**
 * The last column lists each item's keys and then a 0, and each key has a column for its values.
 * A key of a list starts a new entry in that list, and the keys after it belong to that entry.
 * @param {number} chunk @returns {Promise<Item[]>}
 */
async function decodeChunk(chunk) {
  const file = `items${Math.floor(chunk / index.fileChunks)}`;
  const { json: texts, columns } = await loadBlob([file, chunk % index.fileChunks]);
  const keys = columns[index.keys.length];
  const items = [];
  while (!keys.done) {
    /** @type {Item} */
    const item = { id: chunk * index.chunkItems + items.length };
    let target = item;
    for (let key = keys.unsigned(); key > 0; key = keys.unsigned()) {
      const [name, encoding] = index.keys[key - 1];
      const column = columns[key - 1];
      if (encoding === "list") {
        target = { value: column.delta() };
        item[name] ??= [];
        item[name].push(target);
      } else if (encoding === "number") target[name] = column.signed();
      else target[name] = encoding === "step" ? column.delta() : texts[column.unsigned()];
    }
    items.push(item);
  }
  return items;
}

/** @param {number} chunk @returns {Promise<Item[]>} */
export function loadChunk(chunk) {
  return chunkCache.get(chunk, () => decodeChunk(chunk));
}

/** @param {number} id @returns {Promise<Item | null>} Null if it is outside the site's window. */
export async function loadItem(id) {
  if (!(Number.isInteger(id) && id >= 0 && id < index.items)) return null;
  const item = (await loadChunk(Math.floor(id / index.chunkItems)))[id % index.chunkItems];
  return item.Kind ? item : null;
}

/** @param {Item} item @returns {string} */
export function titleOf(item) {
  if (item.Kind === "instance") return `instance of ${item.Region ?? item.Name}`;
  if (!isTransfer(item.Kind)) return taskTitle(item.Name);
  if (item.Kind === "partition") return `partition (${item.Name})`;
  return item.Name.toLowerCase() === item.Kind ? item.Kind : `${item.Kind} for ${item.Name}`;
}

/** @param {Item} item @returns {number} When it ended, with its GPU kernels. */
export function endOf(item) {
  return Math.max(item.Start + item.Duration, (item.GpuStart ?? 0) + (item.GpuDuration ?? 0));
}

/** @param {Item} item @param {number} time @returns {boolean} Whether only its kernels are left. */
export function isOnDevice(item, time) {
  return item.GpuStart !== undefined && time > item.Start + item.Duration;
}

/**
 * Finds the row and lane of an item's bar, or of its kernels' bar.
 * @param {Item} item @param {boolean} onDevice
 * @returns {Promise<{trackId: number, lane: number} | null>}
 */
export async function locate(item, onDevice) {
  const name = onDevice ? `${item.Row} device` : item.Row;
  const { group, row } = (await findRow(item.Node ?? null, name)) ?? {};
  if (!group || !row) return null;
  const position = group.rows.indexOf(row);
  const time = Math.max(group.rootTile.start, onDevice ? item.GpuStart : item.Start);
  const isInRow = laneTest(group, position);
  const found = bestBar(await exactBars(group.rootTile, time, time), ({ id, lane }, at) =>
    id?.[at] === item.id && isInRow(lane[at]) ? 0 : Infinity,
  );
  return found && { trackId: group.firstId + position, lane: found.bars.lane[found.at] };
}
