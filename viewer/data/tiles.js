// A group's tree of tiles: which of them a view needs, and what they hold.

import { track } from "../state.js";
import { Cache, index, loadBlob } from "./loader.js";

/**
 * @typedef {[number, number, number, number, import("./loader.js").Address, any[]]} Tile
 *   Its start and stop, the first and last moment of its bars, its address and its children.
 * @typedef {object} Bars
 * @property {Float64Array} lane
 * @property {Float64Array} start
 * @property {Float64Array} stop
 * @property {Float64Array} look A label's number times 8, plus 4 on the critical path, plus a state.
 * @property {Float64Array | null} id None for a picture of bars that are too small to tell apart.
 * @property {Float64Array | null} amount A transfer's bytes, a call's id less its task's, or for a
 *   task 1 on each bar but its first.
 * @typedef {{time: Float64Array, max: Float64Array, mean: Float64Array, stop: number}} Levels
 * @typedef {{exact: Bars, picture: Bars, strips: Levels[]}} Content
 * @typedef {{bars: Bars[], strips: Levels[][]}} Layers
 */

/** A picture is good enough until its columns are this many pixels wide. */
const WIDEST_COLUMN = 2;

/** @type {Cache<Tile, {content: Content | null, loaded: Promise<Content>}>} */
const tileCache = new Cache(600);

/** @param {Tile} tile @returns {Promise<Content>} */
async function decodeTile([start, stop, , , address]) {
  const { columns } = await loadBlob(address);
  /** @param {number} first @param {number} zero @param {number} unit @returns {Omit<Bars, "id" | "amount">} */
  const bars = (first, zero, unit) => {
    const starts = columns[first + 1].all("step").map((value) => zero + value * unit);
    return {
      lane: columns[first].all("step"),
      start: starts,
      stop: columns[first + 2].all("next").map((length, at) => starts[at] + length * unit),
      look: columns[first + 3].all("next"),
    };
  };
  const strips = [];
  for (let at = 10; at < columns.length; at += 3) {
    const max = columns[at + 1].all("step");
    const mean = columns[at + 2].all("next").map((share, step) => (share * max[step]) / 255);
    strips.push({ time: columns[at].all("step"), max, mean, stop });
  }
  return {
    exact: { ...bars(0, 0, 1), id: columns[4].all("step"), amount: columns[5].all("signed") },
    picture: { ...bars(6, start, (stop - start) / index.columns), id: null, amount: null },
    strips,
  };
}

/** @param {Tile} tile @returns {{content: Content | null, loaded: Promise<Content>}} */
function requestTile(tile) {
  return tileCache.get(tile, () => {
    const entry = { content: /** @type {Content | null} */ (null), loaded: decodeTile(tile) };
    track(entry.loaded.then((content) => Object.assign(entry, { content })));
    return entry;
  });
}

/** @param {Tile} tile @param {number} start @param {number} stop @returns {Tile[]} */
function childrenIn(tile, start, stop) {
  return tile[5].filter((child) => child[2] <= stop && child[3] >= start);
}

/** @param {Tile} tile @param {number} start @param {number} stop @param {number} pixels @returns {Tile[]} */
function finerTiles(tile, start, stop, pixels) {
  const isCoarse = (tile[1] - tile[0]) / index.columns > (WIDEST_COLUMN * (stop - start)) / pixels;
  return isCoarse ? childrenIn(tile, start, stop) : [];
}

/**
 * The strips of a stretch of time, once they have loaded. With endless `pixels` they are exact.
 * @param {Tile} tile
 * @param {number} start
 * @param {number} stop
 * @param {number} pixels
 * @returns {Promise<Levels[][]>}
 */
export async function stripsIn(tile, start, stop, pixels) {
  const finer = finerTiles(tile, start, stop, pixels);
  if (finer.length === 0) return [(await requestTile(tile).loaded).strips];
  return (await Promise.all(finer.map((child) => stripsIn(child, start, stop, pixels)))).flat();
}

/**
 * What to draw of a stretch of time. A tile stands in for its children until they have loaded.
 * @param {Tile} root
 * @param {number} start
 * @param {number} stop
 * @param {number} pixels
 * @returns {Layers}
 */
export function layersOf(root, start, stop, pixels) {
  /** @type {Layers} */
  const layers = { bars: [], strips: [] };
  const visit = (/** @type {Tile} */ tile) => {
    const { content } = requestTile(tile);
    if (!content) return;
    const finer = finerTiles(tile, start, stop, pixels);
    if (finer.length > 0 && finer.map((child) => requestTile(child).content).every(Boolean)) {
      finer.forEach(visit);
    } else {
      layers.bars.push(content.picture);
      layers.strips.push(content.strips);
    }
    layers.bars.push(content.exact);
  };
  visit(root);
  return layers;
}

/**
 * The exact bars of every tile that touches a stretch of time.
 * @param {Tile} tile
 * @param {number} start
 * @param {number} stop
 * @returns {Promise<Bars[]>}
 */
export async function exactBars(tile, start, stop) {
  const below = Promise.all(
    childrenIn(tile, start, stop).map((child) => exactBars(child, start, stop)),
  );
  return [(await requestTile(tile).loaded).exact, ...(await below).flat()];
}

/**
 * The bar that `cost` puts lowest, unless it puts all at infinity.
 * @param {Bars[]} layers
 * @param {(bars: Bars, at: number) => number} cost
 * @returns {{bars: Bars, at: number} | null}
 */
export function bestBar(layers, cost) {
  let [best, lowest] = [
    /** @type {{bars: Bars, at: number} | null} */ (null),
    Number.POSITIVE_INFINITY,
  ];
  for (const bars of layers) {
    for (let at = 0; at < bars.lane.length; at++) {
      const own = cost(bars, at);
      if (own < lowest) [best, lowest] = [{ bars, at }, own];
    }
  }
  return best;
}

/**
 * The bar that is nearest to `time` in one direction, among those that have an `edge`. It looks
 * ever further, so that it loads few tiles.
 * @param {Tile} root
 * @param {number} time
 * @param {1 | -1} direction
 * @param {(bars: Bars, at: number) => number | null} edge The moment by which a bar counts.
 * @returns {Promise<{bars: Bars, at: number} | null>}
 */
export async function nearestBar(root, time, direction, edge) {
  for (let reach = (root[3] - root[2]) / 4 ** 6; ; reach *= 4) {
    const far = time + direction * reach;
    const isLast = far < root[2] || far > root[3];
    const layers = await exactBars(root, Math.min(time, far), Math.max(time, far));
    const found = bestBar(layers, (bars, at) => {
      const distance = direction * ((edge(bars, at) ?? Number.NaN) - time);
      return distance >= 0 && (isLast || distance <= reach) ? distance : Number.POSITIVE_INFINITY;
    });
    if (found || isLast) return found;
  }
}
