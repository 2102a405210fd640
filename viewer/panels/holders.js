// The panel of a memory's moment: who holds its bytes then.

import { fullness, peakIn } from "../data/counters.js";
import { loadItem } from "../data/items.js";
import { index } from "../data/loader.js";
import { exactBars } from "../data/tiles.js";
import { isMachine } from "../data/track_ids.js";
import { groupsNamed, lanesOf, rowAt, rowsBetween } from "../data/track_tree.js";
import { actionLink, element } from "../dom.js";
import { reveal, showItem } from "../input/navigation.js";
import { choose, view } from "../state.js";
import { percent, size, whole } from "../units.js";
import { factList, instant, lineLink } from "./formatters.js";
import { Table } from "./table.js";

/**
 * @typedef {import("../data/items.js").Facts} Facts
 * @typedef {{group: import("../data/track_tree.js").Group, rows: number[]}} Part
 * @typedef {{name: string, instances: number, bytes: number, idle: number, largest: Facts}} Holding
 */

/** @param {Facts} instance @param {number} time @returns {string} */
function holderAt(instance, time) {
  // RMM's allocations go by their stream.
  if (instance.Kind === "allocation") return instance.Operation.split(",")[0];
  const changes = /** @type {Facts[]} */ (instance.Holders ?? []);
  return changes.findLast((change) => change.value <= time)?.Holder ?? "(unknown)";
}

/** @param {Part} part @param {number} time @returns {Promise<number[]>} The instances that are alive. */
async function liveIds({ group, rows }, time) {
  const [first, end] = [lanesOf(group, rows[0])[0], lanesOf(group, rows[rows.length - 1])[1]];
  return (await exactBars(group.tiles, time, time)).flatMap(({ id, lane, start, stop }) =>
    [...(id ?? [])].filter(
      (_, at) => lane[at] >= first && lane[at] < end && start[at] <= time && time < stop[at],
    ),
  );
}

/** @param {Part[]} parts @param {number} time @param {AbortSignal} signal @returns {Promise<Holding[]>} */
async function holdingsAt(parts, time, signal) {
  const ids = (await Promise.all(parts.map((part) => liveIds(part, time)))).flat();
  /** @type {Map<string, Holding>} */
  const found = new Map();
  for (const id of ids.sort((a, b) => a - b)) {
    signal.throwIfAborted();
    const instance = await loadItem(id);
    if (!instance) continue;
    const name = holderAt(instance, time);
    const own = found.get(name) ?? { name, instances: 0, bytes: 0, idle: 0, largest: instance };
    found.set(name, own);
    own.instances += 1;
    own.bytes += instance.Size;
    if (instance.LastUse <= time) own.idle += instance.Size;
    if (instance.Size > own.largest.Size) own.largest = instance;
  }
  return [...found.values()];
}

/** @param {Holding[]} holdings @param {number} live @returns {HTMLElement} */
function holderTable(holdings, live) {
  /** @param {Holding} row */
  const show = ({ name, largest }) => {
    const link = Object.assign(
      actionLink("↗", () => showItem(largest.id)),
      { title: "Go to its largest instance" },
    );
    return element("span", largest.Kind === "allocation" ? name : lineLink(name), " ", link);
  };
  return new Table(
    "holders",
    [
      {
        title: "Holder",
        hint: "The line that wrote each instance last",
        value: (row) => row.name,
        show,
      },
      { title: "Instances", value: (row) => row.instances, format: whole },
      { title: "Bytes", value: (row) => row.bytes, format: size },
      { title: "Share", value: (row) => row.bytes / live, format: percent },
      {
        title: "Idle",
        hint: "The bytes that nothing uses again",
        value: (row) => row.idle,
        format: size,
      },
    ],
    holdings,
    ["Bytes", -1],
  ).element;
}

/** @param {number} time @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeHolders(time, signal) {
  const { rows } = view;
  const { group, row } = await rowAt(rows?.[0] ?? -1);
  if (!rows || group?.family !== "memory") return ["This site has no such memory."];
  const own = rows[0] === rows[1] ? group.rows[row] : undefined;
  const parts = isMachine(group.section)
    ? (await groupsNamed(group.name)).map((part) => ({ group: part, rows: [...part.rows.keys()] }))
    : await rowsBetween(rows);
  const strip = group.strips[own?.strip ?? 0];
  const { bytes } = await peakIn(group.tiles, own?.strip ?? 0, time, time + 1);
  const holdings = await holdingsAt(parts, time, signal);
  const toPeak = () => {
    choose({ held: strip.topTime, rows });
    reveal(strip.topTime ?? time);
  };
  const nobody = bytes > 0 ? "This memory was sampled, and samples name no holders." : "";
  return [
    element("h2", `Who holds ${own?.name ?? group.name}`),
    factList({
      At: instant(time, view.stop - view.start),
      Note: index.isPartial && "The run is incomplete, so more may have been live.",
      Live: [size(bytes), fullness(strip, bytes)].filter(Boolean).join(": "),
      Peak: element(
        "span",
        `${size(strip.top)}, `,
        bytes === strip.top ? "now" : actionLink("go to it", toPeak),
      ),
    }),
    holdings.length > 0 ? holderTable(holdings, bytes) : nobody,
  ];
}
