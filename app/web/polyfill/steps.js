/** Runs functions one after another, each when the one before has finished. */
export class Steps {
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  #unfinished = 0;

  get isIdle() {
    return !this.#unfinished;
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} step If it fails, the later ones still run.
   */
  add(step) {
    this.#unfinished++;
    const result = this.#last.then(step).finally(() => this.#unfinished--);
    this.#last = result.catch(() => {});
    return result.then((value) => value); // a new promise, so that an unhandled failure is reported
  }
}
