// What a frame is drawn with: on a canvas, or as SVG.

import { css } from "./colours.js";

/** Measuring every text would cost more than drawing it. */
export const LETTER_WIDTH = 6.6;
const FONT = "11px system-ui, sans-serif";

/**
 * @typedef {CanvasPen | SvgPen} Pen
 * @typedef {{room?: number, bold?: boolean, end?: boolean}} Setting `end` aligns it to the right.
 * @typedef {{fill?: boolean, width?: number, dash?: number[]}} Stroke
 */

/** @param {string} text @param {number} room @returns {string} */
function fitted(text, room) {
  const letters = Math.floor(room / LETTER_WIDTH);
  return text.length > letters ? `${text.slice(0, Math.max(0, letters - 1))}…` : text;
}

export class CanvasPen {
  /** @param {HTMLCanvasElement} target */
  constructor(target) {
    this.context = /** @type {CanvasRenderingContext2D} */ (
      target.getContext("2d", { alpha: false })
    );
    this.sheet = new OffscreenCanvas(1, 1);
    this.font = "";
  }

  /** @param {number} width @param {number} height @param {number} density Pixels to the point. */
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

  /** @param {string} text @param {number} x @param {number} y @param {number} colour @param {Setting} setting */
  text(text, x, y, colour, { room = 1e4, bold = false, end = false } = {}) {
    const [{ context }, font] = [this, bold ? `600 ${FONT}` : FONT];
    if (font !== this.font) context.font = this.font = font;
    context.fillStyle = css(colour);
    context.textAlign = end ? "right" : "left";
    context.fillText(fitted(text, room), x, y, room);
  }

  /** @param {string} shape In SVG's notation. @param {number} colour @param {Stroke} stroke */
  path(shape, colour, { fill = false, width = 1, dash = [] } = {}) {
    const { context } = this;
    Object.assign(context, { fillStyle: css(colour), strokeStyle: css(colour), lineWidth: width });
    context.setLineDash(dash);
    context[fill ? "fill" : "stroke"](new Path2D(shape));
  }

  /** @param {ImageData} image @param {number} x @param {number} y */
  image(image, x, y) {
    const { width, height } = image;
    if (this.sheet.width !== width || this.sheet.height !== height)
      Object.assign(this.sheet, { width, height });
    this.sheet.getContext("2d")?.putImageData(image, 0, 0);
    this.context.drawImage(this.sheet, x, y);
  }

  /** @param {[number, number, number, number]} box @param {() => void} draw What stays inside it. */
  inside(box, draw) {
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
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/** @param {ImageData} image @returns {Map<number, string[]>} Each colour's pixels, as few boxes. */
function boxesOf({ data, width, height }) {
  const [pixels, boxes] = [new Uint32Array(data.buffer), new Map()];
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

export class SvgPen {
  /** @param {number} width @param {number} height */
  constructor(width, height) {
    const viewBox = `0 0 ${width} ${height}`;
    this.root = svgElement("svg", { width, height, viewBox, style: `font: ${FONT}` });
    this.parent = this.root;
  }

  /** @type {CanvasPen["rect"]} */
  rect(x, y, width, height, colour, opacity = 1) {
    this.parent.append(svgElement("rect", { x, y, width, height, fill: css(colour), opacity }));
  }

  /** @type {CanvasPen["text"]} */
  text(text, x, y, colour, { room = 1e4, bold = false, end = false } = {}) {
    const setting = { "font-weight": bold ? 600 : 400, "text-anchor": end ? "end" : "start" };
    const made = svgElement("text", { x, y: y + 4, fill: css(colour), ...setting });
    // XML cannot hold these, not even escaped.
    made.textContent = fitted(text, room).replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, "\uFFFD");
    this.parent.append(made);
  }

  /** @type {CanvasPen["path"]} */
  path(shape, colour, { fill = false, width = 1, dash = [] } = {}) {
    const [inner, outer] = fill ? [css(colour), "none"] : ["none", css(colour)];
    const line = { "stroke-width": width, "stroke-dasharray": dash.join() || "none" };
    this.parent.append(svgElement("path", { d: shape, fill: inner, stroke: outer, ...line }));
  }

  /** @type {CanvasPen["image"]} */
  image(image, x, y) {
    const group = svgElement("g", {
      transform: `translate(${x} ${y})`,
      "shape-rendering": "crispEdges",
    });
    for (const [colour, boxes] of boxesOf(image))
      group.append(svgElement("path", { d: boxes.join(""), fill: css(colour) }));
    this.parent.append(group);
  }

  /** @type {CanvasPen["inside"]} */
  inside([x, y, width, height], draw) {
    const outer = this.parent;
    this.parent = svgElement("svg", {
      x,
      y,
      width,
      height,
      viewBox: [x, y, width, height].join(" "),
    });
    outer.append(this.parent);
    draw();
    this.parent = outer;
  }
}
