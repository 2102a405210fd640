// The tool bar and the keys.

import { canvas, scroller } from "./canvas.js";
import { isDark } from "./colours.js";
import { index } from "./data.js";
import { byId, element, field } from "./dom.js";
import { select, showItem } from "./navigation.js";
import { searchFor } from "./search.js";
import { panBy, past, refresh, showRange, travel, view, zoomBy } from "./state.js";
import { moment, parseNodes, parseTime } from "./units.js";

const help = /** @type {HTMLDialogElement} */ (byId("help"));

/** @param {Partial<typeof view>} changes */
function rearrange(changes) {
  Object.assign(view, changes);
  refresh("layout");
}

/** @type {Record<string, () => unknown>} What each button does. */
const BUTTONS = {
  whole: () => showRange(index.start, index.stop),
  undo: () => travel("undo"),
  redo: () => travel("redo"),
  fold: () =>
    rearrange({
      folded: !view.folded,
      toggled: new Set([...view.toggled].filter((key) => !key.includes("/"))),
      scroll: [view.scroll[0], 0],
    }),
  path: () => rearrange({ path: !view.path && !byId("path").hidden }),
  theme: () => {
    document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  },
  "help-button": () => (help.open ? help.close() : help.showModal()),
  close: () => {
    view.mark = null;
    if (view.item === null) searchFor("");
    select(null);
  },
};

/** @type {Record<string, (fine: boolean) => unknown>} */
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
  f: () => view.item !== null && showItem(view.item),
  u: BUTTONS.undo,
  r: BUTTONS.redo,
  c: BUTTONS.fold,
  p: BUTTONS.path,
  h: BUTTONS["help-button"],
  "?": BUTTONS["help-button"],
  escape: BUTTONS.close,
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
  if (event.target instanceof HTMLInputElement && event.target.type !== "checkbox") {
    if (key === "escape") canvas.focus();
    return;
  }
  const action = KEYS[event.ctrlKey || event.metaKey ? WITH_CONTROL[key] : key];
  const isInView = canvas.getBoundingClientRect().bottom > innerHeight / 3;
  if (
    !action ||
    !isInView ||
    (event.altKey && key.startsWith("arrow")) ||
    (help.open && key === "escape")
  )
    return;
  event.preventDefault();
  action(event.shiftKey);
}

function takeTimes() {
  const [start, stop] = ["from", "to"].map((id) =>
    parseTime(field(id).value.replace(/[\d.]\s*$/, `$&${shownTimes.split(" ").pop()}`)),
  );
  const isValid = start !== null && stop !== null && start < stop;
  for (const id of ["from", "to"]) field(id).ariaInvalid = String(!isValid);
  if (isValid) showRange(start, stop);
}

/** @param {string} kind @returns {HTMLElement} */
function kindChoice(kind) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", value: kind });
  box.addEventListener("change", () => {
    if (box.checked) view.hidden.delete(kind);
    else view.hidden.add(kind);
    refresh("layout");
  });
  return element("label", box, ` ${kind}`);
}

export function listenToControls() {
  const kinds = new Set(index.sections.flatMap((section) => section.kinds));
  byId("kind-list").append(...[...kinds].map(kindChoice));
  byId("path").hidden = !kinds.has("critical path");
  for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
  for (const id of ["from", "to"]) field(id).addEventListener("change", takeTimes);
  field("query").addEventListener("input", () => searchFor(field("query").value));
  field("query").addEventListener("keydown", (event) => {
    if (event.key === "Enter")
      /** @type {HTMLElement | null} */ (
        document.querySelector("#results .items a, #results > a")
      )?.click();
  });
  field("nodes").addEventListener("input", () => {
    const isValid = parseNodes(field("nodes").value) !== null;
    field("nodes").ariaInvalid = String(!isValid);
    if (isValid) rearrange({ nodes: field("nodes").value, scroll: [0, 0] });
  });
  help.addEventListener("click", () => help.close());
  canvas.addEventListener("pointerdown", () => byId("kinds").removeAttribute("open"));
  document.addEventListener("keydown", press);
}

/** @returns {string} Why there is little to see, if there is. */
function statusText() {
  const isChosen = parseNodes(view.nodes);
  if (index.items === 0 && index.stop - index.start <= 1) return "The logs hold nothing to draw.";
  return view.nodes && !index.sections.some(({ node }) => node !== null && isChosen?.(node))
    ? "No such node."
    : "";
}

let shownTimes = "";

/** Makes the tool bar show the view. */
export function updateControls() {
  const [from, to] = [view.start, view.stop].map((time) =>
    moment(time, (view.stop - view.start) / 1000, view.stop),
  );
  if (shownTimes !== from + to) {
    for (const [id, value] of Object.entries({ from, to }))
      Object.assign(field(id), { value, ariaInvalid: null });
  }
  shownTimes = from + to;
  for (const id of /** @type {const} */ (["query", "nodes"])) {
    if (document.activeElement !== field(id) && field(id).value !== view[id])
      field(id).value = view[id];
  }
  for (const id of /** @type {const} */ (["undo", "redo"]))
    field(id).disabled = past[id].length === 0;
  for (const box of byId("kind-list").querySelectorAll("input"))
    box.checked = !view.hidden.has(box.value);
  if (!byId("status").className) byId("status").textContent = statusText();
  byId("path").ariaPressed = String(view.path);
  byId("fold").ariaPressed = String(view.folded);
}
