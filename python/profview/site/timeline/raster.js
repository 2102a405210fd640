// Paints bars and strips straight into pixels. A hundred thousand calls to a canvas take far
// longer than a frame, while this costs one step for each bar and each pixel.

import { looksOf, pixel, STRIP_COLOURS } from "./colours.js";
import { view } from "./state.js";
import { layersOf } from "./tiles.js";

/**
 * @typedef {import("./outline.js").Block} Block
 * @typedef {import("./outline.js").Group} Group
 * @typedef {import("./tiles.js").Layers} Layers
 * @typedef {ReturnType<typeof import("./colours.js").currentTheme>} Theme
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {Box & {label: [string, string], strong: boolean}} Caption
 */

const [NARROWEST_CAPTION, LOWEST_CAPTION, NARROWEST_PARTED] = [26, 10, 4];
/** A capacity further than this above the data would flatten it, and is only named. */
const MOST_HEADROOM = 10;

/** @param {import("./outline.js").Strip} strip @returns {number} The value at a strip's top. */
export function ceilingOf({ top, capacity }) {
  return capacity && capacity > top && capacity <= MOST_HEADROOM * top ? capacity : top || 1;
}

/**
 * One strip's mean and maximum in each of `width` columns of a stretch of time.
 * @param {Layers} layers
 * @param {number} strip
 * @param {number} start
 * @param {number} stop
 * @param {number} width
 * @returns {{means: Float64Array, maxima: Float64Array}}
 */
export function stripColumns(layers, strip, start, stop, width) {
  const [means, maxima, scale] = [
    new Float64Array(width),
    new Float64Array(width),
    width / (stop - start),
  ];
  for (const { time, max, mean, stop: end } of layers.strips.map((strips) => strips[strip])) {
    for (let at = 0; at < time.length && time[at] <= stop; at++) {
      const from = Math.max(0, (time[at] - start) * scale);
      const to = Math.min(width, ((at + 1 < time.length ? time[at + 1] : end) - start) * scale);
      if (to < from || to === 0 || max[at] === 0) continue;
      let x = Math.min(width - 1, Math.floor(from));
      do {
        means[x] += mean[at] * (Math.min(x + 1, to) - Math.max(x, from));
        maxima[x] = Math.max(maxima[x], max[at]);
      } while (++x < to);
    }
  }
  return { means, maxima };
}

/** One frame of the area to the right of the names. */
export class Raster {
  /** @param {ImageData} image @param {Theme} theme @param {number} scroll */
  constructor(image, theme, scroll) {
    this.width = image.width;
    this.height = image.height;
    this.theme = theme;
    this.scroll = scroll;
    this.pixels = new Uint32Array(image.data.buffer).fill(pixel(theme.paper));
    /** @type {Caption[]} The bars that have room for their names. */
    this.captions = [];
    /** @type {Box[]} The bars of the selected item. */
    this.selection = [];
  }

  /** @param {number} top @param {number} bottom @param {number} colour */
  fillLines(top, bottom, colour) {
    const line = (/** @type {number} */ y) => Math.max(0, Math.min(this.height, y)) * this.width;
    this.pixels.fill(colour, line(top), line(bottom));
  }

  /** @param {Block[]} blocks Those that are in view. */
  paint(blocks) {
    const { theme } = this;
    for (const block of blocks) {
      const top = block.top - this.scroll;
      if (block.type === "section") this.fillLines(top, top + block.height, pixel(theme.band));
      if (block.type === "group") this.fillLines(top, top + block.height, pixel(theme.panel));
      this.fillLines(
        top + block.height - 1,
        top + block.height,
        pixel(block.type === "section" ? theme.paper : theme.rule),
      );
    }
    for (const group of new Set(blocks.map((block) => block.group))) {
      if (!group) continue;
      const own = blocks.filter((block) => block.group === group);
      const layers = layersOf(group.tiles, view.start, view.stop, this.width);
      for (const block of own) if (block.strip >= 0) this.paintStrip(block, group, layers);
      this.paintLanes(
        own.filter((block) => block.laneCount > 0),
        group,
        layers,
      );
    }
  }

