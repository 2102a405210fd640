// The panel that describes the selected item.

import { actionLink, byId, element } from "./dom.js";
import { loadItem, titleOf } from "./items.js";
import { showItem } from "./navigation.js";
import { findRow } from "./outline.js";
import { searchFor } from "./search.js";
import { track, view } from "./state.js";
import { bestBar, exactBars } from "./tiles.js";
import { duration, percent, size, whole } from "./units.js";

/**
 * @typedef {import("./items.js").Facts} Facts
 * @typedef {Node | string | undefined | false} Shown A value, or nothing to show.
 */

/** Latencies are marked as slow from the first, and as bad from the second. */
const [SLOW, BAD] = [100_000, 1_000_000];
const LIST_PAGE = 12;
/** @type {Record<string, string>} */
const BECAUSE = {
  finished: "the end of ",
  triggered: "a trigger from ",
  allocated: "space for ",
  outside: "outside work of ",
};
// biome-ignore lint/suspicious/noControlCharactersInRegex: backtraces hold a terminal's colour codes.
const COLOUR_CODES = /\x1b\[[0-9;]*m/g;

/** @param {number | undefined} id @returns {Node | undefined} A link that names an item once that has loaded. */
function itemLink(id) {
  if (id === undefined) return undefined;
  if (id < 0) return element("small", "an instance that is not logged");
  const link = actionLink(`#${id}`, () => showItem(id));
  link.dataset.item = String(id);
  track(
    loadItem(id).then((item) => {
      const place = item?.Kind === "instance" ? item.Row : item?.Source;
      if (item) link.textContent = titleOf(item) + (place ? ` (${place})` : "");
      else link.replaceWith(`#${id}, outside this site's window`);
    }),
  );
  return link;
}

/** @param {number | undefined} value @param {(value: number) => Shown} show @returns {Shown} */
function when(value, show) {
  return value === undefined ? undefined : show(value);
}

/** @param {number} time @returns {string} */
function exactly(time) {
  return `${whole(time)} ns`;
}

/** @param {number} time @returns {Node} */
function lasting(time) {
  return element(
    "span",
    duration(time),
    time >= 1000 ? element("small", ` (${exactly(time)})`) : "",
  );
}

/** @param {number} time @returns {Node} */
function latency(time) {
  return element(`span.${time >= BAD ? "bad" : time >= SLOW ? "slow" : ""}`, duration(time));
}

/** @param {Facts} facts An item or a wait. @returns {Shown} What it waited for. */
function causeOf({ Because, Cause, Lag }) {
  if (!(Because in BECAUSE)) return Because && "an event that no record defines";
  return element(
    "span",
    BECAUSE[Because],
    itemLink(Cause) ?? "a task that is not logged",
    ", and ",
    latency(Lag),
    " more",
  );
}

/** @param {Record<string, Shown>} rows @returns {Node} */
function factList(rows) {
  return element(
    "dl",
    ...Object.entries(rows).flatMap(([name, value]) =>
      value ? [element("dt", name), element("dd", value)] : [],
    ),
  );
}

/** @param {Facts} item @returns {Record<string, Shown>} */
function timesOf(item) {
  const isInstance = ["instance", "allocation"].includes(item.Kind);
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
    [isInstance ? "Waited for space" : "Created to ready"]: when(
      item.Deferral,
      isInstance ? latency : duration,
    ),
    "Ready to start": !isInstance && when(item.Delay, latency),
    "Waited for": causeOf(item),
    "Last use": when(
      item.LastUse,
      (time) => `${exactly(time)}${item.LastSource ? `, by ${item.LastSource}` : ""}`,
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
    From: exactly(wait.value),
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
  const counts = found.group.rows.map((row) => row.lanes[0][0]);
  const first = counts
    .slice(0, found.group.rows.indexOf(found.row))
    .reduce((sum, count) => sum + count, 0);
  const [last, since] = [
    first + found.row.lanes[0][0],
    item.Start - Math.min(item.Delay, 10 * BAD),
  ];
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

/** @param {Facts} item @returns {Promise<Node[]>} */
async function describe(item) {
  const at = view.at ?? Number.NaN;
  const clicked = item.Waits?.filter(
    (/** @type {Facts} */ wait) => wait.value <= at && at <= wait.value + wait.Duration,
  );
  const users =
    item.UserCount > item.Users?.length
      ? `The first and last of its ${whole(item.UserCount)} uses`
      : "Used by";
  const source = item.Source ?? item.ServedSource;
  const origin = {
    Kind: item.Kind.replaceAll("_", " "),
    Where: item.Row,
    Id: element(
      "span",
      `#${item.id} `,
      actionLink("zoom to it", () => showItem(item.id)),
    ),
    [item.Kind === "instance" ? "Created for" : "Source"]:
      source && actionLink(source, () => searchFor(`"${source}"`)),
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
  ];
}

/** Shows the selected item. */
export async function showDetails() {
  const id = view.item;
  const item = id === null ? null : await loadItem(id);
  const parts = item ? await describe(item) : [id === null ? "" : `This site has no item #${id}.`];
  if (id === view.item) byId("details").replaceChildren(...parts.filter(Boolean));
}
