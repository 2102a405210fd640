// Paints bars and curves straight into an image's pixels. A view may hold 100,000 bars, and so
// many calls to a canvas take far longer than a frame. Here each lane is painted as a single line
// of pixels, which is then copied down to the lane's height. So the cost is one step for each bar
// and each pixel. Text and outlines are only collected, for `frame.js` to draw on top.

import { labelOf, RUNNING, stateOf, WAITING } from "../data/bars.js";
import { nodeMapLines } from "../data/outliers.js";
import { activityOf, FULLY_BUSY, valueAt, viewColumns } from "../data/summed_counters.js";
import { layersInView } from "../data/tiles.js";
import { view } from "../state.js";
import { COUNTER_COLOURS, pixel } from "./colours.js";
import { scaleOf } from "./counter_scale.js";
import { highlightTest, isHighlightEmpty, searchMatches, styleTableOf } from "./highlight.js";
import { isInternal } from "./layout.js";

/**
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {Box & {label: Label, isSolid: boolean, isHighlighted: boolean, isWaiting: boolean}} Caption
 */

/** A bar needs this many pixels to show its name, and to leave a pixel before the next bar. */
const CAPTION_WIDTH = 26;
const CAPTION_HEIGHT = 10;
const SEPARATED_WIDTH = 4;
const SHADES = 32;

/** The pixels of one viewport, to the right of the names. */
export class Raster {
  /** @type {Map<Track, number>} Each counter's maximum, which for a rate depends on the view. */
  counterMax = new Map();
  /** @type {Caption[]} The bars that have room for their names. */
  captions = [];
  /** @type {Box[]} The bars of the selected item. */
  selectedBoxes = [];

  /** @param {ImageData} image @param {Theme} theme @param {Viewport} viewport */
  constructor(image, theme, { top, height, scroll }) {
    this.width = image.width;
    this.height = height;
    this.theme = theme;
    this.scroll = scroll;
    this.pixels = new Uint32Array(image.data.buffer, 4 * top * this.width, height * this.width);
    this.pixels.fill(pixel(theme.background));
    /** The colours from an idle node to a busy one. */
    this.shades = Uint32Array.from({ length: SHADES + 1 }, (_, shade) =>
      pixel(COUNTER_COLOURS.processor, shade / SHADES, theme.group),
    );
  }

  /** @param {number} top @param {number} bottom @param {number} colour */
  fillLines(top, bottom, colour) {
    const offset = (/** @type {number} */ y) => Math.max(0, Math.min(this.height, y)) * this.width;
    this.pixels.fill(pixel(colour), offset(top), offset(bottom));
  }

  /** Copies the line at `top` to those below it. @param {number} top @param {number} bottom */
  copyDown(top, bottom) {
    const { pixels, width } = this;
    for (let y = top + 1; y < bottom; y++)
      pixels.copyWithin(y * width, top * width, (top + 1) * width);
  }

  /** @param {Track[]} tracks */
  paint(tracks) {
    const { theme } = this;
    for (const track of tracks) {
      const { type, open, noteHeight } = track;
      const top = track.top - this.scroll;
      const bottom = top + track.height;
      if (type === "section" || type === "group") this.fillLines(top, bottom, theme[type]);
      this.fillLines(bottom - 1, bottom, type === "section" ? theme.background : theme.border);
      if (type === "section" && !open) this.paintActivity(track.section, top + 3, bottom - 4);
      if (type === "nodes" && open) {
        for (const [y, { section }] of nodeMapLines(track).entries())
          this.paintActivity(section, top + noteHeight + y, top + noteHeight + y + 1);
      }
    }
    for (const group of new Set(tracks.map((track) => track.group))) {
      if (!group) continue;
      const ofGroup = tracks.filter((track) => track.group === group);
      const layers = layersInView(group.rootTile, this.width);
      for (const track of ofGroup) if (track.counter >= 0) this.paintCounter(track, group, layers);
      const withLanes = ofGroup.filter((track) => track.laneCount > 0);
      if (withLanes.length > 0) this.paintLanes(withLanes, group, layers);
    }
  }

  /** Shades by how busy a node is. @param {number} section @param {number} top @param {number} bottom */
  paintActivity(section, top, bottom) {
    const { width, pixels, shades } = this;
    const [first, end] = [Math.max(0, top), Math.min(this.height, bottom)];
    const series = first < end && activityOf(section, width);
    if (!series) return;
    const step = (view.stop - view.start) / width;
    for (let x = 0; x < width; x++) {
      // The square root tells apart the small shares that most runs have.
      const share = Math.min(1, valueAt(series, view.start + (x + 0.5) * step) / FULLY_BUSY);
      pixels[first * width + x] = shades[Math.ceil(SHADES * Math.sqrt(share))];
    }
    this.copyDown(first, end);
  }

