// Starts the viewer, and connects its parts.

import { drawFrame, scroller } from "./canvas.js";
import { listenToControls, updateControls } from "./controls.js";
import { index, loadBlob } from "./data.js";
import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { listenToMouse } from "./mouse.js";
import { layOutInPlace, noteScroll, showItem, showRow } from "./navigation.js";
import { showResults } from "./search.js";
import {
  loads,
  readAddress,
  refresh,
  remember,
  saveAddress,
  signals,
  track,
  view,
} from "./state.js";

/** Browsers limit how often the address may change. */
const ADDRESS_DELAY = 120;
let [frameRequest, addressTimer] = [0, 0];
let shownItem = "";

function requestFrame() {
  if (frameRequest) return;
  frameRequest = requestAnimationFrame(() => {
    frameRequest = 0;
    noteScroll();
    const began = performance.now();
    drawFrame();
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

function updatePanels() {
  byId("side").hidden = view.item === null && !view.query;
  if (shownItem !== `${view.item} ${view.at}`) {
    shownItem = `${view.item} ${view.at}`;
    byId("side").scrollTop = 0;
    track(showDetails());
  }
  track(showResults());
}

function followAddress() {
  clearTimeout(addressTimer);
  const given = readAddress();
  refresh("layout");
  refresh("panels");
  if (given.has("row") || given.has("node")) {
    track(showRow(given.has("node") ? Number(given.get("node")) : null, given.get("row")));
  } else if (view.item !== null && !given.has("t") && view.at === null) showItem(view.item);
  if (location.hash) byId("timeline").scrollIntoView({ block: "nearest" });
}

/** Follows the theme that the button or a notebook has chosen, or else the system's. */
function followTheme() {
  const root = document.documentElement;
  root.style.colorScheme = root.dataset.theme ?? "";
  document.dispatchEvent(new Event("profview-theme"));
  requestFrame();
}

async function start() {
  Object.assign(index, (await loadBlob(["index", 0])).head);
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
  const notices = document.getElementById("notices")?.offsetHeight ?? 0;
  byId("timeline").style.setProperty("--notices", `${Math.min(notices, innerHeight / 5)}px`);
  listenToControls();
  listenToMouse();
  followAddress();
}

// In a notebook, the data's scripts follow this one.
byId("timeline").ariaBusy = "true";
addEventListener("DOMContentLoaded", () => track(start()));
