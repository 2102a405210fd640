// The words of a row: its name to the left, and what its strip's scale is.

import { scaleOf, scaleText } from "../data/counters.js";
import { index } from "../data/loader.js";
import { figuresOf, mapLines } from "../data/outliers.js";
import { pinOf } from "../data/track_tree.js";
import { view } from "../state.js";
import { percent, size } from "../units.js";
import { ALARM } from "./colours.js";
import { NAMES_WIDTH, plot, pointer } from "./geometry.js";

/**
 * @typedef {import("../data/track_tree.js").Block} Block
 * @typedef {import("./renderers.js").Pen} Pen
 * @typedef {import("./raster.js").Theme} Theme
 */

/** The pin is at the right of a name. */
export const PIN_WIDTH = 20;
const LINE_HEIGHT = 14;
const MOST_NAMED = 5;
const MAP_NOTE = "a line for each node; stronger is busier";

/** @param {Pen} pen @param {Block} block @param {number} y @param {Theme} theme */
function drawPin(pen, block, y, theme) {
  const isPinned = view.pins.has(pinOf(block));
  if (!isPinned && pointer.block !== block) return;
  const shape = `M${NAMES_WIDTH - 15} ${y - 6}h8v2h-1v3l2 2v1h-4v5h-2v-5h-4v-1l2-2v-3h-1z`;
  pen.path(shape, isPinned ? theme.accent : theme.muted, { fill: true });
}

/** @param {Pen} pen @param {number} section @param {number} y @param {Theme} theme */
function drawFigures(pen, section, y, theme) {
  for (const [at, { text, oddness }] of figuresOf(section).entries()) {
    const setting = { end: true, bold: oddness > 0 };
    pen.text(text, NAMES_WIDTH - (at ? 6 : 68), y, oddness ? ALARM : theme.muted, setting);
  }
}

/** Marks the odd nodes beside their lines of the map, and names the oddest. @param {Pen} pen @param {Block} block @param {number} top */
function drawOddNodes(pen, block, top) {
  const lines = mapLines(block).map((line, at) => ({ ...line, y: block.noteHeight + at }));
  const odd = lines.filter(({ oddness }) => oddness > 0).sort((a, b) => b.oddness - a.oddness);
  /** @type {Map<number, number>} The height of each name, by section. */
  const named = new Map();
  for (const { section, oddness, y } of odd) {
    pen.rect(NAMES_WIDTH - 9, top + y, 8, 1, ALARM);
    const middle = Math.min(y, block.height - 7);
    const hasRoom = [...named.values()].every((other) => Math.abs(other - middle) >= LINE_HEIGHT);
    if (!hasRoom || named.has(section) || named.size === MOST_NAMED) continue;
    named.set(section, middle);
    const figure = figuresOf(section).find((own) => own.oddness === oddness);
    const text = `${index.sections[section].name}: ${figure?.text}`;
    pen.text(text, NAMES_WIDTH - 12, top + middle, ALARM, { end: true, bold: named.size === 1 });
  }
}

/**
 * @param {Pen} pen
 * @param {Block} block
 * @param {number} top
 * @param {number} edge The top of its pane, which a tall row's name stays below.
 * @param {Theme} theme
 */
export function drawName(pen, block, top, edge, theme) {
  const { type, height } = block;
  const indent = { section: 6, group: 16, nodes: 16, row: 28, loading: 0 }[type];
  const { band, panel, paper } = theme;
  pen.rect(0, top + height - 1, NAMES_WIDTH, 1, theme.rule);
  pen.rect(
    0,
    top,
    NAMES_WIDTH - 1,
    height - 1,
    { section: band, group: panel, nodes: panel, row: paper, loading: paper }[type],
  );
  const isTall = type === "row" || (type === "nodes" && block.open);
  const y = isTall ? Math.min(Math.max(top, edge), top + height - 19) + 10 : top + height / 2;
  const hasPin = block.group && (pointer.block === block || view.pins.has(pinOf(block)));
  const [x, room] = [indent + 12, NAMES_WIDTH - indent - 16 - (hasPin ? PIN_WIDTH - 4 : 0)];
  if (block.key) pen.text(block.open ? "▾" : "▸", indent, y, theme.muted);
  pen.text(block.name, x, y, theme.ink, { room, bold: type !== "row" });
  const strip = block.group?.strips[block.strip];
  if (strip?.unit === "bytes" && block.row && y + LINE_HEIGHT + 5 < top + height) {
    const share =
      strip.model === "static" && !index.isPartial
        ? `, ${percent(strip.top / (strip.capacity ?? 1))} full`
        : "";
    const peak = `peak ${index.isPartial ? "at least " : ""}${size(strip.top)}`;
    pen.text(peak + share, x, y + LINE_HEIGHT, theme.muted, { room });
  }
  if (type === "section") drawFigures(pen, block.section, y, theme);
  if (type === "nodes" && block.open) drawOddNodes(pen, block, top);
  if (block.group) drawPin(pen, block, y, theme);
}

/**
 * Says what a strip's top is, and draws its capacity.
 * @param {Pen} pen
 * @param {Block} block
 * @param {number} top
 * @param {number | undefined} highest Its highest value.
 * @param {Theme} theme
 */
export function drawScale(pen, block, top, highest, theme) {
  const strip = block.group?.strips[block.strip];
  if (block.noteHeight === 0) return;
  const text = strip ? scaleText({ ...strip, top: highest ?? strip.top }) : MAP_NOTE;
  pen.text(text, NAMES_WIDTH + 4, top + 7, theme.muted);
  if (!strip?.capacity || scaleOf(strip).isLine) return;
  const room = block.stripHeight - block.noteHeight - 4;
  const y =
    top + block.stripHeight - 2 - Math.round((room * strip.capacity) / scaleOf(strip).ceiling);
  const [colour, dash] = strip.model === "static" ? [ALARM, [6, 6]] : [theme.muted, [1, 3]];
  pen.path(`M${NAMES_WIDTH} ${y + 0.5}h${plot.width}`, colour, { dash });
}
