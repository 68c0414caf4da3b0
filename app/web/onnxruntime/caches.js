// The outputs that stay on the server although the caller did not ask for that: decoders' caches.
// Code for ONNX Runtime need not dispose of them, and the garbage collector cannot see their size.
// So past a budget, the least recently used are spilled: their data moves into the page's memory.

/** @import { Connection } from "./connection.js" */
/** @import { KeptData } from "./tensors.js" */
/** @typedef {{data: WeakRef<KeptData>, charge: number, spilling?: Promise<void>}} Entry */

const INITIAL_BUDGET_BYTES = 512 << 20;
// With these two, the caches stay far below the server's limit on handles.
const MOST_BUDGET_BYTES = 2 ** 32;
const LEAST_CHARGED_BYTES = 64 << 10;

/** @param {KeptData} data */
const chargeFor = (data) => Math.max(data.byteLength, LEAST_CHARGED_BYTES);

export class Caches {
  #connection;
  /** @type {Map<number, Entry>} By handle, least recently used first. */
  #entries = new Map();
  #budget = INITIAL_BUDGET_BYTES;
  #charged = 0;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /**
   * Add a cache, or mark it as the one used last.
   * @param {KeptData} data
   */
  use(data) {
    if (!data.held) {
      // It was spilled too early, as happens when several conversations take turns.
      this.#budget = Math.min(this.#budget + chargeFor(data), MOST_BUDGET_BYTES);
      return;
    }
    const { handle } = data.held;
    const entry = this.#entries.get(handle) ?? { data: new WeakRef(data), charge: chargeFor(data) };
    this.remove(handle);
    this.#entries.set(handle, entry);
    this.#charged += entry.charge;
  }

  /** @param {number} handle */
  remove(handle) {
    this.#charged -= this.#entries.get(handle)?.charge ?? 0;
    this.#entries.delete(handle);
  }

  /**
   * Spill caches until the others are within the budget. The reads are queued at once, so that they
   * share a round trip with the next request. The promise never rejects.
   * @param {KeptData[]} inUse They stay, and do not count.
   */
  async trim(inUse, budget = this.#budget) {
    if (this.#charged <= budget) return;
    const spared = new Set(inUse.map(({ held }) => held?.handle));
    let excess = this.#chargeWithout(spared) - budget;
    const spills = [];
    for (const [handle, entry] of this.#entries) {
      if (excess <= 0) break;
      if (spared.has(handle)) continue;
      excess -= entry.charge;
      const data = entry.data.deref();
      if (!data) this.#connection.release(handle); // it is collected, but not yet finalized
      entry.spilling ??= data?.spill().catch(() => (entry.spilling = undefined));
      spills.push(entry.spilling);
    }
    await Promise.all(spills);
  }

  /**
   * Make a request. If the server has no room for it, spill all the idle caches and try again.
   * @template T
   * @param {KeptData[]} inUse
   * @param {() => Promise<T>} request
   */
  async withRoom(inUse, request) {
    const spared = new Set(inUse.map(({ held }) => held?.handle));
    let budget = Infinity;
    // Other sessions can take the room again, so one more try may not be enough.
    for (let triesLeft = 3; ; triesLeft--) {
      const before = this.#chargeWithout(spared);
      try {
        const result = await request();
        this.#budget = Math.min(this.#budget, budget);
        return result;
      } catch (error) {
        const idle = Math.max(before, this.#chargeWithout(spared));
        if (!(idle && triesLeft && isForLackOfRoom(error))) throw error;
        budget = Math.min(budget, idle / 2);
        await this.trim(inUse, 0);
        this.#connection.destroyReleased();
      }
    }
  }

  /** @param {Set<number | undefined>} handles */
  #chargeWithout(handles) {
    let charge = this.#charged;
    for (const handle of handles) charge -= this.#entries.get(handle ?? 0)?.charge ?? 0;
    return charge;
  }
}

/**
 * Whether the server refused a request as too large (413), or as past this client's share (503).
 * @param {any} error
 */
const isForLackOfRoom = (error) => [413, 503].includes(error.status);
