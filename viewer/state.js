// What the user is looking at. `input/url.js` keeps `view` in the page's address.

/** One thing is selected at a time: an item, a range, a moment of a memory, or a gap. */
function emptySelection() {
  return {
    item: /** @type {number | null} */ (null),
    /** The moment at which the item was clicked. */
    clickTime: /** @type {number | null} */ (null),
    range: /** @type {Span | null} */ (null),
    holdersTime: /** @type {number | null} */ (null),
    gapTime: /** @type {number | null} */ (null),
    /** The first and last track id of a range, a moment or a gap, or null for all rows. */
    trackIds: /** @type {[number, number] | null} */ (null),
  };
}

/** An item is highlighted if it has one of these lines or tasks, one of these kinds or tags, and this node. */
export function emptyHighlight() {
  return {
    source: "",
    otherSources: /** @type {Set<string>} */ (new Set()),
    task: "",
    /** "waits" or "copies", if all of those are highlighted too. */
    effect: "",
    onlyKinds: /** @type {Set<string>} */ (new Set()),
    onlyNode: /** @type {number | null} */ (null),
  };
}

export const view = {
  start: 0,
  stop: 1,
  ...emptySelection(),
  ...emptyHighlight(),
  totalsTab: "",
  query: "",
  /** The category that the results are narrowed to, "all", or "" for the first that has any. */
  category: "",
  showsSource: false,
  showsPath: false,
  /** The position of the finding that is shown, for the report around the viewer. */
  finding: "",
  findingSpan: /** @type {Span | null} */ (null),
  /** The groups and rows that stay at the top, as `pinKey` names them. */
  pins: /** @type {Set<string>} */ (new Set()),
  /** The nodes to show, such as "0,2-5", and the names of the groups to hide. */
  nodes: "",
  hidden: /** @type {Set<string>} */ (new Set()),
  /** Whether groups start closed, and the tracks that are the opposite of how they start. */
  folded: false,
  toggled: /** @type {Set<string>} */ (new Set()),
  heightScale: 1,
  /** The section at the top, and how many of its pixels have scrolled away. */
  scroll: /** @type {[number, number]} */ ([0, 0]),
};

/** `main.js` listens here for what needs doing again. */
export const refreshes = new EventTarget();

/** @param {"draw" | "layout" | "panels"} what */
export function refresh(what) {
  refreshes.dispatchEvent(new Event(what));
}

/** @returns {ReturnType<typeof emptySelection>} */
export function currentSelection() {
  const { item, clickTime, range, holdersTime, gapTime, trackIds } = view;
  return { item, clickTime, range, holdersTime, gapTime, trackIds };
}

/** @returns {boolean} */
export function hasSelection() {
  return [view.item, view.range, view.holdersTime, view.gapTime].some((part) => part !== null);
}

/** Replaces the selection. @param {Partial<ReturnType<typeof emptySelection>>} selection */
export function select(selection) {
  Object.assign(view, emptySelection(), selection);
  refresh("panels");
}

/** @param {Partial<typeof view>} changes */
export function updateView(changes) {
  Object.assign(view, changes);
  refresh("layout");
  refresh("panels");
}

/** Where the mouse is, and what it is dragging out. A drag has track ids only if it selects. */
export const pointer = {
  time: /** @type {number | null} */ (null),
  track: /** @type {Track | null} */ (null),
  draggedSpan: /** @type {Span | null} */ (null),
  draggedIds: /** @type {[number, number] | null} */ (null),
};

/** What the selection's panel has found for the frame to draw. */
export const overlay = {
  arrows: /** @type {import("./data/relations.js").Arrow[]} */ ([]),
  gap: /** @type {Span | null} */ (null),
};
