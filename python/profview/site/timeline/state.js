// What the user is looking at, its history, and its form in the page's address.

import { index } from "./data.js";
import { byId } from "./dom.js";

const SHORTEST_VIEW = 10;
/** Changes that follow each other within this many milliseconds are undone together. */
const GESTURE = 500;

export const view = {
  start: 0,
  stop: 1,
  /** @type {number | null} The selected item. */
  item: null,
  /** @type {number | null} The moment at which it was clicked. */
  at: null,
  query: "",
  nodes: "",
  /** @type {Set<string>} The kinds that are filtered out. */
  hidden: new Set(),
  /** @type {Set<string>} The sections, groups and rows that are not folded as by default. */
  toggled: new Set(),
  folded: false,
  path: false,
  /** The factor on every height. */
  scale: 1,
  /** @type {[number, number] | null} A finding's stretch of time. */
  mark: null,
  /** @type {[number, number]} The section at the top, and how far into it. */
  scroll: [0, 0],
};

/** @typedef {Pick<typeof view, "start" | "stop" | "item" | "at" | "mark" | "scroll">} Place */

/** @type {{undo: Place[], redo: Place[]}} */
export const past = { undo: [], redo: [] };
let lastGesture = Number.NEGATIVE_INFINITY;

/** Tells the parts of the viewer what needs doing again: "draw", "layout" or "panels". */
export const signals = new EventTarget();

/** @param {"draw" | "layout" | "panels"} what */
export function refresh(what) {
  signals.dispatchEvent(new Event(what));
}

/** How many loads are under way. */
export const loads = { pending: 0 };

/** Counts `work` as loading, and shows its failure. @param {Promise<unknown>} work */
export function track(work) {
  loads.pending += 1;
  byId("timeline").ariaBusy = "true";
  work
    .catch((error) => {
      byId("status").textContent = error.message;
      byId("status").className = "bad";
    })
    .finally(() => {
      loads.pending -= 1;
      refresh("draw");
    });
}

/** @param {number} start @param {number} stop */
function setRange(start, stop) {
  const length = Math.min(Math.max(stop - start, SHORTEST_VIEW), index.stop - index.start);
  view.start = Math.max(index.start, Math.min((start + stop - length) / 2, index.stop - length));
  view.stop = view.start + length;
}

/** @returns {Place} */
function currentPlace() {
  const { start, stop, item, at, mark, scroll } = view;
  return { start, stop, item, at, mark, scroll };
}

/** Lets undo come back to a place. @param {Place} [place] */
export function remember(place = currentPlace()) {
  past.undo.push(place);
  past.redo = [];
  lastGesture = Number.NEGATIVE_INFINITY;
}

/**
 * Moves the view, in a way that can be undone.
 * @param {number} start
 * @param {number} stop
 * @param {boolean} [isGesture] Whether more such moves are likely to follow at once.
 */
export function showRange(start, stop, isGesture = false) {
  const before = currentPlace();
  setRange(start, stop);
  if (view.start === before.start && view.stop === before.stop) return;
  if (!isGesture || performance.now() - lastGesture > GESTURE) remember(before);
  if (isGesture) lastGesture = performance.now();
  refresh("draw");
}

/** Shows a stretch with some room on each side. @param {number} start @param {number} stop */
export function showAround(start, stop) {
  const room = Math.max(stop - start, 100) / 2;
  setRange(start - room, stop + room);
  refresh("draw");
}

/** @param {number} factor @param {number} [fixed] The moment that stays where it is. */
export function zoomBy(factor, fixed = (view.start + view.stop) / 2) {
  if (factor < 1 && view.stop - view.start <= SHORTEST_VIEW) return;
  showRange(fixed - (fixed - view.start) * factor, fixed + (view.stop - fixed) * factor, true);
}

/** @param {number} share How far, as a share of the view. */
export function panBy(share) {
  const shift = share * (view.stop - view.start);
  showRange(view.start + shift, view.stop + shift, true);
}

/** @param {"undo" | "redo"} direction */
export function travel(direction) {
  const place = past[direction].pop();
  if (!place) return;
  past[direction === "undo" ? "redo" : "undo"].push(currentPlace());
  Object.assign(view, place);
  lastGesture = Number.NEGATIVE_INFINITY;
  refresh("layout");
  refresh("panels");
}

/** The address as it was last read or written. Another is the user's, and is about to be read. */
let knownHash = "";

/** Puts the view into the address. */
export function saveAddress() {
  const isWhole = view.start === index.start && view.stop === index.stop;
  const parts = {
    t: isWhole ? "" : `${Math.round(view.start)},${Math.round(view.stop)}`,
    item: view.item,
    at: view.at,
    q: view.query,
    nodes: view.nodes,
    hide: [...view.hidden].join("|"),
    toggle: [...view.toggled].join("|"),
    folded: view.folded ? 1 : "",
    path: view.path ? 1 : "",
    scale: view.scale === 1 ? "" : view.scale,
    mark: view.mark?.join(),
    y: view.scroll.some(Boolean) ? view.scroll.join() : "",
  };
  const given = Object.entries(parts).filter(([, value]) => (value ?? "") !== "");
  const hash = String(new URLSearchParams(given.map(([key, value]) => [key, String(value)])));
  // A notebook's frame has no address of its own.
  if (
    location.protocol !== "about:" &&
    location.hash === knownHash &&
    hash !== knownHash.slice(1)
  ) {
    history.replaceState(null, "", hash ? `#${hash}` : location.pathname + location.search);
    knownHash = location.hash;
  }
}

/** @returns {string} The page's address or, in a notebook's frame, the one that it was given. */
function givenAddress() {
  const { profviewAddress = "" } = /** @type {{profviewAddress?: string}} */ (window);
  return (location.hash || profviewAddress).replace(/^#/, "");
}

/** Takes the view from the address. @returns {URLSearchParams} */
export function readAddress() {
  knownHash = location.hash;
  const given = new URLSearchParams(givenAddress());
  const numbers = (/** @type {string} */ key) =>
    (given.get(key) ?? "").split(",").filter(Boolean).map(Number).filter(Number.isFinite);
  const pair = (/** @type {string} */ key) =>
    numbers(key).length === 2 ? /** @type {[number, number]} */ (numbers(key)) : null;
  const set = (/** @type {string} */ key) =>
    new Set((given.get(key) ?? "").split("|").filter(Boolean));
  Object.assign(view, {
    item: numbers("item")[0] ?? null,
    at: numbers("at")[0] ?? null,
    query: given.get("q") ?? "",
    nodes: given.get("nodes") ?? "",
    hidden: set("hide"),
    toggled: set("toggle"),
    folded: given.has("folded"),
    path: given.has("path"),
    scale: Math.min(4, Math.max(0.25, numbers("scale")[0] ?? 1)),
    mark: pair("mark"),
    scroll: pair("y") ?? [0, 0],
  });
  const [first, last] = view.mark ?? [index.start, index.stop];
  const room = Math.max((last - first) / 4, last > first ? 0 : (index.stop - index.start) / 20);
  setRange(...(pair("t") ?? [first - room, last + room]));
  return given;
}
