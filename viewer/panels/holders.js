// The panel that says which source lines hold a memory's bytes at one moment.

import { peakIn } from "../data/counters.js";
import { loadItem } from "../data/items.js";
import { index } from "../data/loader.js";
import { exactBars } from "../data/tiles.js";
import { groupsNamed, isMachine, laneTest, rowAt, rowsBetween } from "../data/track_tree.js";
import { actionLink, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { panTo } from "../input/zoom.js";
import { fullness } from "../render/counter_scale.js";
import { select, view } from "../state.js";
import { percent, size, whole } from "../units.js";
import { groupTitle, rowTitle } from "../words.js";
import { exactMoment, lineLink, propertyList } from "./formatters.js";
import { numberColumn, Table } from "./table.js";

/** @typedef {{name: string, instances: number, bytes: number, idle: number, largest: Item}} Holder */

/** @param {Item} instance @param {number} time @returns {string} The line that last wrote it. */
function holderAt(instance, time) {
  // RMM's allocations name no line, so they go by their stream.
  if (instance.Kind === "allocation") return instance.Operation.split(",")[0];
  const changes = /** @type {Item[]} */ (instance.Holders ?? []);
  return changes.findLast((change) => change.value <= time)?.Holder ?? "(unknown)";
}

/** @param {GroupRows} part @param {number} time @returns {Promise<number[]>} */
async function liveInstanceIds({ group, rows }, time) {
  const isInRows = laneTest(group, rows[0], rows.at(-1));
  return (await exactBars(group.rootTile, time, time)).flatMap(({ id, lane, start, stop }) =>
    [...(id ?? [])].filter((_, at) => isInRows(lane[at]) && start[at] <= time && time < stop[at]),
  );
}

/** @param {GroupRows[]} parts @param {number} time @param {AbortSignal} signal */
async function holdersAt(parts, time, signal) {
  const ids = (await Promise.all(parts.map((part) => liveInstanceIds(part, time)))).flat();
  /** @type {Map<string, Holder>} */
  const holders = new Map();
  // In order of id, each chunk of items is loaded only once.
  for (const id of ids.sort((a, b) => a - b)) {
    signal.throwIfAborted();
    const instance = await loadItem(id);
    if (!instance) continue;
    const name = holderAt(instance, time);
    const sums = holders.get(name) ?? { name, instances: 0, bytes: 0, idle: 0, largest: instance };
    holders.set(name, sums);
    sums.instances += 1;
    sums.bytes += instance.Size;
    if (instance.LastUse <= time) sums.idle += instance.Size;
    if (instance.Size > sums.largest.Size) sums.largest = instance;
  }
  return [...holders.values()];
}

/** @param {Holder} holder @returns {Node} */
function holderCell({ name, largest }) {
  const link = actionLink("↗", () => showItem(largest.id));
  link.title = "Go to its largest instance";
  return element("span", largest.Kind === "allocation" ? name : lineLink(name), " ", link);
}

/** @param {Holder[]} holders @param {number} liveBytes @returns {HTMLElement} */
function holderTable(holders, liveBytes) {
  const hint = "The line that wrote each instance last";
  /** @type {import("./table.js").TableColumn<Holder>[]} */
  const columns = [
    { title: "Holder", hint, value: (row) => row.name, show: holderCell },
    numberColumn("Instances", whole, (row) => row.instances),
    numberColumn("Bytes", size, (row) => row.bytes),
    numberColumn("Share", percent, (row) => row.bytes / liveBytes),
    numberColumn("Idle", size, (row) => row.idle, "The bytes that nothing uses again"),
  ];
  return new Table("holders", columns, holders, ["Bytes", -1]).element;
}

/** @param {number} time @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeHolders(time, signal) {
  const { trackIds } = view;
  const { group, row } = await rowAt(trackIds?.[0] ?? -1);
  if (!trackIds || group?.family !== "memory") return ["This site has no such memory."];
  const oneMemory = trackIds[0] === trackIds[1] ? group.rows[row] : undefined;
  const parts = isMachine(group.section)
    ? (await groupsNamed(group.name)).map((part) => ({ group: part, rows: [...part.rows.keys()] }))
    : await rowsBetween(trackIds);
  const counter = group.counters[oneMemory?.counter ?? 0];
  const { bytes } = await peakIn(group, oneMemory?.counter ?? 0, time, time + 1);
  const holders = await holdersAt(parts, time, signal);
  const toPeak = actionLink("go to it", () => {
    select({ holdersTime: counter.peakTime, trackIds });
    panTo(counter.peakTime ?? time);
  });
  const noHolders = bytes > 0 ? "This memory was sampled, and samples name no holders." : "";
  return [
    element("h2", `Who holds ${oneMemory ? rowTitle(oneMemory.name) : groupTitle(group.name)}`),
    propertyList({
      At: exactMoment(time, view.stop - view.start),
      Note: index.isPartial && "The run is incomplete, so more may have been live.",
      Live: [size(bytes), fullness(counter, bytes)].filter(Boolean).join(": "),
      Peak: element("span", `${size(counter.max)}, `, bytes === counter.max ? "now" : toPeak),
    }),
    holders.length > 0 ? holderTable(holders, bytes) : noHolders,
  ];
}
