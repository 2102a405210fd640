// The view's form in the page's address.

import { index } from "../data/loader.js";
import { parsePlace, placeText } from "../data/track_ids.js";
import { setRange, view } from "../state.js";

/** The address as it was last read or written. Another is the user's, and is about to be read. */
let knownHash = "";

/** Puts the view into the address. */
export function saveAddress() {
  const isWhole = view.start === index.start && view.stop === index.stop;
  const parts = {
    t: isWhole ? "" : `${Math.round(view.start)},${Math.round(view.stop)}`,
    item: view.item,
    at: view.at,
    range: view.range?.join(),
    held: view.held,
    gap: view.gap,
    rows: view.rows?.map(placeText).join(),
    by: view.by,
    q: view.query,
    sort: view.sort,
    source: view.source,
    only: [...view.only].join("|"),
    on: view.on,
    program: view.program === Boolean(view.source) ? "" : Number(view.program),
    finding: view.finding,
    pin: [...view.pins].join("|"),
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
  const rows = (given.get("rows") ?? "").split(",").map(parsePlace);
  const range = pair("range");
  Object.assign(view, {
    range: range && range[0] < range[1] ? range : null,
    held: numbers("held")[0] ?? null,
    gap: numbers("gap")[0] ?? null,
    rows: rows.length === 2 && rows.every(Number.isFinite) ? rows : null,
    by: given.get("by") ?? "",
    sort: given.get("sort") ?? "",
    source: given.get("source") ?? "",
    only: set("only"),
    on: numbers("on")[0] ?? null,
    program: given.has("program") ? given.get("program") === "1" : given.has("source"),
    finding: given.get("finding") ?? "",
    pins: set("pin"),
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
