// Arrows from what the selected item waited for, to what waited for it, and through a copy.

import { endOf, loadItem } from "../data/items.js";
import { blockOf, pinned } from "../data/track_tree.js";
import { locate } from "../input/navigation.js";
import { ALARM } from "./colours.js";
import { NAMES_WIDTH, plot, RULER_HEIGHT, xOf, yOf } from "./geometry.js";

/**
 * @typedef {import("../data/items.js").Facts} Facts
 * @typedef {{place: number, lane: number, time: number}} Anchor
 * @typedef {{from: Anchor, to: Anchor, kind: "cause" | "waiter" | "data"}} Arrow
 */

/** Of each kind. */
const MOST_ARROWS = 40;

/** @type {Arrow[]} */
export const arrows = [];

/** @param {Facts | null} item @param {number} time @returns {Promise<Anchor | null>} The nearest point of its bar. */
async function anchorOf(item, time) {
  if (item?.Start === undefined) return null;
  const onDevice = item.GpuStart !== undefined && time > item.Start + item.Duration;
  const found = await locate(item, onDevice);
  return found && { ...found, time: Math.max(item.Start, Math.min(time, endOf(item))) };
}

/**
 * @param {Arrow["kind"]} kind
 * @param {Promise<Anchor | null>[]} ends
 * @returns {Promise<Arrow[]>}
 */
async function joined(kind, ...ends) {
  const [from, to] = await Promise.all(ends);
  return from && to ? [{ from, to, kind }] : [];
}

/**
 * From the moment at which an event fired to that at which its waiter ran.
 * @param {Arrow["kind"]} kind
 * @param {{item: Facts, wait?: Facts}} waiter
 * @returns {Promise<Arrow[]>}
 */
async function dependency(kind, { item, wait }) {
  const { Cause, Lag, Delay = 0 } = wait ?? item;
  const resumed = wait ? wait.value + wait.Duration : item.Start;
  return joined(
    kind,
    anchorOf(await loadItem(Cause), resumed - Delay - Lag),
    anchorOf(item, resumed),
  );
}

/**
 * @param {Facts} item
 * @param {Facts[]} waits Those of its own that get an arrow.
 * @param {{item: Facts, wait?: Facts}[]} waiters
 * @returns {Promise<Arrow[]>}
 */
export async function arrowsOf(item, waits, waiters) {
  const own = [{ item, wait: undefined }, ...waits.map((wait) => ({ item, wait }))];
  const causes = own.filter(({ wait }) => (wait ?? item).Cause !== undefined);
  const instances = (/** @type {string} */ end) =>
    [...new Set((item.Moves ?? []).map((/** @type {Facts} */ move) => move[end]))].slice(
      0,
      MOST_ARROWS,
    );
  const at = async (/** @type {number} */ id, /** @type {number} */ time) =>
    anchorOf(await loadItem(id), time);
  const [start, stop] = [item.Start, endOf(item)];
  const found = await Promise.all([
    ...causes.slice(0, MOST_ARROWS).map((waiter) => dependency("cause", waiter)),
    ...waiters.slice(0, MOST_ARROWS).map((waiter) => dependency("waiter", waiter)),
    ...instances("From").map((id) => joined("data", at(id, start), anchorOf(item, start))),
    ...instances("To").map((id) => joined("data", anchorOf(item, stop), at(id, stop))),
  ]);
  return found.flat();
}

/** @param {Anchor} anchor @param {import("../data/track_tree.js").Pane[]} panes @returns {[number, number] | null} */
function pointOf({ place, lane, time }, panes) {
  const pin = pinned.blocks.find((block) => block.row && block.first === place);
  const block = pin ?? blockOf(place);
  if (!block) return null;
  const own = lane - block.firstLane;
  const down = block.row ? (block.edges[own] + block.edges[own + 1]) / 2 : block.height / 2;
  const pane = panes[pin ? 0 : panes.length - 1];
  const y = yOf(block, pane) + down;
  // A row that has scrolled away ends its arrow at the edge.
  const [top, bottom] = [RULER_HEIGHT + pane.top, RULER_HEIGHT + pane.top + pane.height];
  return [xOf(time, 1), Math.max(top - 1, Math.min(bottom + 1, y))];
}

/** @param {import("./renderers.js").Pen} pen @param {import("../data/track_tree.js").Pane[]} panes @param {import("./raster.js").Theme} theme */
export function drawArrows(pen, panes, theme) {
  pen.inside([NAMES_WIDTH, RULER_HEIGHT, plot.width, plot.height], () => {
    for (const { from, to, kind } of arrows) {
      const [start, end] = [pointOf(from, panes), pointOf(to, panes)];
      if (!start || !end) continue;
      const [[x, y], [toX, toY]] = [start, end];
      const colour = { cause: ALARM, waiter: theme.accent, data: theme.ink }[kind];
      const bend = Math.max(24, Math.abs(toX - x) / 3);
      const curve = `M${x} ${y}C${x + bend} ${y} ${toX - bend - 6} ${toY} ${toX - 6} ${toY}`;
      pen.path(curve, colour, { width: 1.5, dash: kind === "data" ? [5, 3] : [] });
      pen.path(`M${toX} ${toY}l-8 -4v8zM${x - 2} ${y - 2}h4v4h-4z`, colour, { fill: true });
    }
  });
}
