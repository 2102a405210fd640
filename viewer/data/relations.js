// Finds what an item waited for, what waited for it, and where its data went.

import { endOf, isOnDevice, loadChunk, loadItem, locate } from "./items.js";
import { index, loadJson } from "./loader.js";

/**
 * @typedef {{trackId: number, lane: number, time: number}} Anchor A point on a bar.
 * @typedef {{from: Anchor, to: Anchor, kind: "cause" | "waiter" | "data"}} Arrow
 */

const MOST_ARROWS_OF_A_KIND = 40;

/**
 * An item stores only its own cause. So that not every chunk need be read to find its waiters, the
 * file `waiters` lists for each chunk the chunks with an item that waited for one of its own.
 * @param {number} id @returns {Promise<Waiter[]>}
 */
export async function waitersOf(id) {
  const found = [];
  for (const chunk of (await loadJson("waiters"))[Math.floor(id / index.chunkItems)]) {
    for (const item of await loadChunk(chunk)) {
      if (item.Cause === id) found.push({ item });
      for (const wait of item.Waits ?? []) if (wait.Cause === id) found.push({ item, wait });
    }
  }
  return found;
}

/** @param {number} id @param {number} time @returns {Promise<Anchor | null>} The nearest one. */
async function anchorOf(id, time) {
  const item = await loadItem(id);
  if (item?.Start === undefined) return null;
  const found = await locate(item, isOnDevice(item, time));
  return found && { ...found, time: Math.max(item.Start, Math.min(time, endOf(item))) };
}

/** @param {Arrow["kind"]} kind @param {Promise<Anchor | null>[]} ends @returns {Promise<Arrow[]>} */
async function arrowBetween(kind, ...ends) {
  const [from, to] = await Promise.all(ends);
  return from && to ? [{ from, to, kind }] : [];
}

/**
 * An arrow from the moment at which an event fired to the moment at which its waiter ran.
 * @param {Arrow["kind"]} kind @param {Waiter} waiter @returns {Promise<Arrow[]>}
 */
function waitArrow(kind, { item, wait }) {
  const { Cause, Lag, Delay = 0 } = wait ?? item;
  const resumed = wait ? wait.value + wait.Duration : item.Start;
  return arrowBetween(kind, anchorOf(Cause, resumed - Delay - Lag), anchorOf(item.id, resumed));
}

/**
 * The arrows to an item and to some of its `waits`, to its `waiters`, and through its instances.
 * @param {Item} item @param {Item[]} waits @param {Waiter[]} waiters @returns {Promise<Arrow[]>}
 */
export async function arrowsOf(item, waits, waiters) {
  const causes = [undefined, ...waits].filter((wait) => (wait ?? item).Cause !== undefined);
  /** @param {"From" | "To"} end @returns {number[]} */
  const instances = (end) => {
    const ids = new Set(item.Moves?.map((/** @type {Item} */ move) => move[end]));
    return [...ids].slice(0, MOST_ARROWS_OF_A_KIND);
  };
  /** @param {number} from @param {number} to @param {number} time */
  const dataArrow = (from, to, time) =>
    arrowBetween("data", anchorOf(from, time), anchorOf(to, time));
  const found = await Promise.all([
    ...causes.slice(0, MOST_ARROWS_OF_A_KIND).map((wait) => waitArrow("cause", { item, wait })),
    ...waiters.slice(0, MOST_ARROWS_OF_A_KIND).map((waiter) => waitArrow("waiter", waiter)),
    ...instances("From").map((id) => dataArrow(id, item.id, item.Start)),
    ...instances("To").map((id) => dataArrow(item.id, id, endOf(item))),
  ]);
  return found.flat();
}
