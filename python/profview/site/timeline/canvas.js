// Draws a frame: the ruler, the names, the painted bars and what goes on top of them.

import { ALARM, css, currentTheme } from "./colours.js";
import { byId } from "./dom.js";
import { blockAt, loadSection, outline } from "./outline.js";
import { ceilingOf, Raster } from "./raster.js";
import { view } from "./state.js";
import { duration, moment, size } from "./units.js";

/** @typedef {import("./outline.js").Block} Block @typedef {import("./raster.js").Theme} Theme */

export const [NAMES_WIDTH, RULER_HEIGHT] = [230, 24];
/** Measuring every text would cost more than drawing it. */
const LETTER_WIDTH = 6.6;
const FONT = "11px system-ui, sans-serif";

export const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
export const scroller = byId("scroller");
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
const sheet = new OffscreenCanvas(1, 1);
let image = new ImageData(1, 1);

/** What the pointer adds to a frame. */
export const pointer = {
  /** @type {number | null} */
  time: null,
  /** @type {[number, number] | null} The stretch that is being dragged out. */
  dragged: null,
};

/** @param {number} x @returns {number} */
export function timeAt(x) {
  return view.start + ((x - NAMES_WIDTH) / image.width) * (view.stop - view.start);
}

/** @param {number} time @returns {number} */
function xOf(time) {
  return (
    NAMES_WIDTH +
    Math.min(1, Math.max(0, (time - view.start) / (view.stop - view.start))) * image.width
  );
}

/** @returns {number} */
export function plotWidth() {
  return image.width;
}

/** @param {string} text @param {number} x @param {number} y @param {number} room */
function write(text, x, y, room) {
  const letters = Math.floor(room / LETTER_WIDTH);
  pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y, room);
}

function fitCanvas() {
  const [width, height] = [
    Math.max(NAMES_WIDTH + 1, scroller.clientWidth),
    Math.max(RULER_HEIGHT + 1, scroller.clientHeight),
  ];
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width === across && canvas.height === down) return;
  Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  image = new ImageData(width - NAMES_WIDTH, height - RULER_HEIGHT);
  Object.assign(sheet, { width: image.width, height: image.height });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { imageSmoothingEnabled: false, textBaseline: "middle" });
}

/** @param {Theme} theme */
function drawRuler(theme) {
  const length = view.stop - view.start;
  const largest = Math.max(Math.abs(view.start), Math.abs(view.stop));
  const least = Math.max(
    1,
    ((moment(largest, length / 20).length * LETTER_WIDTH + 40) * length) / image.width,
  );
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((times) => times * decade >= least) ?? 10);
  pen.fillStyle = css(theme.paper);
  pen.fillRect(0, 0, NAMES_WIDTH + image.width, RULER_HEIGHT);
  pen.fillStyle = css(theme.muted);
  pen.fillText(`${duration(length)} in view`, 10, RULER_HEIGHT / 2);
  for (let tick = 0; tick <= length / step; tick++) {
    const time = (Math.ceil(view.start / step) + tick) * step;
    if (time >= view.stop) break;
    const x = Math.floor(xOf(time));
    pen.fillText(moment(time, step, largest), x + 4, RULER_HEIGHT / 2);
    pen.fillRect(x, 6, 1, RULER_HEIGHT - 6);
    pen.globalAlpha = 0.12;
    pen.fillRect(x, RULER_HEIGHT, 1, image.height);
    pen.globalAlpha = 1;
  }
  pen.fillRect(0, RULER_HEIGHT - 1, NAMES_WIDTH + image.width, 1);
}

/** @param {Block} block @param {number} top @param {Theme} theme */
function drawName(block, top, theme) {
  const indent = { section: 6, group: 16, row: 28, loading: 0 }[block.type];
  pen.fillStyle = css(
    { section: theme.band, group: theme.panel, row: theme.paper, loading: theme.paper }[block.type],
  );
  pen.fillRect(0, top, NAMES_WIDTH - 1, block.height - 1);
  const y =
    block.type === "row"
      ? Math.min(Math.max(top, RULER_HEIGHT), top + block.height - 19) + 10
      : top + block.height / 2;
  pen.fillStyle = css(theme.muted);
  pen.font = FONT;
  if (block.key) pen.fillText(block.open ? "▾" : "▸", indent, y);
  const strip = block.group?.strips[block.strip];
  if (strip?.unit === "bytes" && block.row) {
    const of = strip.capacity ? ` of ${size(strip.capacity)}` : "";
    write(`peak ${size(strip.top)}${of}`, indent + 12, y + 14, NAMES_WIDTH - indent - 16);
  }
  pen.fillStyle = css(theme.ink);
  pen.font = block.type === "row" ? FONT : `600 ${FONT}`;
  write(block.name, indent + 12, y, NAMES_WIDTH - indent - 16);
  pen.font = FONT;
}

