// The panel that describes the selected item.

import { loadItem, titleOf, waitersOf } from "../data/items.js";
import { isInstance } from "../data/kinds.js";
import { index } from "../data/loader.js";
import { bestBar, exactBars } from "../data/tiles.js";
import { findRow, lanesOf } from "../data/track_tree.js";
import { actionLink, element } from "../dom.js";
import { showItem } from "../input/navigation.js";
import { arrows, arrowsOf } from "../render/arrows.js";
import { track, view } from "../state.js";
import { duration, percent, size, whole } from "../units.js";
import {
  BAD,
  causeOf,
  factList,
  instant,
  itemLink,
  lasting,
  latency,
  lineLink,
} from "./formatters.js";

/**
 * @typedef {import("../data/items.js").Facts} Facts
 * @typedef {import("./formatters.js").Shown} Shown
 */

const LIST_PAGE = 12;
/** @type {Record<string, string>} */
const TAG_NOTES = {
  "warm-up": "a first call, which took longer than its later ones",
  "unresolved copy": "unresolved: it names an instance that is not logged",
  "unresolved fill": "unresolved: its instance is not logged",
};
// biome-ignore lint/suspicious/noControlCharactersInRegex: backtraces hold a terminal's colour codes.
const COLOUR_CODES = /\x1b\[[0-9;]*m/g;

/** @param {number | undefined} value @param {(value: number) => Shown} show @returns {Shown} */
function when(value, show) {
  return value === undefined ? undefined : show(value);
}

/** @param {Facts} item @returns {Record<string, Shown>} */
function timesOf(item) {
  const holdsBytes = isInstance(item.Kind);
  const exactly = (/** @type {number} */ time) => instant(time, item.Duration);
  return {
    Start: when(item.Start, exactly),
    Stop: item.Unfreed
      ? "never freed"
      : when(item.Start, (start) => exactly(start + item.Duration)),
    Duration: when(item.Duration, lasting),
    Running: when(item.Running, lasting),
    "Kernels start": when(item.GpuStart, exactly),
    "Kernels take": when(item.GpuDuration, lasting),
    "Message latency": when(item.Latency, latency),
    [holdsBytes ? "Waited for space" : "Created to ready"]: when(
      item.Deferral,
      holdsBytes ? latency : duration,
    ),
    "Ready to start": !holdsBytes && when(item.Delay, latency),
    "Waited for": causeOf(item),
    "Last use": when(item.LastUse, (time) =>
      element(
        "span",
        exactly(time),
        ...(item.LastSource ? [", by ", lineLink(item.LastSource)] : []),
      ),
    ),
    "Held idle": when(item.LastUse, (time) =>
      duration(Math.max(0, item.Start + item.Duration - time)),
    ),
  };
}

/** @param {Facts} item @returns {Record<string, Shown>} */
function contentsOf(item) {
  const rate = (item.Size * 1e9) / item.Duration;
  const used = 1 - item.Padding / item.Size;
  return {
    Size: when(item.Size, (bytes) =>
      element("span", size(bytes), bytes >= 1024 ? element("small", ` (${whole(bytes)} B)`) : ""),
    ),
    Bandwidth:
      item.Moves &&
      Number.isFinite(rate) &&
      element(`span.${rate < 1e9 ? "bad" : rate < 1e10 ? "slow" : ""}`, `${size(rate)}/s`),
    Collective: item.Collective?.replaceAll("_", " "),
    Address: item.Address,
    Region: item.Region,
    "Reduction operator": when(item.Reduction, String),
    "Made from": itemLink(item.Previous),
    [item.Moves ? "Launch domain" : "Index space"]: item.IndexSpace,
    "Field space": item.FieldSpace,
    Fields: item.Fields,
    Layout: item.Layout,
    Efficiency:
      Number.isFinite(used) &&
      element(
        used < 0.5 ? "span.bad" : "span",
        `${percent(used)}, with ${size(item.Padding)} of padding`,
      ),
  };
}

/** @param {string} title @param {Facts[] | undefined} entries @param {(entry: Facts) => Shown[]} show @returns {Node[]} */
function listOf(title, entries, show) {
  if (!entries) return [];
  const list = element("ul");
  const more = actionLink("Show more", () => extend());
  const extend = () => {
    for (const entry of entries.slice(list.children.length, list.children.length * 2 + LIST_PAGE)) {
      list.append(element("li", ...show(entry).flatMap((part) => part || [])));
    }
    more.hidden = list.children.length === entries.length;
  };
  extend();
  return [element("h3", title), list, more];
}

/** @param {Facts} wait @returns {Shown[]} */
function showWait(wait) {
  const trace =
    wait.Backtrace &&
    element(
      "details",
      element("summary", "Backtrace"),
      element("pre", wait.Backtrace.replace(COLOUR_CODES, "")),
    );
  const rows = {
    From: instant(wait.value, wait.Duration),
    Blocked: duration(wait.Duration - wait.Delay),
    "Waited for": causeOf(wait),
    "Then ready": latency(wait.Delay),
  };
  return [factList(rows), trace];
}

/** @param {Facts} move @returns {Shown[]} */
function showMove(move) {
  const name = move.Field && `${move.Field}${move.value ? " (pointers)" : ""}`;
  return [
    factList({
      Field: name,
      From: itemLink(move.From),
      To: itemLink(move.To),
      Hops: when(move.Hops, whole),
    }),
  ];
}

/** @param {Facts} item @returns {Promise<Shown>} What last held its processor while it was ready. */
async function predecessorOf(item) {
  const found = item.Delay > 0 ? await findRow(item.Node, item.Row) : null;
  if (!found?.row || found.group?.family !== "processor") return undefined;
  const [first, last] = lanesOf(found.group, found.group.rows.indexOf(found.row));
  const since = item.Start - Math.min(item.Delay, 10 * BAD);
  const best = bestBar(
    await exactBars(found.group.tiles, since, item.Start),
    ({ lane, stop, look }, at) => {
      const fits =
        lane[at] >= first &&
        lane[at] < last &&
        look[at] % 4 === 0 &&
        stop[at] > since &&
        stop[at] <= item.Start;
      return fits ? -stop[at] : Number.POSITIVE_INFINITY;
    },
  );
  return best
    ? element(
        "span",
        itemLink(best.bars.id?.[best.at]) ?? "",
        ", until ",
        latency(item.Start - best.bars.stop[best.at]),
        " before",
      )
    : undefined;
}

/**
 * Draws an item's arrows, and lists what waited for it. Its other details do not wait for either.
 * @param {Facts} item
 * @param {Facts[]} waits
 * @param {HTMLElement} holder
 * @param {AbortSignal} signal
 */
async function showRelations(item, waits, holder, signal) {
  const waiters = await waitersOf(item.id);
  const show = (/** @type {Facts} */ { item: waiter, wait }) => [
    itemLink(waiter.id),
    element("small", wait ? `, blocked for ${duration(wait.Duration - wait.Delay)}` : ""),
  ];
  holder.append(
    ...listOf(
      `Waited for by (${whole(waiters.length)})`,
      waiters.length ? waiters : undefined,
      show,
    ),
  );
  const found = await arrowsOf(item, waits, waiters);
  if (!signal.aborted) arrows.push(...found);
}

/** @param {Facts} item @returns {Shown} */
function writerOf({ Writer, WriterItem }) {
  const task = itemLink(WriterItem);
  return Writer && element("span", lineLink(Writer), ...(task ? [element("br"), task] : []));
}

/** @param {number} id @param {AbortSignal} signal @returns {Promise<(Node | string)[]>} */
export async function describeItem(id, signal) {
  const item = await loadItem(id);
  if (!item) return [`This site has no item #${id}.`];
  const at = view.at ?? Number.NaN;
  const clicked = item.Waits?.filter(
    (/** @type {Facts} */ wait) => wait.value <= at && at <= wait.value + wait.Duration,
  );
  const waiters = element("div.waiters");
  track(showRelations(item, (clicked?.length ? clicked : item.Waits) ?? [], waiters, signal));
  const users =
    item.UserCount > item.Users?.length
      ? `The first and last of its ${whole(item.UserCount)} uses`
      : "Used by";
  const source = item.Source ?? item.ServedSource;
  const origin = {
    Kind: item.Kind.replaceAll("_", " "),
    Note: TAG_NOTES[item.Tag],
    Where: item.Row,
    Id: element(
      "span",
      `#${item.id} `,
      actionLink("zoom to it", () => showItem(item.id)),
    ),
    [item.Kind === "instance" ? "Created for" : "Source"]: source && lineLink(source),
    "Last written by": writerOf(item),
    Provenance: item.Provenance,
    Operation: [item.Operation ?? item.Serves, item.Op]
      .filter((part) => part !== undefined)
      .join(" "),
    Variant: item.Variant,
    Mapper: item.Mapper,
    Creator: itemLink(item.Creator),
    Caller: itemLink(item.Caller),
  };
  return [
    element("h2", titleOf(item)),
    factList({
      ...origin,
      ...contentsOf(item),
      ...timesOf(item),
      "Queued behind": await predecessorOf(item),
    }),
    ...listOf("This wait", clicked?.length ? clicked : undefined, showWait),
    waiters,
    ...listOf("Fields", item.Moves, showMove),
    ...listOf("Instances", item.Instances, (used) => [
      itemLink(used.value),
      element("br"),
      element("small", `${used.Access}: ${used.Field}`),
    ]),
    ...listOf(users, item.Users, (user) => [
      itemLink(user.value),
      element("small", ` ${user.Access}`),
    ]),
    ...listOf(`Waits (${whole(item.Waits?.length ?? 0)})`, item.Waits, showWait),
    index.hasGraph || isInstance(item.Kind)
      ? ""
      : element("p.aside", "These logs do not say what waited for what."),
  ];
}
