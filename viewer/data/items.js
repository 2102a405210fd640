// Each item's facts, from the chunk that its id lies in.

import { isTransfer } from "./kinds.js";
import { Cache, index, loadBlob } from "./loader.js";

/** @typedef {Record<string, any>} Facts An item's values by key; a list's are more facts. */

/** @type {Cache<number, Promise<Facts[]>>} */
const chunkCache = new Cache(24);

/** @param {number} number @returns {Promise<Facts[]>} */
async function decodeChunk(number) {
  const file = `items${Math.floor(number / index.fileChunks)}`;
  const { head: texts, columns } = await loadBlob([file, number % index.fileChunks]);
  const keys = columns[index.keys.length];
  const items = [];
  while (!keys.done) {
    /** @type {Facts} */
    const item = { id: number * index.chunkItems + items.length };
    let facts = item;
    for (let key = keys.next(); key > 0; key = keys.next()) {
      const [[name, coding], column] = [index.keys[key - 1], columns[key - 1]];
      if (coding === "list") {
        facts = { value: column.step() };
        item[name] ??= [];
        item[name].push(facts);
      } else if (coding === "number") facts[name] = column.signed();
      else facts[name] = coding === "step" ? column.step() : texts[column.next()];
    }
    items.push(item);
  }
  return items;
}

/** @param {number} number @returns {Promise<Facts[]>} */
export function loadChunk(number) {
  return chunkCache.get(number, () => decodeChunk(number));
}

/** @param {number} id @returns {Promise<Facts | null>} None if it is outside the site's window. */
export async function loadItem(id) {
  if (!(Number.isInteger(id) && id >= 0 && id < index.items)) return null;
  const item = (await loadChunk(Math.floor(id / index.chunkItems)))[id % index.chunkItems];
  return item.Kind ? item : null;
}

/** @param {Facts} item @returns {string} */
export function titleOf(item) {
  if (item.Kind === "instance") return `instance of ${item.Region ?? item.Name}`;
  if (!isTransfer(item.Kind)) return item.Name;
  if (item.Kind === "partition") return `partition (${item.Name})`;
  return item.Name.toLowerCase() === item.Kind ? item.Kind : `${item.Kind} for ${item.Name}`;
}

/** @param {Facts} item @returns {number} When it ended, on host or device. */
export function endOf(item) {
  return Math.max(item.Start + item.Duration, (item.GpuStart ?? 0) + (item.GpuDuration ?? 0));
}

/** @param {Facts} item @returns {string | undefined} The line that it is charged to. */
export function lineOf(item) {
  return item.Writer ?? item.Source ?? item.ServedSource;
}

/** @type {Promise<number[][]> | undefined} */
let waiterChunks;

/**
 * What waited for an item: to become ready or, with a `wait`, to go on.
 * @param {number} id
 * @returns {Promise<{item: Facts, wait?: Facts}[]>}
 */
export async function waitersOf(id) {
  waiterChunks ??= loadBlob(["waiters", 0]).then(({ head }) => head);
  const found = [];
  for (const chunk of (await waiterChunks)[Math.floor(id / index.chunkItems)]) {
    for (const item of await loadChunk(chunk)) {
      if (item.Cause === id) found.push({ item });
      for (const wait of item.Waits ?? []) if (wait.Cause === id) found.push({ item, wait });
    }
  }
  return found;
}
