// A run may have millions of bars, too many to load or draw at once. So each group's data is a tree
// of tiles, where the root covers the whole run and each child a part of its parent's time. A bar
// is stored exactly in the first tile where it is wide enough to see. A tile with children also
// has a coarse summary of their bars and counters. A view goes down the tree only until those
// summaries are as fine as its pixels.

import { view } from "../state.js";
import { LruCache } from "./cache.js";
import { index, loadBlob } from "./loader.js";
import { addPending } from "./pending.js";

/** @typedef {{exact: Bars, summary: Bars, steps: Steps[]}} TileData */

/** A summary is fine enough until its columns are this many pixels wide. */
const WIDEST_COLUMN = 2;

/** @type {LruCache<Tile, {data: TileData | null, loaded: Promise<TileData>}>} */
const tileCache = new LruCache(600);

/** @param {any[]} stored @returns {Tile} */
export function parseTile([start, stop, first, last, address, children]) {
  return { start, stop, first, last, address, children: children.map(parseTile) };
}

/**
 * A tile has 6 columns for its exact bars, 4 for its summary, and 3 for each counter.
 * @param {Tile} tile @returns {Promise<TileData>}
 */
async function decodeTile({ start, stop, address }) {
  const { columns } = await loadBlob(address);
  /** @param {number} first @param {number} origin @param {number} unit */
  const readBars = (first, origin, unit) => {
    const [lanes, begins, lengths, styles] = columns.slice(first);
    const starts = begins.readAll("delta").map((value) => origin + value * unit);
    const stops = lengths.readAll("unsigned").map((length, at) => starts[at] + length * unit);
    const style = styles.readAll("unsigned");
    return { lane: lanes.readAll("delta"), start: starts, stop: stops, style };
  };
  const steps = [];
  for (let first = 10; first < columns.length; first += 3) {
    const max = columns[first + 1].readAll("delta");
    const mean = columns[first + 2].readAll("unsigned").map((share, at) => (share * max[at]) / 255);
    steps.push({ time: columns[first].readAll("delta"), max, mean, stop });
  }
  const [id, amount] = [columns[4].readAll("delta"), columns[5].readAll("signed")];
  return {
    exact: { ...readBars(0, 0, 1), id, amount },
    summary: { ...readBars(6, start, (stop - start) / index.columns), id: null, amount: null },
    steps,
  };
}

/** @param {Tile} tile @returns {{data: TileData | null, loaded: Promise<TileData>}} */
function requestTile(tile) {
  return tileCache.get(tile, () => {
    const entry = { data: /** @type {TileData | null} */ (null), loaded: decodeTile(tile) };
    addPending(entry.loaded.then((data) => Object.assign(entry, { data })));
    return entry;
  });
}

/** @param {Tile} tile @param {number} start @param {number} stop @returns {Tile[]} */
function childrenIn(tile, start, stop) {
  return tile.children.filter(({ first, last }) => first <= stop && last >= start);
}

/** @param {Tile} tile @param {number} start @param {number} stop @param {number} pixels */
function neededChildren(tile, start, stop, pixels) {
  const column = (tile.stop - tile.start) / index.columns;
  return column > (WIDEST_COLUMN * (stop - start)) / pixels ? childrenIn(tile, start, stop) : [];
}

/**
 * The counters' steps in each tile of a span. They are exact if `pixels` is `Infinity`.
 * @param {Tile} tile @param {number} start @param {number} stop @param {number} pixels
 * @returns {Promise<Steps[][]>}
 */
export async function loadSteps(tile, start, stop, pixels) {
  const finer = neededChildren(tile, start, stop, pixels);
  if (finer.length === 0) return [(await requestTile(tile).loaded).steps];
  return (await Promise.all(finer.map((child) => loadSteps(child, start, stop, pixels)))).flat();
}

/**
 * What to draw of the view right now. A tile's summary is used until its children have loaded.
 * @param {Tile} root @param {number} pixels @returns {Layers}
 */
export function layersInView(root, pixels) {
  /** @type {Layers} */
  const layers = { bars: [], steps: [] };
  const visit = (/** @type {Tile} */ tile) => {
    const { data } = requestTile(tile);
    if (!data) return;
    const finer = neededChildren(tile, view.start, view.stop, pixels);
    if (finer.length > 0 && finer.map((child) => requestTile(child).data).every(Boolean)) {
      finer.forEach(visit);
    } else {
      layers.bars.push(data.summary);
      layers.steps.push(data.steps);
    }
    layers.bars.push(data.exact);
  };
  visit(root);
  return layers;
}

/**
 * The exact bars of every tile that touches a span. Some of them may lie outside it.
 * @param {Tile} tile @param {number} start @param {number} stop @returns {Promise<Bars[]>}
 */
export async function exactBars(tile, start, stop) {
  const children = childrenIn(tile, start, stop);
  const below = Promise.all(children.map((child) => exactBars(child, start, stop)));
  return [(await requestTile(tile).loaded).exact, ...(await below).flat()];
}
