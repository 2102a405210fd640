// Keeps the side panels in step with the view.

import { addPending } from "../data/pending.js";
import { byId, element } from "../dom.js";
import { currentSelection, hasSelection, overlay, view } from "../state.js";
import { describeItem } from "./details.js";
import { describeGap } from "./gap.js";
import { describeHolders } from "./holders.js";
import { showResults } from "./results.js";
import { showSource } from "./source.js";
import { describeRange } from "./totals.js";

/** After this many milliseconds, the panel says that it is loading. */
const LOADING_DELAY = 200;
let shownSelection = "";
let describing = new AbortController();

/** @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
async function describeSelection(signal) {
  if (view.item !== null) return describeItem(view.item, signal);
  if (view.range) return describeRange(view.range, signal);
  if (view.holdersTime !== null) return describeHolders(view.holdersTime, signal);
  return view.gapTime === null ? [] : describeGap(view.gapTime, signal);
}

async function showSelection() {
  // The filters decide which rows a range has, so a change to them needs new totals.
  const wanted = JSON.stringify([currentSelection(), view.range && [view.nodes, ...view.hidden]]);
  if (wanted === shownSelection) return;
  shownSelection = wanted;
  describing.abort();
  describing = new AbortController();
  Object.assign(overlay, { arrows: [], gap: null });
  const { signal } = describing;
  const panel = byId("details");
  const showLoading = () => signal.aborted || panel.replaceChildren(element("h2", "Loading…"));
  const timer = setTimeout(showLoading, LOADING_DELAY);
  const parts = await describeSelection(signal).finally(() => clearTimeout(timer));
  signal.throwIfAborted();
  panel.replaceChildren(...parts);
  panel.scrollTop = 0;
}

export function updatePanels() {
  const shown = { details: hasSelection(), results: !!view.query, program: view.showsSource };
  for (const [id, isShown] of Object.entries(shown)) byId(`${id}-panel`).hidden = !isShown;
  byId("side").hidden = !Object.values(shown).includes(true);
  for (const show of [showSelection, showResults, showSource]) addPending(show());
}
