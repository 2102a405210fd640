// The kinds of item, as the tables sort them.

const TASK_KINDS = ["task", "gpu_task", "implicit_task"];
const META_KINDS = ["meta", "message", "profiler"];
const TRANSFER_KINDS = ["copy", "reduction", "fill", "partition"];

/** @param {string} kind @returns {boolean} Whether such an item keeps a processor busy. */
export function isWork(kind) {
  return TASK_KINDS.includes(kind) || META_KINDS.includes(kind);
}

/** @param {string} kind @returns {boolean} */
export function isTransfer(kind) {
  return TRANSFER_KINDS.includes(kind);
}

/** @param {string} kind @returns {boolean} */
export function isInstance(kind) {
  return kind === "instance" || kind === "allocation";
}

/** @param {string} kind @returns {string} One of the index's `sorts`. */
export function sortOf(kind) {
  if (TASK_KINDS.includes(kind) || kind === "external_thread") return "tasks";
  if (META_KINDS.includes(kind)) return "meta tasks";
  if (isTransfer(kind)) return "transfers";
  return isInstance(kind) ? "instances" : "calls";
}

/** @param {string} kind Of an item on a host's row. @returns {string} Its category in `statistics`. */
export function categoryOf(kind) {
  if (TASK_KINDS.includes(kind)) return "task";
  if (META_KINDS.includes(kind)) return "runtime";
  return kind === "async_effect" ? "application" : kind;
}
