// Draws a frame: the painted bars and curves, and then the names, the selection and the ruler.

import { lineTexts } from "../data/program.js";
import { coveredIds, loadSection } from "../data/track_tree.js";
import { overlay, pointer, view } from "../state.js";
import { taskTitle } from "../words.js";
import { drawArrows } from "./arrows.js";
import { ALARM } from "./colours.js";
import { currentViewports, NAMES_WIDTH, plot, RULER_HEIGHT, xOf, yOf } from "./geometry.js";
import { highlightText } from "./highlight.js";
import { pinned } from "./layout.js";
import { Raster } from "./raster.js";
import { LETTER_WIDTH } from "./renderers.js";
import { drawRuler } from "./ruler.js";
import { drawSteps } from "./steps_row.js";
import { drawName, drawScale } from "./track_labels.js";

/** Solid bars are light in both themes, so their text is always dark. */
const SOLID_BAR_TEXT = 0x14171c;
let image = new ImageData(1, 1);

/**
 * Tints a span of time, and draws a line at each of its ends.
 * @param {Renderer} renderer @param {Span} span @param {number} colour @param {number} opacity
 */
export function shadeSpan(renderer, span, colour, opacity, y = RULER_HEIGHT, height = plot.height) {
  const [start, stop] = span;
  if (stop < view.start || start > view.stop) return;
  for (const time of span)
    if (time >= view.start && time <= view.stop)
      renderer.rect(Math.floor(xOf(time)), y, 1, height, colour);
  renderer.rect(xOf(start), y, xOf(stop) - xOf(start), height, colour, opacity);
}

/** @param {Renderer} renderer @param {Viewport} viewport @param {Theme} theme */
function shadeSelection(renderer, viewport, theme) {
  /** @type {Span | null} */
  const instant = view.holdersTime === null ? null : [view.holdersTime, view.holdersTime];
  const span = pointer.draggedIds ? pointer.draggedSpan : (view.range ?? overlay.gap ?? instant);
  if (!span) return;
  const ids = pointer.draggedIds ?? view.trackIds;
  const [first, last] = ids && span === instant ? ids : coveredIds(ids);
  // A strong tint over most of the view would only dull the bars.
  const opacity = 2 * (span[1] - span[0]) > view.stop - view.start ? 0.04 : 0.15;
  for (const track of viewport.tracks) {
    if (track.firstId < first || track.lastId > last) continue;
    shadeSpan(renderer, span, theme.accent, opacity, yOf(track, viewport), track.height);
    renderer.rect(0, yOf(track, viewport), 3, track.height, theme.accent);
  }
}

/** @param {import("./raster.js").Caption} bar @returns {string} A shorter form if it must be. */
function captionOf({ label: { name, note, kind, tag }, width, isWaiting }) {
  const fits = (/** @type {string} */ text) => (text.length + 1) * LETTER_WIDTH <= width;
  if (kind === "function") return `${name}()`;
  if (kind === "array call") return fits(name) ? name : name.replace(/^.*\./, "");
  if (kind === "line") {
    // A line that is only inferred gets no code, which would look like the code that ran.
    const line = `${isWaiting ? "waits " : ""}${tag ? "near " : isWaiting ? "at " : ""}${name}`;
    if (fits(line)) return tag ? line : `${line}  ${lineTexts.get(name) ?? ""}`;
    return fits(name) ? name : name.replace(/^.*:/, ":");
  }
  const text = `${taskTitle(name)}  ${note}`.trim();
  return fits(text) ? text : text.replace(/^(\w+::)+/, "");
}

/** @param {Renderer} renderer @param {Viewport} viewport @param {Raster} raster @param {Theme} theme */
function drawViewport(renderer, viewport, raster, theme) {
  const top = RULER_HEIGHT + viewport.top;
  for (const caption of raster.captions) {
    const { x, y, width, height, isSolid, isHighlighted } = caption;
    const colour = isSolid ? SOLID_BAR_TEXT : isHighlighted ? theme.text : theme.muted;
    const [left, middle] = [NAMES_WIDTH + x + 3, top + y + height / 2 + 1];
    renderer.text(captionOf(caption), left, middle, colour, { maxWidth: width - 5 });
  }
  for (const { x, y, width, height } of raster.selectedBoxes) {
    const box = `M${NAMES_WIDTH + x} ${top + y}h${width}v${height}h${-width}z`;
    renderer.path(box, theme.text, { width: 2 });
  }
  renderer.rect(0, top, NAMES_WIDTH, viewport.height, theme.background);
  renderer.rect(NAMES_WIDTH - 1, top, 1, viewport.height, theme.border);
  for (const track of viewport.tracks) {
    if (track.type === "steps") drawSteps(renderer, track, yOf(track, viewport), theme);
    drawName(renderer, track, yOf(track, viewport), top, theme);
    drawScale(renderer, track, yOf(track, viewport), raster.counterMax.get(track), theme);
  }
  shadeSelection(renderer, viewport, theme);
  if (viewport.tracks === pinned.tracks && view.pins.size > 0)
    renderer.rect(0, top + viewport.height - 2, NAMES_WIDTH + plot.width, 2, theme.muted);
}

/** Draws everything but the pointer. @param {Renderer} renderer @param {Theme} theme */
export function drawFrame(renderer, theme) {
  if (image.width !== plot.width || image.height !== plot.height)
    image = new ImageData(plot.width, plot.height);
  const viewports = currentViewports();
  const rasters = viewports.map((viewport) => {
    for (const { type, section } of viewport.tracks) if (type === "loading") loadSection(section);
    const raster = new Raster(image, theme, viewport);
    raster.paint(viewport.tracks);
    return raster;
  });
  renderer.image(image, NAMES_WIDTH, RULER_HEIGHT);
  for (const [at, viewport] of viewports.entries()) {
    renderer.clip([0, RULER_HEIGHT + viewport.top, NAMES_WIDTH + plot.width, viewport.height], () =>
      drawViewport(renderer, viewport, rasters[at], theme),
    );
  }
  // A tint would change the colours of highlighted bars.
  if (view.findingSpan)
    shadeSpan(renderer, view.findingSpan, ALARM, highlightText() || view.query ? 0 : 0.06);
  drawRuler(renderer, theme);
  drawArrows(renderer, viewports, theme);
}
