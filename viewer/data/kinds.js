// The kinds of item, grouped as the tables group them.

const TASK_KINDS = ["task", "gpu_task", "implicit_task"];
const META_KINDS = ["meta", "message", "profiler"];
const TRANSFER_KINDS = ["copy", "reduction", "fill", "partition"];
const PYTHON_KINDS = ["function", "line", "array call"];
export const FUNCTION_CALLS = "function calls";

/** @param {string} kind @returns {boolean} Whether such an item keeps a processor busy. */
export const isWork = (kind) => TASK_KINDS.includes(kind) || META_KINDS.includes(kind);
/** @param {string} kind @returns {boolean} */
export const isTransfer = (kind) => TRANSFER_KINDS.includes(kind);
/** @param {string} kind @returns {boolean} */
export const isInstance = (kind) => kind === "instance" || kind === "allocation";

/** @param {string} kind @returns {boolean} Whether it is the runtime's work, which has no line. */
export const isRuntime = (kind) => META_KINDS.includes(kind) || kind === "mapper";

/** @param {string} kind @returns {string} One of `index.categories`, or "function calls". */
export function searchCategory(kind) {
  if (PYTHON_KINDS.includes(kind)) return FUNCTION_CALLS;
  if (TASK_KINDS.includes(kind) || kind === "external_thread") return "tasks";
  if (META_KINDS.includes(kind)) return "meta tasks";
  if (isTransfer(kind)) return "transfers";
  return isInstance(kind) ? "instances" : "calls";
}

/** @param {string} kind @param {Group} group @returns {string} As in the table `statistics`. */
export function statisticsCategory(kind, group) {
  if (isTransfer(kind)) return "transfer";
  if (group.name.endsWith(" device")) return "gpu";
  if (TASK_KINDS.includes(kind)) return "task";
  if (META_KINDS.includes(kind)) return "runtime";
  return kind === "async_effect" ? "application" : kind;
}
