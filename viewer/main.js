// Starts the viewer, and connects its parts.

import { index, loadIndex } from "./data/loader.js";
import { addPending, pending } from "./data/pending.js";
import { loadLineTexts } from "./data/program.js";
import { byId } from "./dom.js";
import { showEvidence } from "./input/evidence.js";
import { listenToKeys } from "./input/keys.js";
import { listenToMouse } from "./input/mouse.js";
import { layOutKeepingScroll, readScroll, showItem, showRow } from "./input/navigation.js";
import { listenToOverview } from "./input/overview_drag.js";
import { listenToStepControls, updateStepControls } from "./input/step_controls.js";
import { listenToToolbar, updateToolbar } from "./input/toolbar.js";
import { addressChanges, isInFrame, readUrl, writeUrl } from "./input/url.js";
import { pushUndo } from "./input/zoom.js";
import { updatePanels } from "./panels/panels.js";
import { colourRemainingLines, currentTheme } from "./render/colours.js";
import { drawFrame } from "./render/frame.js";
import {
  canvas,
  measurePlot,
  NAMES_WIDTH,
  plot,
  RULER_HEIGHT,
  scroller,
} from "./render/geometry.js";
import { drawOverview, loadOverview } from "./render/overview.js";
import { CanvasRenderer } from "./render/renderers.js";
import { drawPointer } from "./render/ruler.js";
import { refresh, refreshes, view } from "./state.js";

/** Browsers limit how often the address may change, so it follows after this many milliseconds. */
const URL_DELAY = 120;
let isFrameDue = false;
let urlTimer = 0;
const screenRenderer = new CanvasRenderer(canvas);

function draw() {
  const theme = currentTheme();
  measurePlot();
  screenRenderer.resize(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height, devicePixelRatio);
  drawFrame(screenRenderer, theme);
  drawPointer(screenRenderer, theme);
  drawOverview(theme);
}

/** `benches/viewer.py` reads the measure "frame" and the mark "timeline" that this leaves. */
function requestFrame() {
  if (isFrameDue) return;
  isFrameDue = true;
  requestAnimationFrame(() => {
    isFrameDue = false;
    readScroll();
    const began = performance.now();
    draw();
    updateToolbar();
    updateStepControls();
    performance.clearMeasures("frame");
    performance.measure("frame", { start: began });
    clearTimeout(urlTimer);
    urlTimer = setTimeout(writeUrl, URL_DELAY);
    byId("timeline").ariaBusy = String(pending.count > 0);
    if (pending.count === 0 && performance.getEntriesByName("timeline").length === 0) {
      performance.mark("timeline");
    }
  });
}

function followUrl() {
  clearTimeout(urlTimer);
  const given = readUrl();
  refresh("panels");
  refresh("layout");
  const node = given.has("node") ? Number(given.get("node")) : null;
  if (given.has("zoom") && !given.has("t")) addPending(showEvidence(given.get("zoom") ?? "", node));
  if (given.has("row") || given.has("node")) {
    addPending(showRow(node, given.get("row")));
  } else if (view.item !== null && !given.has("t") && view.clickTime === null) showItem(view.item);
}

/** Follows the theme that the button or a notebook has chosen, or else the system's. */
function followTheme() {
  const root = document.documentElement;
  root.style.colorScheme = root.dataset.theme ?? "";
  requestFrame();
}

async function start() {
  await loadIndex();
  colourRemainingLines();
  refreshes.addEventListener("draw", requestFrame);
  refreshes.addEventListener("panels", updatePanels);
  refreshes.addEventListener("layout", () => {
    layOutKeepingScroll();
    requestFrame();
  });
  scroller.addEventListener("scroll", requestFrame);
  new ResizeObserver(() => refresh("layout")).observe(scroller);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestFrame);
  const themeObserver = new MutationObserver(followTheme);
  themeObserver.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  followTheme();
  addressChanges.addEventListener("change", () => {
    pushUndo();
    followUrl();
  });
  byId("theme").hidden = isInFrame;
  byId("lacks-internals").hidden = !index.lacksInternals;
  listenToToolbar();
  listenToStepControls();
  listenToKeys();
  listenToMouse();
  listenToOverview();
  addPending(loadOverview());
  if (index.isLegate) addPending(loadLineTexts());
  followUrl();
}

byId("timeline").ariaBusy = "true";
// In a notebook, the data's scripts come after this one, so it waits for the whole document.
addEventListener("DOMContentLoaded", () => addPending(start()));
