// Keeps the view in the page's address. Users save and send addresses, so the keys must not change.
// In a frame, the address belongs to the report around it, and goes back and forth as a message.

import { index } from "../data/loader.js";
import { spanOfStep, steps, stepsOf, typicalStep } from "../data/steps.js";
import { formatTrackId, parseTrackId } from "../data/track_ids.js";
import { view } from "../state.js";
import { keptInRun, setRange, wholeRun, withMargin } from "./zoom.js";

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

/** These keys name something that need not be in any one step. */
const SUBJECTS = [
  "item",
  "range",
  "held",
  "gap",
  "q",
  "source",
  "task",
  "effect",
  "only",
  "path",
  "row",
];
/** @type {Span | undefined} */
let openingRange;

/**
 * What an address with these keys and no times shows: a finding's span with a margin, the whole run
 * if there is something to look for in it, and otherwise a typical step.
 * @param {string[]} keys @returns {Span}
 */
function defaultRange(keys) {
  const run = wholeRun();
  if (view.findingSpan) {
    const [first, last] = view.findingSpan;
    const margin = last > first ? (last - first) / 4 : (index.stop - index.start) / 20;
    return [Math.max(first - margin, Math.min(first, run[0])), last + margin];
  }
  if (!openingRange) {
    const step = typicalStep(run);
    openingRange = step === undefined ? run : withMargin(spanOfStep(step));
  }
  return keys.some((key) => SUBJECTS.includes(key)) ? run : openingRange;
}

export function writeUrl() {
  const parts = {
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
    also: [...view.otherSources].join("|"),
    task: view.task,
    effect: view.effect,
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
  const [start, stop] = keptInRun(...defaultRange(given.map(([key]) => key)));
  if (view.start !== start || view.stop !== stop)
    given.unshift(["t", `${Math.round(view.start)},${Math.round(view.stop)}`]);
  const hash = String(new URLSearchParams(given.map(([key, value]) => [key, String(value)])));
  if (isInFrame) {
    const chosen = stepsOf(view.range)?.map((at) => steps.first + at) ?? null;
    if (hash !== frameAddress)
      parent.postMessage({ profviewAddress: hash, profviewSteps: chosen }, "*");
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
    otherSources: set("also"),
    task: text("task"),
    effect: text("effect"),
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
  setRange(...(pair("t") ?? defaultRange([...given.keys()])));
  return given;
}
