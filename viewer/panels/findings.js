// Shows the text of one finding, of all or of none, in the bar above the timeline.

import { byId } from "../dom.js";
import { refresh, view } from "../state.js";

export function showFindings() {
  const button = document.getElementById("all-findings");
  if (!button) return;
  const texts = [...byId("notices").querySelectorAll(".finding")];
  const chips = [...byId("notices").querySelectorAll(".chip[data-finding]")];
  // If the first finding is an error, it shows until the user folds it.
  const shown = view.finding || (texts[0]?.querySelector(".alarm") ? "0" : "none");
  for (const [at, text] of texts.entries())
    text.toggleAttribute("hidden", shown !== "all" && shown !== String(at));
  for (const [at, chip] of chips.entries()) chip.ariaCurrent = String(shown === String(at));
  button.ariaExpanded = String(shown !== "none");
  button.textContent = shown === "none" ? "Read all" : "Fold";
  button.onclick = () => {
    view.finding = shown === "none" ? "all" : "none";
    refresh("panels");
  };
}