  /**
   * Paints a thin line, or an area that is solid up to the mean and pale up to the maximum.
   * @param {Track} track @param {Group} group @param {Layers} layers
   */
  paintCounter(track, group, layers) {
    const { width, height, pixels } = this;
    const { means, maxima } = viewColumns(group, track.counter, layers, width);
    const levels = track.counterHeight - track.noteHeight - 4;
    const floor = track.top - this.scroll + track.counterHeight - 2;
    const counter = group.counters[track.counter];
    // A rate has no limit, and finer bins have higher peaks, so its scale follows the view.
    const max = counter.unit === "rate" ? Math.max(...maxima) : counter.max;
    this.counterMax.set(track, max);
    const { topValue, isLine } = scaleOf({ ...counter, max });
    const colour =
      COUNTER_COLOURS[counter.model ?? (isInternal(group) ? "internal" : group.family)];
    // Busy curves would draw the eye away from a few highlighted bars.
    const opacity =
      group.family !== "memory" && highlightTest(group) && !isHighlightEmpty() ? 0.3 : 1;
    const solid = pixel(colour, opacity, this.theme.background);
    const pale = pixel(colour, 0.3 * opacity, this.theme.background);
    if (isLine) {
      const levelAt = (/** @type {number} */ x) => Math.ceil((maxima[x] / topValue) * (levels - 1));
      for (let x = 0; x < width; x++) {
        const [before, level] = [levelAt(Math.max(0, x - 1)), levelAt(x)];
        const [low, high] = [Math.min(before, level), Math.max(before, level)];
        for (let y = Math.max(0, floor - high); high > 0 && y <= floor - low && y < height; y++)
          pixels[y * width + x] = solid;
      }
      return;
    }
    for (let level = 0; level < levels; level++) {
      const y = floor - level;
      const value = (level * topValue) / levels;
      if (y < 0 || y >= height) continue;
      for (let x = 0; x < width; x++)
        if (maxima[x] > value) pixels[y * width + x] = means[x] > value ? solid : pale;
    }
  }

  /** @param {Track[]} tracks @param {Group} group @param {Layers} layers */
  paintLanes(tracks, group, layers) {
    const firstLane = tracks[0].firstLane;
    const last = tracks[tracks.length - 1];
    const tops = new Int32Array(last.firstLane + last.laneCount - firstLane).fill(-1);
    const heights = new Int32Array(this.height);
    for (const track of tracks) {
      for (let lane = 0; lane < track.laneCount; lane++) {
        const edge = Math.min(lane, track.edges.length - 2);
        const from = Math.floor(track.top - this.scroll + track.edges[edge]);
        const to = Math.floor(track.top - this.scroll + track.edges[edge + 1]);
        // A lane of 3 pixels or more leaves its last line empty.
        const bottom = Math.min(this.height, Math.max(from + 1, to - Number(to - from > 2)));
        if (bottom <= 0 || from >= this.height) continue;
        const y = Math.max(0, from);
        tops[track.firstLane + lane - firstLane] = y;
        heights[y] = Math.max(heights[y], bottom - y);
      }
    }
    for (const bars of layers.bars) this.paintBars(bars, group, firstLane, tops, heights);
    for (const [y, height] of heights.entries()) this.copyDown(y, y + height);
  }

  /**
   * @param {Bars} bars @param {Group} group @param {number} firstLane
   * @param {Int32Array} tops The top line of each lane from `firstLane` on, or -1 if out of view.
   * @param {Int32Array} heights The height of the lane that starts at each line.
   */
  paintBars({ lane, start, stop, style, id }, group, firstLane, tops, heights) {
    const { width, pixels } = this;
    const { start: left, stop: right } = view;
    const scale = width / (right - left);
    const table = styleTableOf(group, this.theme);
    const areItems = group.family !== "python";
    const matches = areItems && id && searchMatches.ids;
    const empty = pixel(this.theme.background);
    for (let at = 0; at < lane.length; at++) {
      const position = lane[at] - firstLane;
      const y = position >= 0 && position < tops.length ? tops[position] : -1;
      if (y < 0 || stop[at] < left || start[at] > right) continue;
      const x = Math.min(width - 1, Math.max(0, Math.floor((start[at] - left) * scale)));
      const length = Math.max(1, Math.min(width, Math.floor((stop[at] - left) * scale)) - x);
      const offset = y * width + x;
      const isHighlighted = (matches ? matches[id[at]] : table.isHighlighted[style[at]]) === 1;
      const colour = (isHighlighted ? table.normal : table.dimmed)[style[at]];
      const isSolid = isHighlighted && stateOf(style[at]) === RUNNING;
      // Where several bars start in one pixel, a pale one does not cover the others.
      if (isSolid || pixels[offset] === empty || group.family === "path") pixels[offset] = colour;
      const isSeparated = id !== null && length >= SEPARATED_WIDTH && stop[at] < right;
      if (length > 1) pixels.fill(colour, offset + 1, offset + length - Number(isSeparated));
      if (id === null) continue;
      const height = heights[y];
      if (areItems && id[at] === view.item)
        this.selectedBoxes.push({ x, y, width: length, height });
      if (length >= CAPTION_WIDTH && height >= CAPTION_HEIGHT) {
        const label = group.labels[labelOf(style[at])];
        const isWaiting = stateOf(style[at]) === WAITING;
        this.captions.push({
          x,
          y,
          width: length,
          height,
          label,
          isSolid,
          isHighlighted,
          isWaiting,
        });
      }
    }
  }
}
