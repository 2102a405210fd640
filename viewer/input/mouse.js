// The pointer on the canvas: hover, click, drag and wheel.

import { outline, pinOf, toggle } from "../data/track_tree.js";
import { byId } from "../dom.js";
import {
  canvas,
  NAMES_WIDTH,
  plot,
  pointer,
  RULER_HEIGHT,
  scroller,
  timeAt,
} from "../render/geometry.js";
import { PIN_WIDTH } from "../render/track_labels.js";
import { choose, panBy, refresh, remember, showRange, track, view, zoomBy } from "../state.js";
import { chooseAt, nameTip, SLACK, spotAt, tipAt } from "./hit_test.js";
import { dragSelects } from "./toolbar.js";

/**
 * @typedef {object} Drag
 * @property {"zoom" | "pan" | "select"} does
 * @property {number} x
 * @property {number} lastX
 * @property {number} time
 * @property {import("../data/track_tree.js").Block | undefined} block The row that it began on.
 * @property {boolean} moved
 */

/** @type {Drag | null} */
let drag = null;

/** @param {PointerEvent} event */
function hover(event) {
  const [onNames, tip, isOver] = [
    event.offsetX < NAMES_WIDTH,
    byId("tip"),
    event.type !== "pointerleave",
  ];
  const spot = isOver && !drag ? spotAt(event.offsetX, event.offsetY) : null;
  tip.textContent = spot && (onNames ? nameTip(spot) : tipAt(spot));
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  const isPin = spot?.block.group && event.offsetX >= NAMES_WIDTH - PIN_WIDTH;
  canvas.style.cursor = onNames && (spot?.block.key || isPin) ? "pointer" : "";
  pointer.time = onNames || !isOver ? null : timeAt(event.offsetX);
  pointer.block = spot?.block ?? null;
  refresh("draw");
}

/** @param {PointerEvent} event */
function click({ offsetX, offsetY }) {
  const spot = spotAt(offsetX, offsetY);
  byId("tip").hidden = true;
  if (!spot) return;
  const { block } = spot;
  const onMap = block.type === "nodes" && block.open && offsetX > NAMES_WIDTH / 3;
  if (block.group && offsetX < NAMES_WIDTH && offsetX >= NAMES_WIDTH - PIN_WIDTH) {
    if (!view.pins.delete(pinOf(block))) view.pins.add(pinOf(block));
    refresh("layout");
  } else if ((offsetX < NAMES_WIDTH && !onMap) || block.type === "section") {
    // A header that has stuck to the top stays there when it closes.
    if (block.type === "section" && block.top < scroller.scrollTop)
      view.scroll = [block.section, 0];
    if (block.key) toggle(block.key);
  } else track(chooseAt(spot));
}

/** @param {PointerEvent} event */
function begin(event) {
  if (event.button === 2) return;
  const { offsetX: x, offsetY: y } = event;
  const selects = dragSelects() !== (event.ctrlKey || event.metaKey || event.altKey);
  const does = event.shiftKey || event.button === 1 ? "pan" : selects ? "select" : "zoom";
  drag = { does, x, lastX: x, time: timeAt(x), block: spotAt(x, y)?.block, moved: false };
  canvas.setPointerCapture(event.pointerId);
}

/** @param {Drag} drag @param {number} y @returns {[number, number]} From the ruler, it is every row. */
function rowsDragged({ block }, y) {
  const inside = Math.max(RULER_HEIGHT, Math.min(RULER_HEIGHT + plot.height - 1, y));
  const other = spotAt(NAMES_WIDTH, inside)?.block ?? outline.blocks[outline.blocks.length - 1];
  if (!block) return [0, outline.blocks[outline.blocks.length - 1].last];
  const [upper, lower] = other.first < block.first ? [other, block] : [block, other];
  return [upper.first, lower.last];
}

/** @param {PointerEvent} event */
function move(event) {
  if (drag && drag.x >= NAMES_WIDTH && outline.blocks.length > 0) {
    drag.moved ||= Math.abs(event.offsetX - drag.x) > SLACK;
    const time = Math.max(view.start, Math.min(view.stop, timeAt(event.offsetX)));
    if (drag.does === "pan") panBy((drag.lastX - event.offsetX) / plot.width);
    else if (drag.moved) pointer.dragged = [Math.min(drag.time, time), Math.max(drag.time, time)];
    if (drag.moved && drag.does === "select") pointer.rows = rowsDragged(drag, event.offsetY);
    drag.lastX = event.offsetX;
  }
  hover(event);
}

/** @param {PointerEvent} event */
function release(event) {
  const { dragged, rows } = pointer;
  if (event.type === "pointerup" && drag) {
    if (dragged && rows) {
      remember();
      choose({ range: [Math.floor(dragged[0]), Math.floor(dragged[1]) + 1], rows });
    } else if (dragged) showRange(...dragged);
    else if (!drag.moved) click(event);
  }
  [drag, pointer.dragged, pointer.rows, pointer.time] = [null, null, null, null];
  refresh("draw");
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  if (event.offsetX < NAMES_WIDTH) return;
  event.preventDefault();
  byId("tip").hidden = true;
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (isSideways) panBy(((event.deltaX || event.deltaY) * unit) / plot.width);
  else zoomBy(2 ** Math.max(-2, Math.min(2, (event.deltaY * unit) / 240)), timeAt(event.offsetX));
}

export function listenToMouse() {
  canvas.addEventListener("pointerdown", begin);
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointerleave", hover);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}
