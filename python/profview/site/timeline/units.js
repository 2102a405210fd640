// Quantities as people write them, in both directions.

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/** @param {number} value @param {number} step @param {string[]} units @returns {number} */
function powerOf(value, step, units) {
  let power = 0;
  while (Math.abs(value) >= step ** (power + 1) && power + 1 < units.length) power += 1;
  return power;
}

/** @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, units) {
  const power = powerOf(value, step, units);
  const amount = value / step ** power;
  return `${Math.abs(amount) >= 100 ? Math.round(amount) : Number(amount.toPrecision(3))} ${units[power]}`;
}

/** @param {number} nanoseconds @returns {string} To three digits. */
export function duration(nanoseconds) {
  return scaled(nanoseconds, 1000, TIME_UNITS);
}

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  return scaled(bytes, 1024, BYTE_UNITS);
}

/** @param {number} share @returns {string} */
export function percent(share) {
  return `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

/** @param {number} value @returns {string} */
export function whole(value) {
  return Math.round(value).toLocaleString("en-US");
}

/**
 * A moment, with the digits that tell it from one `precision` later.
 * @param {number} time
 * @param {number} precision
 * @param {number} [largest] The moment that decides the unit.
 * @returns {string}
 */
export function moment(time, precision, largest = time) {
  const power = powerOf(largest, 1000, TIME_UNITS);
  const digits = 3 * power - Math.floor(Math.log10(Math.max(1, precision)));
  return `${(time / 1000 ** power).toFixed(Math.max(0, digits))} ${TIME_UNITS[power]}`;
}

/** @param {string} text @returns {number | null} The nanoseconds in "1.5 s". */
export function parseTime(text) {
  const found = /^(-?[\d.]+)\s*([nuµm]?)s$/.exec(text.replaceAll(",", "").trim());
  const scale = { n: 1, u: 1e3, µ: 1e3, m: 1e6 }[found?.[2] ?? ""] ?? 1e9;
  const time = found ? Math.round(Number(found[1]) * scale) : Number.NaN;
  return Number.isFinite(time) ? time : null;
}

/** @param {string} text @returns {((node: number) => boolean) | null} The test for "0,2-5". */
export function parseNodes(text) {
  if (["", "all"].includes(text.trim())) return () => true;
  const ranges = text.split(",").map((part) => /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part));
  if (ranges.includes(null)) return null;
  return (node) =>
    ranges.some((r) => r !== null && Number(r[1]) <= node && node <= Number(r[2] ?? r[1]));
}
