// Starts the report, and shows the tab that the view names.

import { byId } from "../viewer/dom.js";
import { placeOf, run } from "./data.js";
import { drawFigures } from "./figures.js";
import { showFlame, startFlame } from "./flame.js";
import { showMemory } from "./memory.js";
import { startSharing } from "./share.js";
import { showSource } from "./source.js";
import { changes, parse, readAddress, spanOf, update, view } from "./state.js";
import { showStrip, startStrip } from "./strip.js";
import { showSummary, startSummary } from "./summary.js";
import { makeSortable } from "./tables.js";
import { chooseTheme, currentTheme, followTheme } from "./theme.js";
import { showTimeline, startTimeline } from "./timeline.js";

/** @type {Record<string, {start?: () => unknown, show?: () => unknown}>} */
const TABS = {
  summary: { start: startSummary, show: showSummary },
  source: { show: showSource },
  flame: { start: startFlame, show: showFlame },
  memory: { show: showMemory },
  timeline: { start: startTimeline, show: showTimeline },
  details: {},
};
const tabs = [...byId("tabs").querySelectorAll("button")];
/** @type {Set<string>} */
const started = new Set();

/** Makes a tab's markup live, which costs nothing until the tab is first opened. @param {string} name */
function startTab(name) {
  const panel = byId(name);
  for (const template of panel.querySelectorAll("template")) template.replaceWith(template.content);
  for (const anchor of panel.querySelectorAll("a.line")) {
    const line = anchor.textContent ?? "";
    if (placeOf(line))
      anchor.setAttribute("href", `#${new URLSearchParams({ tab: "source", line })}`);
  }
  makeSortable(panel);
  TABS[name].start?.();
  started.add(name);
}

function show() {
  if (!tabs.some(({ dataset }) => dataset.tab === view.tab)) view.tab = "summary";
  for (const tab of tabs) {
    tab.ariaSelected = String(tab.dataset.tab === view.tab);
    byId(tab.dataset.tab ?? "").hidden = tab.dataset.tab !== view.tab;
  }
  document.body.dataset.narrowed = String(view.periods !== null);
  showStrip();
  if (!started.has(view.tab)) startTab(view.tab);
  TABS[view.tab].show?.();
  // A figure's axis opens at 0, although samples that were taken by hand may begin earlier.
  const first = Math.max(0, run.start);
  const [from, to] = spanOf(view.periods).map((time) => (time - first) / (run.stop - first));
  drawFigures(byId(view.tab), {
    shares: view.periods ? [from, to] : undefined,
    openSource: (line) => update({ tab: "source", line }),
  });
}

/** A link within the page changes only the keys that it names. @param {MouseEvent} event */
function followLink(event) {
  const target = event.target instanceof Element && event.target.closest("a[href^='#']");
  if (!target || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  update(parse(target.getAttribute("href")?.slice(1) ?? ""));
}

startSharing();
followTheme();
startStrip();
for (const tab of tabs) tab.onclick = () => update({ tab: tab.dataset.tab });
byId("theme").onclick = () => chooseTheme(currentTheme() === "dark" ? "light" : "dark");
document.addEventListener("click", followLink);
document.addEventListener("profview-theme", show);
changes.addEventListener("change", show);
addEventListener("hashchange", readAddress);
readAddress();
// `benches/report.py` reads this mark.
performance.mark("verdict");
