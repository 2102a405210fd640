// The Timeline tab. The viewer is a document of its own in a frame, and the two exchange messages.

import { byId } from "../viewer/dom.js";
import { load } from "./data.js";
import { documentParsed } from "./parsed.js";
import { periodsOfSpan, periodsOfSteps, spanOf, update, view } from "./state.js";
import { currentTheme } from "./theme.js";

const frame = byId("timeline").querySelector("iframe");
/** The address that the viewer was last given, or has told of. It is null until the tab opens. */
let known = /** @type {string | null} */ (null);
let isLoaded = false;

/** @returns {string} What the viewer is to show. */
function wanted() {
  const given = new URLSearchParams(view.timeline);
  const hasOwnTime = ["t", "finding", "item", "range"].some((key) => given.has(key));
  if (view.periods && !hasOwnTime) given.set("t", spanOf(view.periods).join());
  return String(given);
}

/** @param {object} message */
function tell(message) {
  if (isLoaded) frame?.contentWindow?.postMessage(message, "*");
}

/** Follows the viewer. Only steps or a range that the user chooses there drive the other tabs. @param {any} data */
function listen({ profviewAddress: address, profviewSteps: steps }) {
  if (typeof address !== "string" || view.tab !== "timeline") return;
  const [range, earlier] = [address, known ?? ""].map((text) =>
    new URLSearchParams(text).get("range"),
  );
  const [from, to] = range?.split(",").map(Number) ?? [];
  const chosen = steps ? periodsOfSteps(steps[0], steps[1]) : periodsOfSpan(from, to);
  Object.assign(view, { timeline: address }, range !== earlier && chosen && { periods: chosen });
  known = wanted();
  update({});
}

export async function startTimeline() {
  if (!frame) return;
  addEventListener("message", ({ source, data }) => {
    if (source === frame.contentWindow) listen(Object(data));
  });
  document.addEventListener("profview-theme", () => tell({ profviewTheme: currentTheme() }));
  frame.onload = () => {
    isLoaded = true;
    tell({ profviewTheme: currentTheme() });
    showTimeline();
    frame.focus();
  };
  await documentParsed;
  if (frame.dataset.src) frame.src = frame.dataset.src;
  else frame.srcdoc = load("timeline");
}

export function showTimeline() {
  if (!isLoaded || wanted() === known) return;
  known = wanted();
  tell({ profviewAddress: known });
}
