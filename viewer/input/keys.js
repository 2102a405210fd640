// The keys.

import { byId, field } from "../dom.js";
import { stepResult } from "../panels/results.js";
import { canvas, pointer, scroller } from "../render/geometry.js";
import { panBy, showRange, track, view, zoomBy } from "../state.js";
import { showItem } from "./navigation.js";
import { stepSelection } from "./stepping.js";
import { BUTTONS, closeNext, help, rearrange } from "./toolbar.js";

/** How many milliseconds a held key takes to zoom twofold, or to pan by half the view. */
const HOLD_PACE = 250;
/** A tap counts as a hold of this long. */
const TAP = 80;

/** @type {Record<string, (amount: number) => void>} The keys that act for as long as they are held. */
const HELD_KEYS = {
  w: (amount) => zoomBy(2 ** -amount, pointer.time ?? undefined),
  s: (amount) => zoomBy(2 ** amount, pointer.time ?? undefined),
  a: (amount) => glide(-amount / 2),
  d: (amount) => glide(amount / 2),
};
/** @type {Map<string, number>} Each of those that is down, with the moment up to which it has acted. */
const down = new Map();

/** Pans, and keeps the pointer's moment under the pointer. @param {number} share */
function glide(share) {
  const before = view.start;
  panBy(share);
  if (pointer.time !== null) pointer.time += view.start - before;
}

/** @param {string} key */
function hold(key) {
  if (down.has(key)) return;
  HELD_KEYS[key](TAP / HOLD_PACE);
  down.set(key, performance.now() + TAP);
  const go = () => {
    const [since, now] = [down.get(key), performance.now()];
    if (since === undefined) return;
    if (now > since) {
      HELD_KEYS[key](Math.min(1, (now - since) / HOLD_PACE));
      down.set(key, now);
    }
    requestAnimationFrame(go);
  };
  requestAnimationFrame(go);
}

function zoomToSelection() {
  if (view.range) showRange(...view.range);
  else if (view.item !== null) showItem(view.item);
}

/** @type {Record<string, (shift: boolean) => unknown>} */
const KEYS = {
  arrowleft: (fine) => panBy(fine ? -0.01 : -0.1),
  arrowright: (fine) => panBy(fine ? 0.01 : 0.1),
  arrowup: (fine) => scroller.scrollBy(0, fine ? -10 : -80),
  arrowdown: (fine) => scroller.scrollBy(0, fine ? 10 : 80),
  "+": () => zoomBy(0.5),
  "=": () => zoomBy(0.5),
  "-": () => zoomBy(2),
  "[": () => rearrange({ scale: Math.max(0.25, view.scale / 2) }),
  "]": () => rearrange({ scale: Math.min(4, view.scale * 2) }),
  "/": () => field("query").select(),
  0: BUTTONS.whole,
  ...Object.fromEntries(Object.keys(HELD_KEYS).map((key) => [key, () => hold(key)])),
  ",": () => track(stepSelection("along", -1)),
  ".": () => track(stepSelection("along")),
  k: () => track(stepSelection("across", -1)),
  j: () => track(stepSelection("across")),
  b: () => track(stepSelection("back")),
  n: (back) => stepResult(back ? -1 : 1),
  t: BUTTONS.totals,
  l: BUTTONS["program-button"],
  f: zoomToSelection,
  u: BUTTONS.undo,
  r: BUTTONS.redo,
  c: BUTTONS.fold,
  p: BUTTONS.path,
  h: BUTTONS["help-button"],
  "?": BUTTONS["help-button"],
  escape: closeNext,
};
/** @type {Record<string, string>} The keys that `legion_prof`'s viewer takes with Ctrl. */
const WITH_CONTROL = {
  arrowleft: "u",
  arrowright: "r",
  z: "u",
  y: "r",
  "+": "+",
  "=": "=",
  "-": "-",
  0: "0",
};

/** @param {KeyboardEvent} event */
function press(event) {
  const key = event.key.toLowerCase();
  byId("tip").hidden = true;
  if (event.target instanceof HTMLSelectElement) return;
  if (event.target instanceof HTMLInputElement && event.target.type !== "checkbox") {
    if (key === "escape") canvas.focus();
    return;
  }
  const action = KEYS[event.ctrlKey || event.metaKey ? WITH_CONTROL[key] : key];
  const isInView = canvas.getBoundingClientRect().bottom > innerHeight / 3;
  if (
    !action ||
    !isInView ||
    (event.altKey && /^(arrow|[a-z]$)/.test(key)) ||
    (help.open && key === "escape")
  )
    return;
  event.preventDefault();
  action(event.shiftKey);
}

export function listenToKeys() {
  document.addEventListener("keydown", press);
  document.addEventListener("keyup", (event) => down.delete(event.key.toLowerCase()));
  addEventListener("blur", () => down.clear());
}
