// Counts the work that is under way, so that the timeline knows when it is complete.

import { byId } from "../dom.js";
import { refresh } from "../state.js";

export const pending = { count: 0 };

/** Redraws once `work` is done, and shows its error if it fails. @param {Promise<unknown>} work */
export function addPending(work) {
  pending.count += 1;
  byId("timeline").ariaBusy = "true";
  work
    .catch((error) => {
      if (error.name === "AbortError") return;
      Object.assign(byId("status"), { textContent: error.message, className: "bad" });
    })
    .finally(() => {
      pending.count -= 1;
      refresh("draw");
    });
}
