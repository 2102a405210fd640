// Starts the viewer, and connects its parts.

import { index, loadBlob } from "./data/loader.js";
import { byId } from "./dom.js";
import { listenToKeys } from "./input/keys.js";
import { listenToMouse } from "./input/mouse.js";
import { layOutInPlace, noteScroll, showItem, showRow } from "./input/navigation.js";
import { listenToControls, updateControls } from "./input/toolbar.js";
import { readAddress, saveAddress } from "./input/url.js";
import { updatePanels } from "./panels/panels.js";
import { currentTheme } from "./render/colours.js";
import { drawFrame, drawPointer } from "./render/frame.js";
import {
  canvas,
  measurePlot,
  NAMES_WIDTH,
  plot,
  RULER_HEIGHT,
  scroller,
} from "./render/geometry.js";
import { drawOverview, listenToOverview, loadOverview } from "./render/overview.js";
import { CanvasPen } from "./render/renderers.js";
import { loads, refresh, remember, signals, track, view } from "./state.js";

/** Browsers limit how often the address may change. */
const ADDRESS_DELAY = 120;
let [frameRequest, addressTimer] = [0, 0];
const screenPen = new CanvasPen(canvas);

function draw() {
  const theme = currentTheme();
  measurePlot();
  screenPen.resize(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height, devicePixelRatio);
  drawFrame(screenPen, theme);
  drawPointer(screenPen, theme);
  drawOverview(theme);
}

function requestFrame() {
  if (frameRequest) return;
  frameRequest = requestAnimationFrame(() => {
    frameRequest = 0;
    noteScroll();
    const began = performance.now();
    draw();
    updateControls();
    performance.clearMeasures("frame");
    performance.measure("frame", { start: began });
    clearTimeout(addressTimer);
    addressTimer = setTimeout(saveAddress, ADDRESS_DELAY);
    byId("timeline").ariaBusy = String(loads.pending > 0);
    if (loads.pending === 0 && performance.getEntriesByName("timeline").length === 0) {
      performance.mark("timeline");
      document.dispatchEvent(new Event("profview-timeline"));
    }
  });
}

function followAddress() {
  clearTimeout(addressTimer);
  const given = readAddress();
  refresh("panels");
  refresh("layout");
  if (given.has("row") || given.has("node")) {
    track(showRow(given.has("node") ? Number(given.get("node")) : null, given.get("row")));
  } else if (view.item !== null && !given.has("t") && view.at === null) showItem(view.item);
  if (location.hash) scrollTo(0, 0);
}

/** Follows the theme that the button or a notebook has chosen, or else the system's. */
function followTheme() {
  const root = document.documentElement;
  root.style.colorScheme = root.dataset.theme ?? "";
  document.dispatchEvent(new Event("profview-theme"));
  requestFrame();
}

async function start() {
  Object.assign(
    index,
    (await loadBlob(["index", 0])).head,
    JSON.parse(byId("run-facts").textContent ?? ""),
  );
  signals.addEventListener("draw", requestFrame);
  signals.addEventListener("panels", updatePanels);
  signals.addEventListener("layout", () => {
    layOutInPlace();
    requestFrame();
  });
  scroller.addEventListener("scroll", requestFrame);
  new ResizeObserver(() => refresh("layout")).observe(scroller);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestFrame);
  new MutationObserver(followTheme).observe(document.documentElement, {
    attributeFilter: ["data-theme"],
  });
  followTheme();
  addEventListener("hashchange", () => {
    remember();
    followAddress();
  });
  listenToControls();
  listenToKeys();
  listenToMouse();
  listenToOverview();
  track(loadOverview());
  followAddress();
}

// In a notebook, the data's scripts follow this one.
byId("timeline").ariaBusy = "true";
addEventListener("DOMContentLoaded", () => track(start()));
