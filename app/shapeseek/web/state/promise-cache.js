/** An LRU cache of promises. A rejected promise is evicted, so that it can be retried. */
export class PromiseCache {
  #promises = new Map();
  #capacity;
  #onEvict;

  constructor(capacity, onEvict = () => {}) {
    this.#capacity = capacity;
    this.#onEvict = onEvict;
  }

  get(key, createPromise) {
    const promise = this.#promises.get(key) ?? createPromise();
    const wasCached = this.#promises.delete(key);
    if (!wasCached)
      promise.catch(() => {
        if (this.#promises.get(key) === promise) this.#promises.delete(key);
      });
    this.#promises.set(key, promise);
    if (this.#promises.size > this.#capacity) {
      const [[oldestKey, oldestPromise]] = this.#promises;
      this.#promises.delete(oldestKey);
      oldestPromise.then(this.#onEvict, () => {});
    }
    return promise;
  }

  clear() {
    this.#promises.clear();
  }
}
