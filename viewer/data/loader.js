// Loads the site's data files, which docs/reference/formats.md describes. A page that is opened
// from a file may not fetch, so each file is a script that passes its blobs to `profviewData`.

import { LruCache } from "./cache.js";
import { inflated } from "./inflate.js";
import { readSteps } from "./steps.js";

/** Reads a column of variable-length integers, which hold seven bits in each byte. */
class Column {
  at = 0;
  previous = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  /** @returns {boolean} */
  get done() {
    return this.at >= this.bytes.length;
  }

  /** @returns {number} */
  unsigned() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @returns {number} A number that is stored with its sign in the lowest bit. */
  signed() {
    const value = this.unsigned();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  /** @returns {number} A number that is stored as its difference from the previous one. */
  delta() {
    this.previous += this.signed();
    return this.previous;
  }

  /** @param {"unsigned" | "signed" | "delta"} encoding @returns {Float64Array} */
  readAll(encoding) {
    const values = new Float64Array(this.bytes.length - this.at);
    let count = 0;
    while (!this.done) values[count++] = this[encoding]();
    return values.slice(0, count);
  }
}

/** @type {Map<string, string[]>} The blobs of scripts that have run, as all have in a notebook. */
const delivered = new Map();
/** @type {LruCache<string, Promise<string[]>>} */
const scripts = new LruCache(200);
Object.assign(window, { profviewData: delivered.set.bind(delivered) });

/** @param {string} name @returns {Promise<string[]>} */
function runScript(name) {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = `data/${name}.js`;
    script.onload = script.onerror = () => {
      const blobs = delivered.get(name);
      delivered.delete(name);
      script.remove();
      if (blobs) resolve(blobs);
      else reject(new Error(`data/${name}.js is missing or damaged; copy the whole folder again`));
    };
    document.head.append(script);
  });
}

/** @param {BlobAddress} address @returns {Promise<{json: any, columns: Column[]}>} */
export async function loadBlob([name, position]) {
  const blobs = delivered.get(name) ?? (await scripts.get(name, () => runScript(name)));
  const bytes = new Uint8Array(await inflated(blobs[position]).arrayBuffer());
  // The first line holds the JSON, and the length of each column that follows.
  let at = bytes.indexOf(10) + 1;
  const [json, lengths] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  const columns = lengths.map((/** @type {number} */ length) => {
    at += length;
    return new Column(bytes.subarray(at - length, at));
  });
  return { json, columns };
}

/** @type {Map<string, Promise<any>>} */
const jsonLoads = new Map();

/** @param {string} name @returns {Promise<any>} The JSON of a script with one blob, read once. */
export function loadJson(name) {
  const loaded = jsonLoads.get(name) ?? loadBlob([name, 0]).then(({ json }) => json);
  jsonLoads.set(name, loaded);
  return loaded;
}

/** `loadIndex` fills this in before anything else happens. */
export const index = /** @type {RunIndex} */ ({});

export async function loadIndex() {
  const [{ sorts: categories, ...stored }, { steps, colours, ...facts }] = await Promise.all(
    ["index", "run"].map(loadJson),
  );
  Object.assign(index, stored, facts, { categories, colours: new Map(colours) });
  if (steps) readSteps(steps);
}
