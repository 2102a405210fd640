// Two renderers with the same methods, so that one code draws a frame on a canvas or as SVG.

import { css } from "./colours.js";

/** An average in pixels, since measuring every text would cost more than drawing it. */
export const LETTER_WIDTH = 6.6;
const FONT = "11px system-ui, sans-serif";

/**
 * @typedef {CanvasRenderer | SvgRenderer} Renderer
 * @typedef {{maxWidth?: number, bold?: boolean, alignRight?: boolean}} TextOptions
 * @typedef {{fill?: boolean, width?: number, dash?: number[]}} PathOptions
 */

/** @param {string} text @param {number} maxWidth @returns {string} */
function truncated(text, maxWidth) {
  const letters = Math.floor(maxWidth / LETTER_WIDTH);
  return text.length > letters ? `${text.slice(0, Math.max(0, letters - 1))}…` : text;
}

export class CanvasRenderer {
  /** @param {HTMLCanvasElement} target */
  constructor(target) {
    this.context = /** @type {CanvasRenderingContext2D} */ (
      target.getContext("2d", { alpha: false })
    );
    this.imageCanvas = new OffscreenCanvas(1, 1);
    this.font = "";
  }

  /** @param {number} width @param {number} height @param {number} density Device pixels for each CSS pixel. */
  resize(width, height, density) {
    const { context } = this;
    const [across, down] = [width, height].map((length) => Math.round(length * density));
    if (context.canvas.width === across && context.canvas.height === down) return;
    Object.assign(context.canvas, { width: across, height: down });
    Object.assign(context.canvas.style, { width: `${width}px`, height: `${height}px` });
    context.scale(density, density);
    Object.assign(context, { imageSmoothingEnabled: false, textBaseline: "middle" });
    this.font = "";
  }

  /** @param {number} x @param {number} y @param {number} width @param {number} height @param {number} colour */
  rect(x, y, width, height, colour, opacity = 1) {
    this.context.fillStyle = css(colour);
    this.context.globalAlpha = opacity;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /** @param {string} text @param {number} x @param {number} y @param {number} colour @param {TextOptions} options */
  text(text, x, y, colour, { maxWidth = 1e4, bold = false, alignRight = false } = {}) {
    const { context } = this;
    const font = bold ? `600 ${FONT}` : FONT;
    // TextOptions a canvas's font is slow, even to the same one.
    if (font !== this.font) context.font = this.font = font;
    context.fillStyle = css(colour);
    context.textAlign = alignRight ? "right" : "left";
    context.fillText(truncated(text, maxWidth), x, y, maxWidth);
  }

  /** @param {string} shape An SVG path. @param {number} colour @param {PathOptions} options */
  path(shape, colour, { fill = false, width = 1, dash = [] } = {}) {
    const { context } = this;
    Object.assign(context, { fillStyle: css(colour), strokeStyle: css(colour), lineWidth: width });
    context.setLineDash(dash);
    context[fill ? "fill" : "stroke"](new Path2D(shape));
  }

  /** @param {ImageData} image @param {number} x @param {number} y */
  image(image, x, y) {
    const { width, height } = image;
    if (this.imageCanvas.width !== width || this.imageCanvas.height !== height)
      Object.assign(this.imageCanvas, { width, height });
    this.imageCanvas.getContext("2d")?.putImageData(image, 0, 0);
    this.context.drawImage(this.imageCanvas, x, y);
  }

  /** @param {[number, number, number, number]} box @param {() => void} draw */
  clip(box, draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(...box);
    this.context.clip();
    draw();
    this.context.restore();
    this.font = "";
  }
}

/** @param {string} tag @param {Record<string, string | number>} attributes @returns {SVGElement} */
function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/**
 * The bars exist only as pixels, and a bitmap in an SVG would blur when it is scaled. So the image
 * is turned into boxes. Each line is cut into runs of one colour, and a run that equals one in the
 * line above makes that box taller.
 * @param {ImageData} image @returns {Map<number, string[]>} The boxes' paths, by colour.
 */
function boxesOf({ data, width, height }) {
  const pixels = new Uint32Array(data.buffer);
  const boxes = new Map();
  /** @type {Map<string, number>} The runs of the line above, each with the line that it began on. */
  let above = new Map();
  for (let y = 0; y <= height; y++) {
    const runs = new Map();
    for (let [x, end] = [0, 0]; y < height && x < width; x = end) {
      const colour = pixels[y * width + x];
      while (end < width && pixels[y * width + end] === colour) end++;
      const run = `${colour} ${x} ${end - x}`;
      runs.set(run, above.get(run) ?? y);
    }
    for (const [run, top] of above) {
      if (runs.has(run)) continue;
      const [stored, x, length] = run.split(" ").map(Number);
      const colour = ((stored & 255) << 16) | (stored & 0xff00) | ((stored >> 16) & 255);
      if (!boxes.has(colour)) boxes.set(colour, []);
      boxes.get(colour).push(`M${x} ${top}h${length}v${y - top}h${-length}z`);
    }
    above = runs;
  }
  return boxes;
}

export class SvgRenderer {
  /** @param {number} width @param {number} height */
  constructor(width, height) {
    const viewBox = `0 0 ${width} ${height}`;
    this.root = svgElement("svg", { width, height, viewBox, style: `font: ${FONT}` });
    this.parent = this.root;
  }

  /** @type {CanvasRenderer["rect"]} */
  rect(x, y, width, height, colour, opacity = 1) {
    this.parent.append(svgElement("rect", { x, y, width, height, fill: css(colour), opacity }));
  }

  /** @type {CanvasRenderer["text"]} */
  text(text, x, y, colour, { maxWidth = 1e4, bold = false, alignRight = false } = {}) {
    const anchor = alignRight ? "end" : "start";
    const options = { "font-weight": bold ? 600 : 400, "text-anchor": anchor };
    const node = svgElement("text", { x, y: y + 4, fill: css(colour), ...options });
    // XML cannot hold these characters, not even escaped.
    node.textContent = truncated(text, maxWidth).replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, "\uFFFD");
    this.parent.append(node);
  }

  /** @type {CanvasRenderer["path"]} */
  path(shape, colour, { fill = false, width = 1, dash = [] } = {}) {
    const [inner, outer] = fill ? [css(colour), "none"] : ["none", css(colour)];
    const line = { "stroke-width": width, "stroke-dasharray": dash.join() || "none" };
    this.parent.append(svgElement("path", { d: shape, fill: inner, stroke: outer, ...line }));
  }

  /** @type {CanvasRenderer["image"]} */
  image(image, x, y) {
    const transform = `translate(${x} ${y})`;
    const group = svgElement("g", { transform, "shape-rendering": "crispEdges" });
    for (const [colour, boxes] of boxesOf(image))
      group.append(svgElement("path", { d: boxes.join(""), fill: css(colour) }));
    this.parent.append(group);
  }

  /** @type {CanvasRenderer["clip"]} */
  clip([x, y, width, height], draw) {
    const outer = this.parent;
    const viewBox = `${x} ${y} ${width} ${height}`;
    this.parent = svgElement("svg", { x, y, width, height, viewBox });
    outer.append(this.parent);
    draw();
    this.parent = outer;
  }
}
