// The pointer on the canvas: hover, click, drag and wheel.

import { labelOf } from "../data/bars.js";
import { peakIn } from "../data/counters.js";
import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { exactBars } from "../data/tiles.js";
import { splitTrackId } from "../data/track_ids.js";
import { byId } from "../dom.js";
import { workAround } from "../panels/gap.js";
import { canvas, NAMES_WIDTH, plot, RULER_HEIGHT, scroller, timeAt } from "../render/geometry.js";
import { searchFor, showLine } from "../render/highlight.js";
import { pinKey, scrolling } from "../render/layout.js";
import { PIN_WIDTH } from "../render/track_labels.js";
import { pointer, refresh, select, view } from "../state.js";
import { barAt, hitAt, nodeSectionAt, TOLERANCE } from "./hit_test.js";
import { showRow, toggle } from "./navigation.js";
import { selectStepAt } from "./step_controls.js";
import { dragSelects } from "./toolbar.js";
import { tooltipAt } from "./tooltip.js";
import { panBy, pushUndo, showRange, zoomBy } from "./zoom.js";

/**
 * @typedef {{x: number, time: number, track: Track | undefined}} DragStart
 * @type {DragStart & {action: "zoom" | "pan" | "select", lastX: number, moved: boolean} | null}
 */
let drag = null;

/** @param {Hit | null} hit @param {number} x @returns {boolean} */
function isOnPin(hit, x) {
  return Boolean(hit?.track.group) && x >= NAMES_WIDTH - PIN_WIDTH && x < NAMES_WIDTH;
}

