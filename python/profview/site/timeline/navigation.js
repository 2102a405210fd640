// Goes to an item or a row, and keeps the place while the layout changes.

import { RULER_HEIGHT, scroller } from "./canvas.js";
import { byId } from "./dom.js";
import { loadItem } from "./items.js";
import { blockAt, layOut, outline, uncover } from "./outline.js";
import { refresh, remember, showAround, track, view } from "./state.js";

/** @param {number} section @returns {number | undefined} */
function topOf(section) {
  return outline.blocks.find((block) => block.section >= section)?.top;
}

/** Where the scroller was last put, or seen. */
let knownTop = 0;

/** Notes where the user has scrolled to. */
export function noteScroll() {
  if (scroller.scrollTop === knownTop) return;
  knownTop = scroller.scrollTop;
  const section = outline.blocks[blockAt(knownTop)]?.section ?? 0;
  view.scroll = [section, Math.round(knownTop - (topOf(section) ?? 0))];
}

/** Lays the timeline out again, with the same thing at its top. */
export function layOutInPlace() {
  layOut();
  byId("spacer").style.height =
    `${Math.max(0, outline.height + RULER_HEIGHT - scroller.clientHeight)}px`;
  scroller.scrollTop = (topOf(view.scroll[0]) ?? 0) + view.scroll[1];
  knownTop = scroller.scrollTop;
}

/** Brings a row into view, or else its node. @param {number | null} node @param {string | null} name */
export async function showRow(node, name) {
  const block = await uncover(node, name);
  if (!block) return;
  const [top, room] = [block.top - scroller.scrollTop, scroller.clientHeight - RULER_HEIGHT];
  if (top >= 0 && top + block.height <= room) return;
  view.scroll = [
    block.section,
    Math.max(0, Math.round(block.top - (topOf(block.section) ?? 0) - room / 3)),
  ];
  refresh("layout");
}

/** @param {number | null} id @param {number | null} [at] The moment at which it was clicked. */
export function select(id, at = null) {
  Object.assign(view, { item: id, at });
  refresh("panels");
}

/** Selects an item, and zooms to it. @param {number} id */
export function showItem(id) {
  remember();
  select(id, id === view.item ? view.at : null);
  track(
    loadItem(id).then((item) => {
      if (item?.Start === undefined || view.item !== id) return undefined;
      showAround(
        item.Start,
        Math.max(
          item.Start + item.Duration,
          (item.GpuStart ?? item.Start) + (item.GpuDuration ?? 0),
        ),
      );
      return showRow(item.Node ?? null, item.Row);
    }),
  );
}
