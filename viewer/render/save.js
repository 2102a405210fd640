// Saves the view as a picture. It is light whatever the theme, so that it reads on a white page.

import { LIGHT } from "./colours.js";
import { drawFrame } from "./frame.js";
import { NAMES_WIDTH, plot, RULER_HEIGHT } from "./geometry.js";
import { CanvasPen, SvgPen } from "./renderers.js";

const PNG_DENSITY = 2;

/** @param {Blob | null} blob @param {string} name */
function download(blob, name) {
  if (!blob) return;
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function savePng() {
  const target = document.createElement("canvas");
  const pen = new CanvasPen(target);
  pen.resize(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height, PNG_DENSITY);
  drawFrame(pen, LIGHT);
  target.toBlob((blob) => download(blob, "timeline.png"));
}

export function saveSvg() {
  const pen = new SvgPen(NAMES_WIDTH + plot.width, RULER_HEIGHT + plot.height);
  drawFrame(pen, LIGHT);
  const text = new XMLSerializer().serializeToString(pen.root);
  download(new Blob([text], { type: "image/svg+xml" }), "timeline.svg");
}
