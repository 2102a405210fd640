// Goes to where a finding's evidence can be seen. One step shows most faults best, since the bars of
// a whole run are too small to read. But a fault may be only in some steps, or in the set-up, so the
// step is checked for highlighted bars.

import { bestBar, labelOf, nearestBar } from "../data/bars.js";
import { index } from "../data/loader.js";
import { hasSteps, slowestStep, spanOfStep, stepAt, steps, typicalStep } from "../data/steps.js";
import { exactBars } from "../data/tiles.js";
import { isMachine, loadSection } from "../data/track_tree.js";
import { highlightTest } from "../render/highlight.js";
import { refresh, view } from "../state.js";
import { setRange, withMargin } from "./zoom.js";

/** How many of the last steps are shown with a run's end. */
const LAST_STEPS = 2;

/**
 * The groups that have highlighted bars, on a node or else on the first that has any.
 * @param {number | null} node @returns {Promise<{group: Group, isLit: boolean[]}[]>}
 */
async function groupsWithEvidence(node) {
  for (const [at, section] of index.sections.entries()) {
    if (isMachine(at) || (node !== null && section.node !== node)) continue;
    const found = (await loadSection(at)).flatMap((group) => {
      const isLit = group.labels.map(highlightTest(group) ?? (() => false));
      return isLit.includes(true) ? [{ group, isLit }] : [];
    });
    if (found.length > 0) return found;
  }
  return [];
}

/** @param {Span} span @param {number | null} node @returns {Promise<number | undefined>} */
async function stepWithEvidence(span, node) {
  const typical = typicalStep(span);
  if (typical === undefined) return undefined;
  const [start, stop] = spanOfStep(typical);
  const groups = await groupsWithEvidence(node);
  for (const { group, isLit } of groups) {
    const found = bestBar(await exactBars(group.rootTile, start, stop), (bars, at) =>
      isLit[labelOf(bars.style[at])] && bars.start[at] < stop && bars.stop[at] > start
        ? 0
        : Infinity,
    );
    if (found) return typical;
  }
  for (const { group, isLit } of groups) {
    for (const direction of /** @type {const} */ ([1, -1])) {
      const found = await nearestBar(group.rootTile, start, direction, (bars, at) =>
        isLit[labelOf(bars.style[at])] ? bars.start[at] : null,
      );
      const step = found ? stepAt(found.bars.start[found.at]) : undefined;
      if (step !== undefined) return step;
    }
  }
  return groups.length > 0 ? undefined : typical;
}

/**
 * Leaves the view on the finding's span if the run has no step to show.
 * @param {string} zoom As a rule's `Highlight` has it. @param {number | null} node
 */
export async function showEvidence(zoom, node) {
  if (!hasSteps() || zoom === "span") return;
  if (zoom === "end") {
    setRange(steps.starts[Math.max(0, steps.starts.length - LAST_STEPS)], index.stop);
    return;
  }
  const before = view.start;
  const span = view.findingSpan ?? [index.start, index.stop];
  const step = zoom === "slow" ? slowestStep() : await stepWithEvidence(span, node);
  // The user may have moved on meanwhile.
  if (step !== undefined && view.start === before) setRange(...withMargin(spanOfStep(step)));
  refresh("draw");
}
