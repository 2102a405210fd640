// The words that the viewer shows for Legion's own. Those who use Legate write Python, and have not
// heard of utility processors or framebuffers. For plain Legion, every name stays as it is. The
// words are those of `reporters/terms.py`.

import { index } from "./data/loader.js";

/** @type {Record<string, string>} */
const MEMORIES = { system: "host", framebuffer: "GPU", "zero-copy": "pinned host", socket: "NUMA" };

/** @param {string} name @returns {string} What to call a node's section. */
export const sectionTitle = (name) => (index.isLegate ? name.replace(/^Node /, "Rank ") : name);

/** @returns {string} What to call one of the job's processes. */
export const nodeNoun = () => (index.isLegate ? "rank" : "node");

/** @param {string} name @returns {string} What to call a group. */
export function groupTitle(name) {
  if (!index.isLegate) return name;
  // Legate runs the program on an external processor, and up to 25.07 on one for I/O.
  /** @type {Record<string, string>} */
  const titles = {
    python: index.ownCode,
    external: `${index.ownCode}'s thread`,
    io: `${index.ownCode}'s thread`,
    utility: "Legate's threads",
    "GPU host": "GPU launches",
    "GPU device": "GPU kernels",
    channels: "copies",
  };
  const memory = name
    .replace(/(.*), static$/, "fixed $1")
    .replace(/(.*), dynamic$/, "on-demand $1");
  return titles[name] ?? withPlainMemories(memory, "");
}

/** @param {string} name @param {string} noun What is to follow each kind. @returns {string} */
function withPlainMemories(name, noun) {
  return name.replace(
    /\b(system|framebuffer|zero-copy|socket)(?= (\d|memory))/g,
    (kind) => MEMORIES[kind] + noun,
  );
}

/** @param {string} name @returns {string} What to call a processor, a memory or a channel. */
export function rowTitle(name) {
  const isChannel = name.includes("→");
  if (!index.isLegate) return name;
  return withPlainMemories(name, isChannel ? "" : " memory")
    .replace(/\bnode(?= \d)/g, "rank")
    .replace(/\b(external|io) 0$/, `${index.ownCode}'s thread`)
    .replace(/ device$/, " kernels");
}

/** @param {string} name @returns {string} What to call a task. */
export function taskTitle(name) {
  return index.isLegate && /^(Legate Core )?Toplevel Task$/.test(name) ? index.ownCode : name;
}
