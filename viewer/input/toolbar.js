// The toolbar and the other buttons.

import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { byId, element, inputById } from "../dom.js";
import { showResults, stepResult } from "../panels/results.js";
import { isDark } from "../render/colours.js";
import { canvas } from "../render/geometry.js";
import { highlightText, isHighlightEmpty, searchFor } from "../render/highlight.js";
import { savePng, saveSvg } from "../render/save.js";
import { emptyHighlight, hasSelection, select, updateView, view } from "../state.js";
import { moment, parseNodes, parseTime } from "../units.js";
import { groupTitle, nodeNoun } from "../words.js";
import { showRange, stepHistory, undoStacks, wholeRun } from "./zoom.js";

export const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));

function clearHighlight() {
  updateView({ ...emptyHighlight(), findingSpan: null, finding: "" });
}

/** Closes the selection, or else the search, or else the highlight, or else the source panel. */
export function closeNext() {
  if (hasSelection()) select({});
  else if (view.query) searchFor("");
  else if (highlightText() || view.findingSpan) clearHighlight();
  else updateView({ showsSource: false });
}

/** @returns {boolean} Whether a plain drag selects, instead of zooming. */
export function dragSelects() {
  return byId("selecting").ariaPressed === "true";
}

function closeMenus() {
  for (const id of ["kinds", "save"]) byId(id).removeAttribute("open");
}

/** @type {Record<string, () => unknown>} What each button does, by its id. */
export const BUTTONS = {
  whole: () => showRange(...wholeRun()),
  undo: () => stepHistory("undo"),
  redo: () => stepHistory("redo"),
  fold: () =>
    updateView({
      folded: !view.folded,
      // The keys of groups have a slash. Those of sections and rows are kept.
      toggled: new Set([...view.toggled].filter((key) => !key.includes("/"))),
      scroll: [view.scroll[0], 0],
    }),
  path: () => updateView({ showsPath: !view.showsPath && !byId("path").hidden }),
  theme: () => {
    document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  },
  "help-button": () => (helpDialog.open ? helpDialog.close() : helpDialog.showModal()),
  selecting: () => {
    byId("selecting").ariaPressed = String(!dragSelects());
  },
  totals: () => select({ range: [Math.round(view.start), Math.round(view.stop)] }),
  "program-button": () => updateView({ showsSource: !view.showsSource }),
  "save-svg": saveSvg,
  "save-png": savePng,
  highlight: clearHighlight,
  "close-details": () => select({}),
  "close-results": () => searchFor(""),
  "close-program": () => updateView({ showsSource: false }),
};

function readTimeInputs() {
  // A number with no unit takes the unit that was shown.
  const unit = shownTimes.split(" ").pop();
  const [start, stop] = ["from", "to"].map((id) =>
    parseTime(inputById(id).value.replace(/[\d.]\s*$/, `$&${unit}`)),
  );
  const isValid = start !== null && stop !== null && start < stop;
  for (const id of ["from", "to"]) inputById(id).ariaInvalid = String(!isValid);
  if (isValid) showRange(start, stop);
}

/** @param {string} kind @returns {HTMLElement} */
function kindCheckbox(kind) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", value: kind });
  box.addEventListener("change", () => {
    if (box.checked) view.hidden.delete(kind);
    else view.hidden.add(kind);
    updateView({});
  });
  return element("label", box, ` ${groupTitle(kind)}`);
}

export function listenToToolbar() {
  const kinds = new Set(index.sections.flatMap((section) => section.kinds));
  byId("kind-list").append(...[...kinds].map(kindCheckbox));
  byId("nodes").hidden = index.sections.filter(({ node }) => node !== null).length < 2;
  if (index.isLegate) inputById("nodes").placeholder = "Ranks: 0,2-5";
  byId("path").hidden = !kinds.has("critical path");
  for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
  for (const id of ["from", "to"]) inputById(id).addEventListener("change", readTimeInputs);
  inputById("query").addEventListener("input", () => searchFor(inputById("query").value));
  inputById("query").addEventListener("keydown", (event) => {
    if (event.key === "Enter")
      addPending(showResults().then(() => stepResult(event.shiftKey ? -1 : 1)));
  });
  inputById("nodes").addEventListener("input", () => {
    const isValid = parseNodes(inputById("nodes").value) !== null;
    inputById("nodes").ariaInvalid = String(!isValid);
    if (isValid) updateView({ nodes: inputById("nodes").value, scroll: [0, 0] });
  });
  helpDialog.addEventListener("click", () => helpDialog.close());
  canvas.addEventListener("pointerdown", closeMenus);
  byId("save-list").addEventListener("click", closeMenus);
  byId("divider").addEventListener("pointerdown", (event) => {
    event.preventDefault();
    byId("divider").setPointerCapture(event.pointerId);
  });
  byId("divider").addEventListener("pointermove", ({ pointerId, clientX }) => {
    if (!byId("divider").hasPointerCapture(pointerId)) return;
    const width = byId("side").getBoundingClientRect().right - clientX;
    byId("side").style.setProperty("--width", `${width}px`);
  });
}

/** @returns {string} Why there is little to see, if there is. */
function statusText() {
  const isChosen = parseNodes(view.nodes);
  if (index.items === 0 && index.stop - index.start <= 1) return "The logs hold nothing to draw.";
  return view.nodes && !index.sections.some(({ node }) => node !== null && isChosen?.(node))
    ? `No such ${nodeNoun()}.`
    : "";
}

let shownTimes = "";

/** Makes the toolbar show the view. */
export function updateToolbar() {
  const [from, to] = [view.start, view.stop].map((time) =>
    moment(time, (view.stop - view.start) / 1000, view.stop),
  );
  if (shownTimes !== from + to) {
    for (const [id, value] of Object.entries({ from, to }))
      Object.assign(inputById(id), { value, ariaInvalid: null });
  }
  shownTimes = from + to;
  for (const id of /** @type {const} */ (["query", "nodes"])) {
    if (document.activeElement !== inputById(id) && inputById(id).value !== view[id])
      inputById(id).value = view[id];
  }
  for (const id of /** @type {const} */ (["undo", "redo"]))
    inputById(id).disabled = undoStacks[id].length === 0;
  for (const box of byId("kind-list").querySelectorAll("input"))
    box.checked = !view.hidden.has(box.value);
  // The status has a class while it shows an error, which must stay.
  if (!byId("status").className) byId("status").textContent = statusText();
  byId("highlight").hidden = !highlightText() || Boolean(view.query);
  byId("highlight").textContent =
    `${isHighlightEmpty() ? "No bars of" : "Lit:"} ${highlightText()} ×`;
  byId("path").ariaPressed = String(view.showsPath);
  byId("fold").ariaPressed = String(view.folded);
  byId("program-button").ariaPressed = String(view.showsSource);
}
