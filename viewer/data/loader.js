// Loads the site's data. A page on file:// may not fetch, so data comes as scripts.

/**
 * @typedef {[string, number]} Address A script's name, and a position in it.
 * @typedef {object} SectionEntry
 * @property {string} name
 * @property {number | null} node
 * @property {string[]} kinds
 * @property {{busy: number | null, bins: number[], peak: number}} activity
 * @property {Address} address
 * @typedef {object} Index
 * @property {number} start
 * @property {number} stop
 * @property {number} columns
 * @property {number} items
 * @property {number} chunkItems
 * @property {number} fileChunks
 * @property {[string, string][]} keys
 * @property {string[]} sorts What search counts apart.
 * @property {number} machineBins
 * @property {boolean} hasGraph
 * @property {boolean} hasClock Without one, samples lie a second apart.
 * @property {boolean} isPartial Whether records are missing, so that bytes are lower bounds.
 * @property {number | null} largestPeak
 * @property {SectionEntry[]} sections
 */

/** A map that forgets what was used longest ago. @template K, V */
export class Cache {
  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
    /** @type {Map<K, V>} */
    this.values = new Map();
  }

  /** @param {K} key @param {() => V} make @returns {V} */
  get(key, make) {
    const value = this.values.get(key) ?? make();
    this.values.delete(key);
    this.values.set(key, value);
    for (const old of this.values.keys()) {
      if (this.values.size <= this.limit) break;
      this.values.delete(old);
    }
    return value;
  }
}

/** Reads one column of numbers, which hold seven bits a byte. */
export class Column {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
    this.last = 0;
  }

  /** @returns {boolean} */
  get done() {
    return this.at >= this.bytes.length;
  }

  /** @returns {number} */
  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @returns {number} */
  signed() {
    const value = this.next();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  /** @returns {number} A number that is stored as its difference from the last. */
  step() {
    this.last += this.signed();
    return this.last;
  }

  /** @param {"next" | "signed" | "step"} how @returns {Float64Array} All that is left. */
  all(how) {
    const values = new Float64Array(this.bytes.length - this.at);
    let count = 0;
    while (!this.done) values[count++] = this[how]();
    return values.slice(0, count);
  }
}

/** @type {Map<string, string[]>} Scripts that have run. In a notebook, all do at the start. */
const delivered = new Map();
/** @type {Cache<string, Promise<string[]>>} */
const scripts = new Cache(200);

Object.assign(window, {
  profviewData: (/** @type {string} */ name, /** @type {string[]} */ blobs) =>
    delivered.set(name, blobs),
});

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

/** @param {Address} address @returns {Promise<{head: any, columns: Column[]}>} */
export async function loadBlob([name, position]) {
  const text = atob(
    (delivered.get(name) ?? (await scripts.get(name, () => runScript(name))))[position],
  );
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream("deflate-raw"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const [head, sizes] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  const columns = sizes.map((/** @type {number} */ length) => {
    at += length;
    return new Column(bytes.subarray(at - length, at));
  });
  return { head, columns };
}

/** The run. It is filled in before anything else happens. */
export const index = /** @type {Index} */ ({});
