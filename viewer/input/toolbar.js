// The tool bar and the other buttons.

import { index } from "../data/loader.js";
import { byId, element, field } from "../dom.js";
import { hasSelection } from "../panels/panels.js";
import { showResults, stepResult } from "../panels/results.js";
import { isDark } from "../render/colours.js";
import { canvas } from "../render/geometry.js";
import { litText, searchFor } from "../render/highlight.js";
import { savePng, saveSvg } from "../render/save.js";
import { choose, nothingLit, past, refresh, showRange, track, travel, view } from "../state.js";
import { moment, parseNodes, parseTime } from "../units.js";

export const help = /** @type {HTMLDialogElement} */ (byId("help"));

/** @param {Partial<typeof view>} changes */
export function rearrange(changes) {
  Object.assign(view, changes);
  refresh("layout");
  refresh("panels");
}

function putOut() {
  rearrange({ ...nothingLit(), mark: null });
}

/** Closes the selection, or else the search, or else what is lit, or else the source pane. */
export function closeNext() {
  if (hasSelection()) choose({});
  else if (view.query) searchFor("");
  else if (litText() || view.mark) putOut();
  else rearrange({ program: false });
}

/** @returns {boolean} Whether a plain drag selects, instead of zooming. */
export function dragSelects() {
  return byId("selecting").ariaPressed === "true";
}

function closeMenus() {
  for (const id of ["kinds", "save"]) byId(id).removeAttribute("open");
}

/** @type {Record<string, () => unknown>} What each button does. */
export const BUTTONS = {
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
  selecting: () => {
    byId("selecting").ariaPressed = String(!dragSelects());
  },
  totals: () => choose({ range: [Math.round(view.start), Math.round(view.stop)] }),
  "program-button": () => rearrange({ program: !view.program }),
  "save-svg": saveSvg,
  "save-png": savePng,
  lit: putOut,
  "close-details": () => choose({}),
  "close-results": () => searchFor(""),
  "close-program": () => rearrange({ program: false }),
};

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
    rearrange({});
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
    if (event.key === "Enter") track(showResults().then(() => stepResult(event.shiftKey ? -1 : 1)));
  });
  field("nodes").addEventListener("input", () => {
    const isValid = parseNodes(field("nodes").value) !== null;
    field("nodes").ariaInvalid = String(!isValid);
    if (isValid) rearrange({ nodes: field("nodes").value, scroll: [0, 0] });
  });
  help.addEventListener("click", () => help.close());
  canvas.addEventListener("pointerdown", closeMenus);
  byId("save-list").addEventListener("click", closeMenus);
  byId("divider").addEventListener("pointerdown", (event) => {
    event.preventDefault();
    byId("divider").setPointerCapture(event.pointerId);
  });
  byId("divider").addEventListener("pointermove", ({ pointerId, clientX }) => {
    if (byId("divider").hasPointerCapture(pointerId))
      byId("side").style.setProperty(
        "--width",
        `${byId("side").getBoundingClientRect().right - clientX}px`,
      );
  });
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
  byId("program-button").ariaPressed = String(view.program);
}
