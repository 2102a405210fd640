// Draws Plotly's figures, and links their labels to the source.

import { inflated } from "../viewer/data/inflate.js";
import { documentParsed } from "./parsed.js";

/**
 * @typedef {object} Options
 * @property {[number, number]} [shares] The part of a time axis to show, as shares of its length.
 * @property {(line: string) => void} [openSource] Without it, no label is a link.
 */

/** @type {Map<Element, {json: string, state: string}>} */
const drawn = new Map();
/** @type {Promise<unknown> | undefined} */
let plotlyLoaded;

/** Runs Plotly's megabytes, which lie unread in the page or beside it until a figure is shown. */
async function loadPlotly() {
  await documentParsed;
  // The rest of the tab is painted first.
  await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
  const stored = /** @type {HTMLElement} */ (document.getElementById("plotly"));
  const script = document.createElement("script");
  if (stored.dataset.src) script.src = stored.dataset.src;
  else if ("deflated" in stored.dataset)
    script.textContent = await inflated(stored.textContent ?? "").text();
  else script.textContent = stored.textContent;
  document.head.append(script);
  if (script.src) await new Promise((resolve) => script.addEventListener("load", resolve));
}

/**
 * @param {HTMLElement} holder An element whose only child is a figure's JSON, until it is drawn.
 * @param {Options} options
 */
function drawFigure(holder, options) {
  const known = drawn.get(holder);
  const ink = getComputedStyle(document.body).color;
  const shares = holder.classList.contains("over-time") ? options.shares : undefined;
  const state = String([ink, shares, holder.clientWidth]);
  if (holder.clientWidth === 0 || known?.state === state) return;
  const json = known?.json ?? holder.textContent ?? "";
  drawn.set(holder, { json, state });
  if (!known) holder.replaceChildren();
  const { data, layout } = JSON.parse(json);
  for (const { line } of data) if (line?.color === layout.font.color) line.color = ink;
  layout.font.color = ink;
  layout.uirevision = String(shares);
  const [start, stop] = layout.xaxis.range ?? [];
  if (shares) layout.xaxis.range = shares.map((share) => start + share * (stop - start));
  const config = { responsive: true, displaylogo: false, showSendToCloud: false };
  Plotly.react(holder, data, layout, config);
  const sources = new Map(Object.entries(layout.meta?.sources ?? {}));
  if (!known && options.openSource) linkFigure(holder, sources, options.openSource);
}

/**
 * Makes the labels that name a source line, and the bars beside them, open that line.
 * @param {any} holder A figure that Plotly has drawn.
 * @param {Map<string, string>} sources The line of each such label.
 * @param {(line: string) => void} openSource
 */
function linkFigure(holder, sources, openSource) {
  /** @type {(label: Element) => string | undefined} */
  const lineOf = (label) => sources.get(label.getAttribute("data-unformatted") ?? "");
  const mark = () => {
    for (const label of holder.querySelectorAll(".ytick text, .traces text")) {
      const line = lineOf(label);
      label.classList.toggle("line", line !== undefined);
      label.onclick = line && (() => openSource(line));
    }
  };
  mark();
  holder.on("plotly_afterplot", mark);
  holder.on("plotly_click", (/** @type {any} */ { points: [point] }) => {
    const line = point.data.type === "bar" && sources.get(holder.layout.yaxis.ticktext?.[point.y]);
    if (line) openSource(line);
  });
  // A legend's swatch still hides its series, and only its text is a link.
  holder.on("plotly_legendclick", (/** @type {any} */ { node, event }) => {
    const label = node.querySelector("text");
    const line = event.clientX >= label.getBoundingClientRect().left && lineOf(label);
    if (line) openSource(line);
    return !line;
  });
}

/** Draws the figures one at a time, so that the page answers in between. @param {ParentNode} within @param {Options} options */
export async function drawFigures(within, options = {}) {
  for (const holder of within.querySelectorAll("div")) {
    if (!holder.classList.contains("figure")) continue;
    await new Promise((resume) => setTimeout(resume));
    plotlyLoaded ??= loadPlotly();
    await plotlyLoaded;
    drawFigure(holder, options);
  }
}
