// Formats and parses quantities. tests/test_units.py checks that they read as the core writes them.

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const LONG_UNITS = { days: 86400, h: 3600, min: 60 };
const MOST_DECIMALS = 100;
const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number} value @param {number} step @param {string[]} units @returns {number} */
function powerOf(value, step, units) {
  let power = 0;
  while (Math.abs(value) >= step ** (power + 1) && power + 1 < units.length) power += 1;
  return power;
}

/**
 * A number with at most `digits` decimals. A tie goes to the even side, as in the core.
 * A binary fraction can be a tie only if it is an odd multiple of 2 to the power of -(digits + 1).
 * @param {number} value @param {number} digits @returns {number}
 */
function rounded(value, digits) {
  const halves = value * 2 ** (digits + 1);
  const isTie = Math.abs(halves % 2) === 1;
  return isTie
    ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits
    : Number(value.toFixed(digits));
}

/** @param {number} value @returns {string} */
function threeDigits(value) {
  if (Math.abs(value) >= 99.95) return whole(value);
  const exponent = Number(value.toExponential().split("e")[1]);
  return String(rounded(value, Math.min(2 - exponent, MOST_DECIMALS)));
}

/** @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, units) {
  const power = powerOf(value, step, units);
  return `${threeDigits(value / step ** power)} ${units[power]}`;
}

/** @param {number} nanoseconds @returns {string} To three digits. */
export function duration(nanoseconds) {
  for (const [name, seconds] of Object.entries(LONG_UNITS)) {
    if (Math.abs(nanoseconds) >= 3e9 * seconds) {
      return `${threeDigits(nanoseconds / 1e9 / seconds)} ${name}`;
    }
  }
  return scaled(nanoseconds, 1000, TIME_UNITS);
}

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  return scaled(bytes, 1024, BYTE_UNITS);
}

/** @param {number} share @returns {string} Only exactly nothing is "0%", and exactly all "100%". */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share >= 0.995 && share < 1) return ">99%";
  if (share > 1 && share <= 1.005) return ">100%";
  if (share > 0 && share < 0.0995) return `${rounded(100 * share, 1).toFixed(1)}%`;
  return `${whole(100 * share)}%`;
}

/** @param {number} value @returns {string} */
export function whole(value) {
  return GROUPED.format(rounded(value, 0));
}

/**
 * A moment, with enough digits to tell it from one `precision` later. `largest` decides the unit.
 * @param {number} time @param {number} precision @returns {string}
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
  const time = found ? Math.round(Number(found[1]) * scale) : NaN;
  return Number.isFinite(time) ? time : null;
}

/** @param {string} text @returns {((node: number) => boolean) | null} A test for "0,2-5". */
export function parseNodes(text) {
  if (["", "all"].includes(text.trim())) return () => true;
  const ranges = text.split(",").map((part) => /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part));
  if (ranges.includes(null)) return null;
  return (node) =>
    ranges.some((r) => r !== null && Number(r[1]) <= node && node <= Number(r[2] ?? r[1]));
}
