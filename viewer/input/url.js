// Keeps the view in the page's address. Users save and send addresses, so the keys must not change.
// In a frame, the address belongs to the report around it, and goes back and forth as a message.

import { index } from "../data/loader.js";
import { formatTrackId, parseTrackId } from "../data/track_ids.js";
import { view } from "../state.js";
import { setRange } from "./zoom.js";

/** The address as it was last read or written. Any other is the user's, and is about to be read. */
let knownHash = "";

export const isInFrame = parent !== window;
/** A frame's address, as it was last given or sent. A notebook gives the first in a variable. */
let frameAddress =
  location.hash.slice(1) ||
  /** @type {{profviewAddress?: string}} */ (window).profviewAddress ||
  "";

/** Tells when the user or the report around the viewer has chosen another address. */
export const addressChanges = new EventTarget();
addEventListener("hashchange", () => {
  frameAddress = location.hash.slice(1);
  addressChanges.dispatchEvent(new Event("change"));
});
addEventListener("message", ({ source, data }) => {
  if (source !== parent || typeof data?.profviewAddress !== "string") return;
  frameAddress = data.profviewAddress;
  addressChanges.dispatchEvent(new Event("change"));
});

export function writeUrl() {
  const isWholeRun = view.start === index.start && view.stop === index.stop;
  const parts = {
    t: isWholeRun ? "" : `${Math.round(view.start)},${Math.round(view.stop)}`,
    item: view.item,
    at: view.clickTime,
    range: view.range?.join(),
    held: view.holdersTime,
    gap: view.gapTime,
    rows: view.trackIds?.map(formatTrackId).join(),
    by: view.totalsTab,
    q: view.query,
    sort: view.category,
    source: view.source,
    only: [...view.onlyKinds].join("|"),
    on: view.onlyNode,
    program: view.showsSource === Boolean(view.source) ? "" : Number(view.showsSource),
    finding: view.finding,
    pin: [...view.pins].join("|"),
    nodes: view.nodes,
    hide: [...view.hidden].join("|"),
    toggle: [...view.toggled].join("|"),
    folded: view.folded ? 1 : "",
    path: view.showsPath ? 1 : "",
    scale: view.heightScale === 1 ? "" : view.heightScale,
    mark: view.findingSpan?.join(),
    y: view.scroll.some(Boolean) ? view.scroll.join() : "",
  };
  const given = Object.entries(parts).filter(([, value]) => (value ?? "") !== "");
  const hash = String(new URLSearchParams(given.map(([key, value]) => [key, String(value)])));
  if (isInFrame) {
    if (hash !== frameAddress)
      parent.postMessage({ profviewAddress: hash, profviewSteps: null }, "*");
    frameAddress = hash;
    return;
  }
  if (location.hash !== knownHash || hash === knownHash.slice(1)) return;
  history.replaceState(null, "", hash ? `#${hash}` : location.pathname + location.search);
  knownHash = location.hash;
}

/** Takes the view from the address. @returns {URLSearchParams} */
export function readUrl() {
  knownHash = location.hash;
  const given = new URLSearchParams(frameAddress);
  const text = (/** @type {string} */ key) => given.get(key) ?? "";
  const numbers = (/** @type {string} */ key) =>
    text(key).split(",").filter(Boolean).map(Number).filter(Number.isFinite);
  const pair = (/** @type {string} */ key) =>
    numbers(key).length === 2 ? /** @type {[number, number]} */ (numbers(key)) : null;
  const set = (/** @type {string} */ key) => new Set(text(key).split("|").filter(Boolean));
  const ids = text("rows").split(",").map(parseTrackId);
  const range = pair("range");
  /** @type {Omit<typeof view, "start" | "stop">} */
  const read = {
    item: numbers("item")[0] ?? null,
    clickTime: numbers("at")[0] ?? null,
    range: range && range[0] < range[1] ? range : null,
    holdersTime: numbers("held")[0] ?? null,
    gapTime: numbers("gap")[0] ?? null,
    trackIds: ids.length === 2 && ids.every(Number.isFinite) ? [ids[0], ids[1]] : null,
    totalsTab: text("by"),
    query: text("q"),
    category: text("sort"),
    source: text("source"),
    onlyKinds: set("only"),
    onlyNode: numbers("on")[0] ?? null,
    showsSource: given.has("program") ? text("program") === "1" : given.has("source"),
    finding: text("finding"),
    pins: set("pin"),
    nodes: text("nodes"),
    hidden: set("hide"),
    toggled: set("toggle"),
    folded: given.has("folded"),
    showsPath: given.has("path"),
    heightScale: Math.min(4, Math.max(0.25, numbers("scale")[0] ?? 1)),
    findingSpan: pair("mark"),
    scroll: pair("y") ?? [0, 0],
  };
  Object.assign(view, read);
  // With no times given, the view is the finding's span with a margin, or else the whole run.
  const [first, last] = view.findingSpan ?? [index.start, index.stop];
  const margin = last > first ? (last - first) / 4 : (index.stop - index.start) / 20;
  setRange(...(pair("t") ?? [first - margin, last + margin]));
  return given;
}