  /** @param {Block} block @param {Group} group @param {Layers} layers */
  paintStrip(block, group, layers) {
    const { width, pixels } = this;
    const { means, maxima } = stripColumns(layers, block.strip, view.start, view.stop, width);
    const [room, floor] = [block.stripHeight - 4, block.top - this.scroll + block.stripHeight - 2];
    const scale = room / ceilingOf(group.strips[block.strip]);
    const colour = STRIP_COLOURS[group.family];
    const [solid, pale] = [pixel(colour), pixel(colour, 0.3, this.theme.paper)];
    for (let level = 0; level < room; level++) {
      const y = floor - level;
      if (y < 0 || y >= this.height) continue;
      for (let x = 0; x < width; x++) {
        if (maxima[x] * scale > level)
          pixels[y * width + x] = means[x] * scale > level ? solid : pale;
      }
    }
  }

  /**
   * Paints the top line of each lane, and then copies it down.
   * @param {Block[]} blocks
   * @param {Group} group
   * @param {Layers} layers
   */
  paintLanes(blocks, group, layers) {
    if (blocks.length === 0) return;
    const [first, last] = [blocks[0].firstLane, blocks[blocks.length - 1]];
    const tops = new Int32Array(last.firstLane + last.laneCount - first).fill(-1);
    const heights = new Int32Array(this.height);
    for (const { top, edges, firstLane, laneCount } of blocks) {
      for (let lane = 0; lane < laneCount; lane++) {
        const edge = Math.min(lane, edges.length - 2);
        const [from, to] = [
          Math.floor(top - this.scroll + edges[edge]),
          Math.floor(top - this.scroll + edges[edge + 1]),
        ];
        const bottom = Math.min(this.height, Math.max(from + 1, to - Number(to - from > 2)));
        if (bottom <= 0 || from >= this.height) continue;
        const y = Math.max(0, from);
        tops[firstLane + lane - first] = y;
        heights[y] = Math.max(heights[y], bottom - y);
      }
    }
    for (const bars of layers.bars) this.paintBars(bars, group, first, tops, heights);
    for (const [y, height] of heights.entries()) {
      for (let line = y + 1; line < y + height; line++) {
        this.pixels.copyWithin(line * this.width, y * this.width, (y + 1) * this.width);
      }
    }
  }

  /**
   * @param {import("./tiles.js").Bars} bars
   * @param {Group} group
   * @param {number} first The lane that `tops` starts with.
   * @param {Int32Array} tops
   * @param {Int32Array} heights By top line.
   */
  paintBars({ lane, start, stop, look, id }, group, first, tops, heights) {
    const { width, pixels } = this;
    const looks = looksOf(group, this.theme);
    const [paper, zero, end, scale] = [
      pixel(this.theme.paper),
      view.start,
      view.stop,
      width / (view.stop - view.start),
    ];
    for (let at = 0; at < lane.length; at++) {
      const own = lane[at] - first;
      if (own < 0 || own >= tops.length || tops[own] < 0 || stop[at] < zero || start[at] > end)
        continue;
      const y = tops[own];
      const x = Math.min(width - 1, Math.max(0, Math.floor((start[at] - zero) * scale)));
      const length = Math.max(1, Math.min(width, Math.floor((stop[at] - zero) * scale)) - x);
      const from = y * width + x;
      const colour = looks.pixels[look[at]];
      const strong = looks.strong[look[at]] === 1;
      if (strong || pixels[from] === paper || group.family === "path") pixels[from] = colour;
      if (length > 1)
        pixels.fill(
          colour,
          from + 1,
          from + length - Number(id !== null && length >= NARROWEST_PARTED && stop[at] < end),
        );
      if (id === null) continue;
      if (id[at] === view.item) this.selection.push({ x, y, width: length, height: heights[y] });
      if (length >= NARROWEST_CAPTION && heights[y] >= LOWEST_CAPTION) {
        this.captions.push({
          x,
          y,
          width: length,
          height: heights[y],
          label: group.labels[look[at] >> 3],
          strong,
        });
      }
    }
  }
}
