// The panel that describes the selected item.

import { bestBar, RUNNING, stateOf } from "../data/bars.js";
import { loadItem, titleOf } from "../data/items.js";
import { isInstance } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { addPending } from "../data/pending.js";
import { arrowsOf, waitersOf } from "../data/relations.js";
import { framesOf } from "../data/stacks.js";
import { exactBars } from "../data/tiles.js";
import { findRow, laneTest } from "../data/track_tree.js";
import { actionLink, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { overlay, view } from "../state.js";
import { duration, percent, size, whole } from "../units.js";
import { rowTitle } from "../words.js";
import {
  BAD_LATENCY,
  causeOf,
  exactDuration,
  exactMoment,
  itemLink,
  latency,
  lineLink,
  propertyList,
} from "./formatters.js";

const LIST_PAGE = 12;
/** @type {Record<string, string>} */
const TAG_NOTES = {
  "warm-up": "a first call, which took longer than its later ones",
  "unresolved copy": "unresolved: it names an instance that is not logged",
  "unresolved fill": "unresolved: its instance is not logged",
};
// biome-ignore lint/suspicious/noControlCharactersInRegex: backtraces hold a terminal's colour codes.
const COLOUR_CODES = /\x1b\[[0-9;]*m/g;

/** @param {number | undefined} value @param {(value: number) => Content} show @returns {Content} */
const ifKnown = (value, show) => value !== undefined && show(value);

/** Its frames, the innermost first, unless they say no more than its line. @param {Item} item */
function stackOf(item) {
  const frames = framesOf(item.Stack);
  if (frames.every(({ name }) => name === "<module>") && frames.length < 2) return undefined;
  const rows = frames.map(({ source, name }) =>
    element("div", lineLink(source), name !== "<module>" && ` in ${name}`),
  );
  return element("div", ...rows);
}

/** @param {Item} item @returns {Record<string, Content>} */
function originOf(item) {
  const source = item.Source ?? item.ServedSource;
  const zoom = actionLink("zoom to it", () => showItem(item.id));
  const writer = itemLink(item.WriterItem);
  const operation = [item.Operation ?? item.Serves, item.Op];
  return {
    Kind: item.Kind.replaceAll("_", " "),
    Note: TAG_NOTES[item.Tag],
    Where: item.Row && rowTitle(item.Row),
    Id: element("span", `#${item.id} `, zoom),
    [item.Kind === "instance" ? "Created for" : "Source"]: source && lineLink(source),
    "Last written by":
      item.Writer && element("span", lineLink(item.Writer), writer && element("br"), writer),
    "Call stack": stackOf(item),
    "cuPyNumeric call": item.ApiFunction,
    Scope: item.Scope,
    Provenance: item.Provenance,
    Operation: operation.filter((part) => part !== undefined).join(" "),
    Variant: item.Variant,
    Mapper: item.Mapper,
    Creator: itemLink(item.Creator),
    Caller: itemLink(item.Caller),
  };
}

/** @param {Item} item @returns {Record<string, Content>} */
function contentsOf(item) {
  const rate = (item.Size * 1e9) / item.Duration;
  const rateClass = rate < 1e9 ? "bad" : rate < 1e10 ? "slow" : "";
  const used = 1 - item.Padding / item.Size;
  const efficiency = () => `${percent(used)}, with ${size(item.Padding)} of padding`;
  return {
    Size: ifKnown(item.Size, (bytes) =>
      element("span", size(bytes), bytes >= 1024 && element("small", ` (${whole(bytes)} B)`)),
    ),
    Bandwidth:
      item.Moves && Number.isFinite(rate) && element(`span.${rateClass}`, `${size(rate)}/s`),
    Collective: item.Collective?.replaceAll("_", " "),
    Address: item.Address,
    Region: item.Region,
    "Reduction operator": ifKnown(item.Reduction, String),
    "Made from": itemLink(item.Previous),
    [item.Moves ? "Launch domain" : "Index space"]: item.IndexSpace,
    "Field space": item.FieldSpace,
    Fields: item.Fields,
    Layout: item.Layout,
    Efficiency: Number.isFinite(used) && element(used < 0.5 ? "span.bad" : "span", efficiency()),
  };
}

/** @param {Item} item @returns {Record<string, Content>} */
function timesOf(item) {
  const stop = item.Start + item.Duration;
  const at = (/** @type {number} */ time) => exactMoment(time, item.Duration);
  const lastUser = item.LastSource ? [", by ", lineLink(item.LastSource)] : [];
  const delays = isInstance(item.Kind)
    ? { "Waited for space": ifKnown(item.Deferral, latency) }
    : {
        "Created to ready": ifKnown(item.Deferral, duration),
        "Ready to start": ifKnown(item.Delay, latency),
      };
  return {
    Start: ifKnown(item.Start, at),
    Stop: item.Unfreed ? "never freed" : ifKnown(item.Start, () => at(stop)),
    Duration: ifKnown(item.Duration, exactDuration),
    Running: ifKnown(item.Running, exactDuration),
    "Kernels start": ifKnown(item.GpuStart, at),
    "Kernels take": ifKnown(item.GpuDuration, exactDuration),
    "Message latency": ifKnown(item.Latency, latency),
    ...delays,
    "Waited for": causeOf(item),
    "Last use": ifKnown(item.LastUse, (time) => element("span", at(time), ...lastUser)),
    "Held idle": ifKnown(item.LastUse, (time) => duration(Math.max(0, stop - time))),
  };
}

/**
 * A titled list that starts short and grows on a click, or nothing if it has no entries.
 * @param {string} title @param {Item[] | undefined} entries @param {(entry: Item) => Content[]} show
 * @returns {Node[]}
 */
function pagedList(title, entries, show) {
  if (!entries?.length) return [];
  const list = element("ul");
  const more = actionLink("Show more", () => extend());
  const extend = () => {
    for (const entry of entries.slice(list.children.length, list.children.length * 2 + LIST_PAGE))
      list.append(element("li", ...show(entry)));
    more.hidden = list.children.length === entries.length;
  };
  extend();
  return [element("h3", title), list, more];
}

/** @param {Item} wait Its `value` is when it began. @returns {Content[]} */
function showWait(wait) {
  const times = propertyList({
    From: exactMoment(wait.value, wait.Duration),
    Blocked: duration(wait.Duration - wait.Delay),
    "Waited for": causeOf(wait),
    "Then ready": latency(wait.Delay),
  });
  if (!wait.Backtrace) return [times];
  const backtrace = element("pre", wait.Backtrace.replace(COLOUR_CODES, ""));
  return [times, element("details", element("summary", "Backtrace"), backtrace)];
}

/** @param {Item} move One field of a transfer. @returns {Content[]} */
function showMove({ Field, From, To, Hops, value: isIndirect }) {
  const name = Field && `${Field}${isIndirect ? " (pointers)" : ""}`;
  const ends = { From: itemLink(From), To: itemLink(To) };
  return [propertyList({ Field: name, ...ends, Hops: ifKnown(Hops, whole) })];
}

/**
 * A task that was ready but did not start was usually waiting for its processor. This finds what
 * ran there last, at most 10 ms before the task started.
 * @param {Item} item @returns {Promise<Content>}
 */
async function queuedBehind(item) {
  const { group, row } = (item.Delay > 0 && (await findRow(item.Node, item.Row))) || {};
  if (!row || group?.family !== "processor") return undefined;
  const isInRow = laneTest(group, group.rows.indexOf(row));
  const since = item.Start - Math.min(item.Delay, 10 * BAD_LATENCY);
  const layers = await exactBars(group.rootTile, since, item.Start);
  const last = bestBar(layers, ({ lane, stop, style }, at) => {
    const ranHere = isInRow(lane[at]) && stateOf(style[at]) === RUNNING;
    return ranHere && stop[at] > since && stop[at] <= item.Start ? -stop[at] : Infinity;
  });
  if (!last) return undefined;
  const pause = latency(item.Start - last.bars.stop[last.at]);
  return element("span", itemLink(last.bars.id?.[last.at]), ", until ", pause, " before");
}

/**
 * Lists what waited for an item, and sets its arrows. The other details do not wait for these.
 * @param {Item} item @param {Item[]} waits @param {HTMLElement} parent @param {AbortSignal} signal
 */
async function showRelations(item, waits, parent, signal) {
  const waiters = await waitersOf(item.id);
  const list = pagedList(`Waited for by (${whole(waiters.length)})`, waiters, ({ item, wait }) => [
    itemLink(item.id),
    element("small", wait && `, blocked for ${duration(wait.Duration - wait.Delay)}`),
  ]);
  parent.append(...list);
  const arrows = await arrowsOf(item, waits, waiters);
  if (!signal.aborted) overlay.arrows = arrows;
}

/** @param {number} id @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeItem(id, signal) {
  const item = await loadItem(id);
  if (!item) return [`This site has no item #${id}.`];
  /** @type {Item[]} */
  const waits = item.Waits ?? [];
  const time = view.clickTime ?? NaN;
  const clicked = waits.filter(({ value, Duration }) => value <= time && time <= value + Duration);
  const waiters = element("div.waiters");
  addPending(showRelations(item, clicked.length > 0 ? clicked : waits, waiters, signal));
  const hasMoreUsers = item.UserCount > item.Users?.length;
  const users = hasMoreUsers
    ? `The first and last of its ${whole(item.UserCount)} uses`
    : "Used by";
  const properties = { ...originOf(item), ...contentsOf(item), ...timesOf(item) };
  const lacksCauses = !index.hasGraph && !isInstance(item.Kind);
  return [
    element("h2", titleOf(item)),
    propertyList({ ...properties, "Queued behind": await queuedBehind(item) }),
    ...pagedList("This wait", clicked, showWait),
    waiters,
    ...pagedList("Fields", item.Moves, showMove),
    ...pagedList("Instances", item.Instances, (used) => [
      itemLink(used.value),
      element("br"),
      element("small", `${used.Access}: ${used.Field}`),
    ]),
    ...pagedList(users, item.Users, (user) => [
      itemLink(user.value),
      element("small", ` ${user.Access}`),
    ]),
    ...pagedList(`Waits (${whole(waits.length)})`, waits, showWait),
    lacksCauses ? element("p.aside", "These logs do not say what waited for what.") : "",
  ];
}
