/** A map of limited size, which drops the least recently used entry. @template K, V */
export class LruCache {
  /** @type {Map<K, V>} */
  values = new Map();

  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
  }

  /** @param {K} key @param {() => V} make @returns {V} */
  get(key, make) {
    const value = this.values.get(key) ?? make();
    this.values.delete(key);
    this.values.set(key, value);
    for (const oldest of this.values.keys()) {
      if (this.values.size <= this.limit) break;
      this.values.delete(oldest);
    }
    return value;
  }
}
