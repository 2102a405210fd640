// The Summary tab. The findings are in the page already; this adds what follows the chosen periods.

import { byId, element } from "../viewer/dom.js";
import { duration, percent } from "../viewer/units.js";
import { grouped, operationName, partsIn, steadyPeriods, total } from "./costs.js";
import { load, memories, placeOf } from "./data.js";
import { peakPanel } from "./memory.js";
import { bars, lineCode, lineName, note } from "./pieces.js";
import { view } from "./state.js";
import { coloured } from "./syntax.js";
import { periodsName } from "./words.js";

const LINES = 5;

/** @returns {Content[]} The costliest lines: unless the user chooses, of the steps that are judged. */
function costliestLines() {
  const hasSteps = load("costs").parts.steps_cost_ns.some(Boolean);
  const periods = view.periods ?? (hasSteps ? steadyPeriods() : null);
  const parts = partsIn(periods);
  const all = total(parts);
  if (!view.periods && !all.cost_ns) return [];
  const lines = [...grouped(parts, ({ source }) => [source])].slice(0, LINES);
  const rows = lines
    .filter(([, { figures }]) => figures.cost_ns > 0)
    .map(([source, { parts: own, figures }]) => {
      const called = placeOf(source) && [...grouped(own, (part) => [operationName(part)]).keys()];
      const share = figures.cost_ns / all.cost_ns;
      return {
        label: [lineName(source), " ", lineCode(source) ?? element("small", called?.join(", "))],
        share,
        values: [duration(figures.cost_ns), percent(share)],
      };
    });
  const hasMuchWarmUp = view.periods && all.warm_up_ns > all.cost_ns / 10;
  return [
    element("h3", `Where the time goes in ${periodsName(periods)}`),
    rows.length > 0 ? bars(rows) : note("No work of the program's was logged then."),
    hasMuchWarmUp ? note(`First calls took ${duration(all.warm_up_ns)} more, as warm-up.`) : null,
  ];
}

export function startSummary() {
  for (const code of byId("summary").querySelectorAll("code[data-file]")) {
    code.replaceWith(coloured(code.textContent ?? "", code.getAttribute("data-file") ?? ""));
  }
}

export function showSummary() {
  const [memory] = memories();
  // The verdict already has the peak of the whole run, but not who holds it.
  const hasMore = memory && (view.periods || memory.holders.length > 0);
  const panels = [costliestLines(), hasMore ? peakPanel(memory, LINES) : []];
  const shown = panels.filter((panel) => panel.length > 0);
  byId("in-range").replaceChildren(...shown.map((panel) => element("section.card", ...panel)));
}
