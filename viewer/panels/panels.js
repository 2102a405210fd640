// Keeps the side panels and the findings in step with the view.

import { byId, element } from "../dom.js";
import { arrows } from "../render/arrows.js";
import { idle } from "../render/frame.js";
import { litText } from "../render/highlight.js";
import { refresh, selection, track, view } from "../state.js";
import { describeItem } from "./details.js";
import { describeGap } from "./gap.js";
import { describeHolders } from "./holders.js";
import { showResults } from "./results.js";
import { showProgram } from "./source.js";
import { describeRange } from "./totals.js";

/** After this many milliseconds, a panel says that it is at work. */
const PATIENCE = 200;
let [shownSelection, describing] = ["", new AbortController()];

/** @returns {boolean} */
export function hasSelection() {
  return [view.item, view.range, view.held, view.gap].some((part) => part !== null);
}

/** @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
async function describeSelection(signal) {
  if (view.item !== null) return describeItem(view.item, signal);
  if (view.range) return describeRange(view.range, signal);
  if (view.held !== null) return describeHolders(view.held, signal);
  return view.gap === null ? [] : describeGap(view.gap, signal);
}

async function showSelection() {
  // The filters decide which rows a range has.
  const wanted = JSON.stringify([selection(), view.range && [view.nodes, ...view.hidden]]);
  if (wanted === shownSelection) return;
  describing.abort();
  [shownSelection, describing, arrows.length, idle.span] = [wanted, new AbortController(), 0, null];
  const [{ signal }, holder] = [describing, byId("details")];
  const timer = setTimeout(
    () => signal.aborted || holder.replaceChildren(element("h2", "Loading…")),
    PATIENCE,
  );
  const parts = await describeSelection(signal).finally(() => clearTimeout(timer));
  signal.throwIfAborted();
  holder.replaceChildren(...parts);
  holder.scrollTop = 0;
}

/** Shows the text of one finding, of all or of none. A grave one shows until it is folded. */
function showFindings() {
  const all = document.getElementById("all-findings");
  if (!all) return;
  const [notices, chips] = [".finding", ".chip[data-finding]"].map((name) => [
    ...byId("notices").querySelectorAll(name),
  ]);
  const shown = view.finding || (notices[0]?.querySelector(".alarm") ? "0" : "none");
  for (const [at, notice] of notices.entries())
    notice.toggleAttribute("hidden", shown !== "all" && shown !== String(at));
  for (const [at, chip] of chips.entries()) chip.ariaCurrent = String(shown === String(at));
  all.ariaExpanded = String(shown !== "none");
  all.textContent = shown === "none" ? "Read all" : "Fold";
  all.onclick = () => {
    view.finding = shown === "none" ? "all" : "none";
    refresh("panels");
  };
}

export function updatePanels() {
  const shown = { details: hasSelection(), results: Boolean(view.query), program: view.program };
  for (const [id, isShown] of Object.entries(shown)) byId(`${id}-pane`).hidden = !isShown;
  byId("side").hidden = !Object.values(shown).includes(true);
  byId("lit").hidden = !litText() || Boolean(view.query);
  byId("lit").textContent = `Lit: ${litText()} ×`;
  showFindings();
  for (const show of [showSelection, showResults, showProgram]) track(show());
}
