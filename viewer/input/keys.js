// The keyboard shortcuts.

import { byId, inputById } from "../dom.js";
import { stepResult } from "../panels/results.js";
import { canvas, scroller } from "../render/geometry.js";
import { pointer, updateView, view } from "../state.js";
import { showItem } from "./navigation.js";
import { showNextStep } from "./step_controls.js";
import { stepSelection } from "./stepping.js";
import { BUTTONS, closeNext, helpDialog } from "./toolbar.js";
import { panBy, showRange, zoomBy } from "./zoom.js";

/** How many milliseconds a held key takes to zoom twofold, or to pan by half the view. */
const HOLD_PERIOD = 250;
/** A tap counts as a hold of this long. */
const TAP = 80;

/** @type {Record<string, (amount: number) => void>} The keys that act for as long as they are held. */
const HELD_KEYS = {
  w: (amount) => zoomBy(2 ** -amount, pointer.time ?? undefined),
  s: (amount) => zoomBy(2 ** amount, pointer.time ?? undefined),
  a: (amount) => panWithPointer(-amount / 2),
  d: (amount) => panWithPointer(amount / 2),
};
/** @type {Map<string, number>} For each that is held, the time up to which it has acted. */
const heldUntil = new Map();

/** Pans, and updates the time that the pointer is on. @param {number} share */
function panWithPointer(share) {
  const before = view.start;
  panBy(share);
  if (pointer.time !== null) pointer.time += view.start - before;
}

/** Acts on every frame, since the repeat of a key is slow and uneven. @param {string} key */
function hold(key) {
  if (heldUntil.has(key)) return;
  HELD_KEYS[key](TAP / HOLD_PERIOD);
  heldUntil.set(key, performance.now() + TAP);
  const repeat = () => {
    const [since, now] = [heldUntil.get(key), performance.now()];
    if (since === undefined) return;
    if (now > since) {
      HELD_KEYS[key](Math.min(1, (now - since) / HOLD_PERIOD));
      heldUntil.set(key, now);
    }
    requestAnimationFrame(repeat);
  };
  requestAnimationFrame(repeat);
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
  "[": () => updateView({ heightScale: Math.max(0.25, view.heightScale / 2) }),
  "]": () => updateView({ heightScale: Math.min(4, view.heightScale * 2) }),
  "/": () => inputById("query").select(),
  0: BUTTONS.whole,
  ...Object.fromEntries(Object.keys(HELD_KEYS).map((key) => [key, () => hold(key)])),
  ",": () => stepSelection("along", -1),
  ".": () => stepSelection("along"),
  "<": () => showNextStep(-1),
  ">": () => showNextStep(1),
  k: () => stepSelection("across", -1),
  j: () => stepSelection("across"),
  b: () => stepSelection("back"),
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
/** @type {Record<string, string>} With Ctrl, these act as other keys, as in `legion_prof`. */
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
  byId("tooltip").hidden = true;
  if (event.target instanceof HTMLSelectElement) return;
  if (event.target instanceof HTMLInputElement && event.target.type !== "checkbox") {
    if (key === "escape") canvas.focus();
    return;
  }
  const action = KEYS[event.ctrlKey || event.metaKey ? WITH_CONTROL[key] : key];
  const isForBrowser = event.altKey && /^(arrow|[a-z]$)/.test(key);
  if (!action || isForBrowser || (helpDialog.open && key === "escape")) return;
  event.preventDefault();
  action(event.shiftKey);
}

export function listenToKeys() {
  document.addEventListener("keydown", press);
  document.addEventListener("keyup", (event) => heldUntil.delete(event.key.toLowerCase()));
  addEventListener("blur", () => heldUntil.clear());
}
