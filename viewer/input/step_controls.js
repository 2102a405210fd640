// Chooses steps: with the toolbar, the keys, or a click on their row.

import { hasSteps, slowestStep, spanOfStep, stepAt, stepBefore, steps } from "../data/steps.js";
import { byId, inputById } from "../dom.js";
import { select, view } from "../state.js";
import { showRange, withMargin } from "./zoom.js";

const middleOfView = () => (view.start + view.stop) / 2;

/** Zooms to a step, or to the nearest that there is. @param {number | undefined} at */
function showStep(at) {
  if (at === undefined || !hasSteps()) return;
  showRange(...withMargin(spanOfStep(Math.max(0, Math.min(steps.starts.length - 1, at)))));
}

/** @returns {number | undefined} The step that fills most of the view. */
function shownStep() {
  const at = stepAt(middleOfView());
  if (at === undefined) return undefined;
  const [start, stop] = spanOfStep(at);
  return 2 * (stop - start) > view.stop - view.start ? at : undefined;
}

/** @param {1 | -1} direction */
export function showNextStep(direction) {
  const at = shownStep();
  showStep(at === undefined ? stepBefore(middleOfView()) : at + direction);
}

/** Zooms to the step that is under way at `time`, and shows its totals. @param {number} time */
export function selectStepAt(time) {
  const at = stepAt(time);
  showStep(at);
  select(at === undefined ? {} : { range: spanOfStep(at) });
}

export function listenToStepControls() {
  byId("step-controls").hidden = !hasSteps();
  byId("previous-step").addEventListener("click", () => showNextStep(-1));
  byId("next-step").addEventListener("click", () => showNextStep(1));
  byId("slowest-step").addEventListener("click", () => showStep(slowestStep()));
  const input = inputById("step");
  input.addEventListener("change", () => {
    const at = /^\s*\d+\s*$/.test(input.value) ? Number(input.value) - steps.first : -1;
    input.ariaInvalid = String(!(at in steps.starts));
    if (at in steps.starts) showStep(at);
  });
}

export function updateStepControls() {
  const [input, at] = [inputById("step"), shownStep()];
  if (document.activeElement !== input)
    Object.assign(input, { value: at === undefined ? "" : steps.first + at, ariaInvalid: null });
}
