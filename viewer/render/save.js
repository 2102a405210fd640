// Saves the view as a picture. It is light whatever the theme, so that it reads on a white page.

import { LIGHT } from "./colours.js";
import { drawFrame } from "./frame.js";
import { NAMES_WIDTH, plot, RULER_HEIGHT } from "./geometry.js";
import { CanvasRenderer, SvgRenderer } from "./renderers.js";

const PNG_DENSITY = 2;

/** @param {Blob | null} blob @param {string} name */
function download(blob, name) {
  if (!blob) return;
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function savePng() {
  const target = document.createElement("canvas");
  const renderer = new CanvasRenderer(target);
  renderer.resize(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height, PNG_DENSITY);
  drawFrame(renderer, LIGHT);
  target.toBlob((blob) => download(blob, "timeline.png"));
}

export function saveSvg() {
  const renderer = new SvgRenderer(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height);
  drawFrame(renderer, LIGHT);
  const text = new XMLSerializer().serializeToString(renderer.root);
  download(new Blob([text], { type: "image/svg+xml" }), "timeline.svg");
}
