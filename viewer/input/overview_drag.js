// A drag on the overview moves the view, resizes it, or chooses a new one. A click centres it.

import { index } from "../data/loader.js";
import { NAMES_WIDTH, plot } from "../render/geometry.js";
import { overviewCanvas, overviewX } from "../render/overview.js";
import { view } from "../state.js";
import { showRange } from "./zoom.js";

/** How many pixels from an edge of the view a drag may start, to move that edge. */
const HANDLE = 5;

/** @param {PointerEvent} event @returns {number} */
function overviewTime({ offsetX }) {
  const share = Math.max(0, Math.min(1, (offsetX - NAMES_WIDTH) / plot.width));
  return index.start + share * (index.stop - index.start);
}

/** @param {PointerEvent} event @returns {{cursor: string, endsAt: (time: number) => number[]}} */
function dragFrom(event) {
  const [{ start, stop }, x] = [view, event.offsetX];
  const began = overviewTime(event);
  const [from, to] = [overviewX(start), overviewX(stop)];
  const hasHandles = to - from >= 4 * HANDLE;
  if (hasHandles && Math.abs(x - from) <= HANDLE)
    return { cursor: "ew-resize", endsAt: (time) => [time, stop] };
  if (hasHandles && Math.abs(x - to) <= HANDLE)
    return { cursor: "ew-resize", endsAt: (time) => [start, time] };
  if (x >= from - HANDLE && x <= to + HANDLE && stop - start < index.stop - index.start)
    return { cursor: "grab", endsAt: (time) => [start + time - began, stop + time - began] };
  return { cursor: "crosshair", endsAt: (time) => [began, time] };
}

export function listenToOverview() {
  /** @type {ReturnType<typeof dragFrom> & {x: number, moved: boolean} | null} */
  let drag = null;
  overviewCanvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.offsetX < NAMES_WIDTH - HANDLE) return;
    drag = { x: event.offsetX, moved: false, ...dragFrom(event) };
    overviewCanvas.setPointerCapture(event.pointerId);
  });
  overviewCanvas.addEventListener("pointermove", (event) => {
    if (!drag) overviewCanvas.style.cursor = dragFrom(event).cursor;
    else if (drag.moved || Math.abs(event.offsetX - drag.x) > 2) {
      const ends = drag.endsAt(overviewTime(event));
      drag.moved = true;
      showRange(Math.min(...ends), Math.max(...ends), true);
    }
  });
  overviewCanvas.addEventListener("lostpointercapture", () => {
    drag = null;
  });
  overviewCanvas.addEventListener("pointerup", (event) => {
    const [time, half] = [overviewTime(event), (view.stop - view.start) / 2];
    if (drag && !drag.moved) showRange(time - half, time + half);
  });
}