/** @param {PointerEvent} event */
function hover({ type, offsetX, offsetY, clientX, clientY }) {
  const isOnName = offsetX < NAMES_WIDTH;
  const isOver = type !== "pointerleave";
  const hit = isOver && !drag ? hitAt(offsetX, offsetY) : null;
  const tooltip = byId("tooltip");
  tooltip.textContent = hit && tooltipAt(hit, isOnName);
  tooltip.hidden = !tooltip.textContent;
  tooltip.style.left = `${Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.min(clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
  canvas.style.cursor = (isOnName && hit?.track.foldKey) || isOnPin(hit, offsetX) ? "pointer" : "";
  pointer.time = isOnName || !isOver ? null : timeAt(offsetX);
  pointer.track = hit?.track ?? null;
  refresh("draw");
}

/** Searches for a function, or shows a line with all that it launched. @param {Hit} hit @param {Group} group */
async function selectPython(hit, group) {
  const { time, tolerance } = hit;
  const bar = barAt(await exactBars(group.rootTile, time - tolerance, time + tolerance), hit);
  const label = bar && group.labels[labelOf(bar.bars.style[bar.at])];
  if (label?.kind === "function") searchFor(`"${label.name}"`);
  else if (label?.note) showLine(label.note);
}

/** Selects a step, a bar, a moment of a memory or a gap, or goes to a node of the map. @param {Hit} hit */
async function selectAt(hit) {
  const { track, tolerance } = hit;
  const { group } = track;
  const time = Math.round(hit.time);
  const section = nodeSectionAt(hit);
  /** @type {[number, number]} */
  const trackIds = [track.firstId, track.lastId];
  if (track.type === "steps") return selectStepAt(time);
  if (group?.family === "python") return selectPython(hit, group);
  if (section !== undefined) return showRow(index.sections[section].node, null);
  if (group?.family === "memory" && hit.y < track.counterHeight) {
    // A column of pixels shows its peak, so that is the moment that the user means.
    const columnEnd = time + Math.max(1, tolerance / TOLERANCE);
    const peak = await peakIn(group, track.counter, time, columnEnd);
    return select({ holdersTime: peak.time, trackIds });
  }
  if (!group || (track.laneCount === 0 && track.type !== "row")) return;
  const bar = barAt(await exactBars(group.rootTile, time - tolerance, time + tolerance), hit);
  if (bar) return select({ item: bar.bars.id?.[bar.at], clickTime: time });
  if (!["processor", "channel"].includes(group.family)) return select({});
  const [before] = await workAround(group, splitTrackId(track.firstId)[2], time);
  select(before && before.stop > time ? {} : { gapTime: time, trackIds });
}

/** @param {PointerEvent} event */
function click({ offsetX, offsetY }) {
  const hit = hitAt(offsetX, offsetY);
  byId("tooltip").hidden = true;
  if (!hit) return;
  const { track } = hit;
  const isOnMap = track.type === "nodes" && track.open && offsetX > NAMES_WIDTH / 3;
  if (isOnPin(hit, offsetX)) {
    if (!view.pins.delete(pinKey(track))) view.pins.add(pinKey(track));
    refresh("layout");
  } else if ((offsetX < NAMES_WIDTH && !isOnMap) || track.type === "section") {
    // A header that has stuck to the top stays there when it closes.
    if (track.type === "section" && track.top < scroller.scrollTop)
      view.scroll = [track.section, 0];
    if (track.foldKey) toggle(track.foldKey);
  } else addPending(selectAt(hit));
}

/** @param {PointerEvent} event */
function press(event) {
  if (event.button === 2) return;
  const { offsetX: x, offsetY: y } = event;
  const selects = dragSelects() !== (event.ctrlKey || event.metaKey || event.altKey);
  const action = event.shiftKey || event.button === 1 ? "pan" : selects ? "select" : "zoom";
  drag = { action, x, lastX: x, time: timeAt(x), track: hitAt(x, y)?.track, moved: false };
  canvas.setPointerCapture(event.pointerId);
}

/**
 * The track ids that a drag covers. One that starts on the ruler or the steps covers every row.
 * @param {Track | undefined} start @param {number} y @returns {[number, number]}
 */
function draggedIds(start, y) {
  const last = scrolling.tracks[scrolling.tracks.length - 1];
  if (!start || start.type === "steps") return [0, last.lastId];
  const inside = Math.max(RULER_HEIGHT, Math.min(RULER_HEIGHT + plot.height - 1, y));
  const end = hitAt(NAMES_WIDTH, inside)?.track ?? last;
  if (end.type === "steps") return [0, start.lastId];
  return end.firstId < start.firstId ? [end.firstId, start.lastId] : [start.firstId, end.lastId];
}

/** @param {PointerEvent} event */
function move(event) {
  if (drag && drag.x >= NAMES_WIDTH && scrolling.tracks.length > 0) {
    drag.moved ||= Math.abs(event.offsetX - drag.x) > TOLERANCE;
    const time = Math.max(view.start, Math.min(view.stop, timeAt(event.offsetX)));
    if (drag.action === "pan") panBy((drag.lastX - event.offsetX) / plot.width);
    else if (drag.moved) {
      pointer.draggedSpan = [Math.min(drag.time, time), Math.max(drag.time, time)];
      if (drag.action === "select") pointer.draggedIds = draggedIds(drag.track, event.offsetY);
    }
    drag.lastX = event.offsetX;
  }
  hover(event);
}

/** @param {PointerEvent} event */
function release(event) {
  const { draggedSpan: span, draggedIds: trackIds } = pointer;
  if (event.type === "pointerup" && drag) {
    if (span && trackIds) {
      pushUndo();
      select({ range: [Math.floor(span[0]), Math.floor(span[1]) + 1], trackIds });
    } else if (span) showRange(...span);
    else if (!drag.moved) click(event);
  }
  drag = pointer.draggedSpan = pointer.draggedIds = pointer.time = null;
  refresh("draw");
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  if (event.offsetX < NAMES_WIDTH) return;
  event.preventDefault();
  byId("tooltip").hidden = true;
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (isSideways) panBy(((event.deltaX || event.deltaY) * unit) / plot.width);
  else zoomBy(2 ** Math.max(-2, Math.min(2, (event.deltaY * unit) / 240)), timeAt(event.offsetX));
}

export function listenToMouse() {
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointerleave", hover);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}
