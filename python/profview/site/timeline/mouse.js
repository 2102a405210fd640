// The pointer on the canvas: hover, click, drag and wheel.

import {
  canvas,
  NAMES_WIDTH,
  plotWidth,
  pointer,
  RULER_HEIGHT,
  scroller,
  timeAt,
} from "./canvas.js";
import { byId } from "./dom.js";
import { select } from "./navigation.js";
import { blockAt, outline, toggle } from "./outline.js";
import { stripColumns } from "./raster.js";
import { panBy, refresh, showRange, track, view, zoomBy } from "./state.js";
import { bestBar, exactBars, layersOf } from "./tiles.js";
import { duration, percent, size } from "./units.js";

/** @typedef {{block: import("./outline.js").Block, y: number, time: number, slack: number}} Spot */

/** How many pixels a click may miss by, and a drag must cover. */
const SLACK = 3;
const STATE_NAMES = ["", "ready for ", "waiting for "];

/** @param {MouseEvent} event @returns {Spot | null} */
function spotOf({ offsetX, offsetY }) {
  const y = offsetY - RULER_HEIGHT + Math.round(scroller.scrollTop);
  if (offsetY < RULER_HEIGHT || y >= outline.height) return null;
  const block = outline.blocks[blockAt(y)];
  return {
    block,
    y: y - block.top,
    time: timeAt(offsetX),
    slack: timeAt(offsetX + SLACK) - timeAt(offsetX),
  };
}

/** @param {import("./tiles.js").Bars[]} layers @param {Spot} spot @returns {ReturnType<typeof bestBar>} */
function barAt(layers, { block, y, time, slack }) {
  return bestBar(layers, ({ lane, start, stop }, at) => {
    const own = lane[at] - block.firstLane;
    if (own < 0 || own >= block.laneCount) return Number.POSITIVE_INFINITY;
    const edge = Math.min(own, block.edges.length - 2);
    const [across, down] = [
      Math.max(0, start[at] - time, time - stop[at]) / slack,
      Math.max(0, block.edges[edge] - y - 0.5, y + 0.5 - block.edges[edge + 1]),
    ];
    return across <= 1 && down <= 1 ? across + down : Number.POSITIVE_INFINITY;
  });
}

/** @param {Spot} spot @returns {string} */
function tipAt(spot) {
  const { block, time, slack } = spot;
  if (!block.group) return "";
  const layers = layersOf(block.group.tiles, view.start, view.stop, plotWidth());
  if (spot.y < block.stripHeight) {
    const { unit, top, capacity } = block.group.strips[block.strip];
    const { means, maxima } = stripColumns(layers, block.strip, time, time + slack / SLACK, 1);
    if (unit === "rate") return `${size(means[0])}/s`;
    if (unit !== "bytes")
      return `${percent(means[0] / top)} busy${unit === "busy" ? `\nup to ${maxima[0]} of ${top} at once` : ""}`;
    return (
      size(maxima[0]) + (capacity ? `\n${percent(maxima[0] / capacity)} of ${size(capacity)}` : "")
    );
  }
  const found = barAt(layers.bars, spot);
  if (!found) return "";
  const { bars, at } = found;
  const isPath = block.group.family === "path";
  const state = isPath
    ? `${block.group.rows[bars.lane[at]].name}, `
    : STATE_NAMES[bars.look[at] & 3];
  const length = bars.id
    ? state + duration(bars.stop[at] - bars.start[at])
    : "among other small items; click, or zoom in";
  return [...block.group.labels[bars.look[at] >> 3], length].filter(Boolean).join("\n");
}

/** @param {PointerEvent} event */
function hover(event) {
  const [spot, onNames, tip] = [spotOf(event), event.offsetX < NAMES_WIDTH, byId("tip")];
  const isOver = event.type !== "pointerleave";
  tip.textContent =
    spot && isOver && !drag ? (onNames ? (spot.block.row?.name ?? "") : tipAt(spot)) : "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  canvas.style.cursor = onNames && spot?.block.key ? "pointer" : "";
  pointer.time = onNames || !isOver ? null : timeAt(event.offsetX);
  refresh("draw");
}

/** @param {PointerEvent} event */
async function click(event) {
  const spot = spotOf(event);
  if (!spot) return;
  const { block, time, slack } = spot;
  if (event.offsetX < NAMES_WIDTH || block.type === "section") {
    if (block.key) toggle(block.key);
  } else if (block.group && block.laneCount > 0) {
    const found = barAt(await exactBars(block.group.tiles, time - slack, time + slack), spot);
    select(found?.bars.id?.[found.at] ?? null, found && Math.round(time));
  }
}

/** @type {{x: number, lastX: number, pans: boolean, moved: boolean} | null} */
let drag = null;

/** @param {PointerEvent} event */
function move(event) {
  if (drag && drag.x >= NAMES_WIDTH) {
    drag.moved ||= Math.abs(event.offsetX - drag.x) > SLACK;
    if (drag.pans) panBy((drag.lastX - event.offsetX) / plotWidth());
    else if (drag.moved)
      pointer.dragged = [timeAt(drag.x), timeAt(Math.max(NAMES_WIDTH, event.offsetX))];
    drag.lastX = event.offsetX;
  }
  hover(event);
}

/** @param {PointerEvent} event */
function release(event) {
  if (event.type === "pointerup" && drag) {
    if (pointer.dragged) showRange(Math.min(...pointer.dragged), Math.max(...pointer.dragged));
    else if (!drag.moved) track(click(event));
  }
  [drag, pointer.dragged, pointer.time] = [null, null, null];
  refresh("draw");
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  if (event.offsetX < NAMES_WIDTH) return;
  event.preventDefault();
  byId("tip").hidden = true;
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (isSideways) panBy(((event.deltaX || event.deltaY) * unit) / plotWidth());
  else zoomBy(2 ** Math.max(-2, Math.min(2, (event.deltaY * unit) / 240)), timeAt(event.offsetX));
}

export function listenToMouse() {
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button === 2) return;
    drag = {
      x: event.offsetX,
      lastX: event.offsetX,
      pans: event.shiftKey || event.button === 1,
      moved: false,
    };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointerleave", hover);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}
