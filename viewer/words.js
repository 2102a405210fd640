// The words that the viewer shows for Legion's own. Those who use Legate write Python, and have not
// heard of utility processors or framebuffers. For plain Legion, every name stays as it is.

import { index } from "./data/loader.js";

/** @type {Record<string, string>} Legate runs Python on an external processor, or once on an I/O one. */
const GROUPS = {
  python: "your Python",
  external: "your Python's runtime calls",
  io: "your Python's runtime calls",
  utility: "Legate's overhead",
  "GPU host": "GPU launches",
  "GPU device": "GPU kernels",
  channels: "copies",
};

/** @param {string} name @returns {string} What to call a group. */
export function groupTitle(name) {
  if (!index.isLegate) return name;
  return GROUPS[name] ?? name.replace(/^system /, "host ").replace(/^framebuffer /, "GPU ");
}

/** @param {string} name @returns {string} What to call a processor, a memory or a channel. */
export function rowTitle(name) {
  if (!index.isLegate) return name.includes("→") ? name.replaceAll("framebuffer", "FB") : name;
  const memory = name.includes("→") ? "" : " memory";
  return name
    .replace(/\b(external|io) 0$/, "your Python")
    .replace(/\bsystem(?= \d)/g, `host${memory}`)
    .replace(/\bframebuffer(?= \d)/g, `GPU${memory}`)
    .replace(/ device$/, " kernels");
}

/** @param {string} name @returns {string} What to call a task. */
export function taskTitle(name) {
  return index.isLegate && /^(Legate Core )?Toplevel Task$/.test(name) ? "your Python" : name;
}