/** Names the top of a strip, and draws its capacity. @param {Block} block @param {number} top @param {Theme} theme */
function drawScale(block, top, theme) {
  const strip = block.group?.strips[block.strip];
  if (!strip || !["bytes", "rate"].includes(strip.unit)) return;
  const ceiling = ceilingOf(strip);
  const text = size(ceiling) + (strip.unit === "rate" ? "/s" : "");
  pen.fillStyle = `${css(block.row ? theme.paper : theme.panel)}d0`;
  pen.fillRect(NAMES_WIDTH, top + 3, text.length * LETTER_WIDTH + 4, 13);
  pen.fillStyle = css(theme.ink);
  pen.fillText(text, NAMES_WIDTH + 4, top + 10);
  if (strip.capacity && strip.capacity <= ceiling) {
    const y = Math.round(
      top + block.stripHeight - 2 - ((block.stripHeight - 4) * strip.capacity) / ceiling,
    );
    pen.fillStyle = css(ALARM);
    for (let x = 0; x < image.width; x += 12) pen.fillRect(NAMES_WIDTH + x, y, 6, 1);
  }
}

/** @param {[number, number]} range @param {number} colour */
function drawBand([start, stop], colour) {
  if (Math.max(start, stop) < view.start || Math.min(start, stop) > view.stop) return;
  const [left, right] = [xOf(start), xOf(stop)];
  pen.fillStyle = css(colour);
  for (const x of [left, right]) pen.fillRect(Math.floor(x), RULER_HEIGHT, 1, image.height);
  pen.globalAlpha = 0.08;
  pen.fillRect(left, RULER_HEIGHT, right - left, image.height);
  pen.globalAlpha = 1;
}

/** @param {Theme} theme */
function drawPointer(theme) {
  if (pointer.dragged) drawBand(pointer.dragged, theme.accent);
  if (pointer.time === null) return;
  const text = pointer.dragged
    ? duration(Math.abs(pointer.dragged[1] - pointer.dragged[0]))
    : moment(pointer.time, (view.stop - view.start) / image.width);
  const [x, width] = [Math.floor(xOf(pointer.time)), text.length * LETTER_WIDTH + 10];
  const left = Math.min(x, NAMES_WIDTH + image.width - width);
  pen.fillStyle = css(theme.accent);
  pen.fillRect(x, RULER_HEIGHT, 1, image.height);
  pen.fillRect(left, 3, width, RULER_HEIGHT - 3);
  pen.fillStyle = css(theme.paper);
  pen.fillText(text, left + 5, RULER_HEIGHT / 2 + 1);
}

/** Draws everything. */
export function drawFrame() {
  fitCanvas();
  const [theme, scroll] = [currentTheme(), Math.round(scroller.scrollTop)];
  const blocks = outline.blocks.slice(blockAt(scroll), blockAt(scroll + image.height) + 1);
  for (const block of blocks) if (block.type === "loading") loadSection(block.section);
  const raster = new Raster(image, theme, scroll);
  raster.paint(blocks);
  sheet.getContext("2d")?.putImageData(image, 0, 0);
  pen.drawImage(sheet, NAMES_WIDTH, RULER_HEIGHT);

  pen.font = FONT;
  for (const { x, y, width, height, label, strong } of raster.captions) {
    pen.fillStyle = strong ? "#14171c" : css(theme.muted);
    write(label.join("  "), NAMES_WIDTH + x + 3, RULER_HEIGHT + y + height / 2 + 1, width - 5);
  }
  Object.assign(pen, { strokeStyle: css(theme.ink), lineWidth: 2, fillStyle: css(theme.rule) });
  for (const { x, y, width, height } of raster.selection)
    pen.strokeRect(NAMES_WIDTH + x, RULER_HEIGHT + y, width, height);
  pen.fillRect(0, RULER_HEIGHT, NAMES_WIDTH, image.height);
  for (const block of blocks) {
    drawName(block, RULER_HEIGHT + block.top - scroll, theme);
    drawScale(block, RULER_HEIGHT + block.top - scroll, theme);
  }
  if (view.mark) drawBand(view.mark, ALARM);
  drawRuler(theme);
  drawPointer(theme);
}
