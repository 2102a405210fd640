// Paints bars and strips straight into pixels. A hundred thousand calls to a canvas take far
// longer than a frame, while this costs one step for each bar and each pixel.

import { scaleOf } from "../data/counters.js";
import { mapLines } from "../data/outliers.js";
import { activityOf, valueAt, viewColumns } from "../data/summed_counters.js";
import { layersOf } from "../data/tiles.js";
import { view } from "../state.js";
import { looksOf, pixel, STRIP_COLOURS } from "./colours.js";
import { hits, labelTest } from "./highlight.js";

/**
 * @typedef {import("../data/track_tree.js").Block} Block
 * @typedef {import("../data/track_tree.js").Group} Group
 * @typedef {import("../data/tiles.js").Layers} Layers
 * @typedef {ReturnType<typeof import("./colours.js").currentTheme>} Theme
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {Box & {label: import("../data/track_tree.js").Label, strong: boolean, isLit: boolean}} Caption
 */

const [NARROWEST_CAPTION, LOWEST_CAPTION, NARROWEST_PARTED] = [26, 10, 4];
const SHADES = 32;

/** One pane of a frame, to the right of the names. */
export class Raster {
  /** @param {ImageData} image @param {Theme} theme @param {import("../data/track_tree.js").Pane} pane */
  constructor(image, theme, { top, height, scroll }) {
    this.width = image.width;
    this.height = height;
    this.theme = theme;
    this.scroll = scroll;
    this.pixels = new Uint32Array(image.data.buffer, 4 * top * this.width, height * this.width);
    this.pixels.fill(pixel(theme.paper));
    /** From an idle node to a busy one. */
    this.shades = Uint32Array.from({ length: SHADES + 1 }, (_, shade) =>
      pixel(STRIP_COLOURS.processor, shade / SHADES, theme.panel),
    );
    /** @type {Map<Block, number>} The value at the top of each strip whose scale follows the view. */
    this.ceilings = new Map();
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
      if (block.type === "section" && !block.open)
        this.paintActivity(block.section, top + 3, top + block.height - 4);
      if (block.type === "nodes" && block.open) {
        for (const [y, { section }] of mapLines(block).entries())
          this.paintActivity(section, top + block.noteHeight + y, top + block.noteHeight + y + 1);
      }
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

  /** @param {number} section @param {number} top @param {number} bottom */
  paintActivity(section, top, bottom) {
    const { width, pixels, shades } = this;
    const [first, last] = [Math.max(0, top), Math.min(this.height, bottom)];
    if (first >= last) return;
    const [series, step] = [activityOf(section, width), (view.stop - view.start) / width];
    if (series.values.length === 0) return;
    for (let x = 0; x < width; x++) {
      // The root tells apart the small shares that most runs have.
      const share = Math.min(1, valueAt(series, view.start + (x + 0.5) * step) / 1000);
      pixels[first * width + x] = shades[Math.ceil(SHADES * Math.sqrt(share))];
    }
    for (let y = first + 1; y < last; y++)
      pixels.copyWithin(y * width, first * width, (first + 1) * width);
  }

  /** @param {Block} block @param {Group} group @param {Layers} layers */
  paintStrip(block, group, layers) {
    const { width, pixels } = this;
    const { means, maxima } = viewColumns(group, block.strip, layers, width);
    const room = block.stripHeight - block.noteHeight - 4;
    const floor = block.top - this.scroll + block.stripHeight - 2;
    const strip = group.strips[block.strip];
    // A rate has no limit, and finer bins have higher peaks.
    const top = strip.unit === "rate" ? Math.max(...maxima) : strip.top;
    this.ceilings.set(block, top);
    const { ceiling, isLine } = scaleOf({ ...strip, top });
    const colour = STRIP_COLOURS[strip.model ?? group.family];
    // Busy curves would outshine the few bars that are lit.
    const strength = group.family !== "memory" && labelTest(group) ? 0.3 : 1;
    const [solid, pale] = [1, 0.3].map((part) => pixel(colour, part * strength, this.theme.paper));
    for (let level = 0; !isLine && level < room; level++) {
      const [y, least] = [floor - level, (level * ceiling) / room];
      if (y < 0 || y >= this.height) continue;
      for (let x = 0; x < width; x++) {
        if (maxima[x] > least) pixels[y * width + x] = means[x] > least ? solid : pale;
      }
    }
    for (let [x, last] = [0, -1]; isLine && x < width; x++) {
      const level = Math.ceil((maxima[x] / ceiling) * (room - 1));
      const [low, high] =
        last < 0 ? [level, level] : [Math.min(level, last), Math.max(level, last)];
      for (let y = Math.max(0, floor - high); high > 0 && y <= floor - low && y < this.height; y++)
        pixels[y * width + x] = solid;
      last = level;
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
   * @param {import("../data/tiles.js").Bars} bars
   * @param {Group} group
   * @param {number} first The lane that `tops` starts with.
   * @param {Int32Array} tops
   * @param {Int32Array} heights By top line.
   */
  paintBars({ lane, start, stop, look, id }, group, first, tops, heights) {
    const { width, pixels } = this;
    const { bright, dim, lit } = looksOf(group, this.theme);
    const found = id && hits.ids;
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
      const isLit = (found ? found[id[at]] : lit[look[at]]) === 1;
      const colour = isLit ? bright[look[at]] : dim[look[at]];
      const strong = isLit && (look[at] & 3) === 0;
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
          isLit,
        });
      }
    }
  }
}
