// What stands behind an InferenceSession: a model that runs as one graph on the server.

import { check, invalidState, shown } from "../polyfill/idl.js";
import { counted } from "../polyfill/measure.js";
import { Wanted } from "./choices.js";
import { Connection } from "./connection.js";
import { Inputs } from "./inputs.js";
import { Outputs } from "./outputs.js";
import { KeptData, snapshot } from "./tensors.js";

/** @import { InferenceSession, InferenceSessionHandler, Tensor } from "onnxruntime-common" */
/** @import { Address } from "../polyfill/connect.js" */
/** @import { Feeds, Port } from "./choices.js" */
/** @import { Choices, Model } from "./model.js" */
/** @import { Held } from "./connection.js" */
/** @import { Fetches, Preferred } from "./outputs.js" */
/** @typedef {{graph: Held, description: any}} Imported */

// Most models need one. See choices.js.
const MOST_GRAPHS = 8;

/**
 * @param {Port} port
 * @returns {InferenceSession.ValueMetadata}
 */
const metadata = ({ name, dataType, shape }) => ({
  name,
  isTensor: true,
  type: dataType,
  shape: shape ?? [],
});

/** @param {Feeds} feeds */
const keptAmong = (feeds) => Object.values(feeds).filter((feed) => feed instanceof KeptData);

/** @implements {InferenceSessionHandler} */
export class Session {
  #model;
  #address;
  #wanted = new Wanted();
  #inputs = new Inputs();
  /** @type {Map<string, Imported>} By their choices, in the order of their use. */
  #graphs = new Map();
  #outputs = new Outputs([], [], undefined);
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();
  #isReleased = false;
  /** @type {Port[]} The inputs that have a default. As in ONNX Runtime, inputNames lacks them. */
  #optional = [];

  /** @type {string[]} */
  inputNames = [];
  /** @type {string[]} */
  outputNames = [];
  /** @type {InferenceSession.ValueMetadata[]} */
  inputMetadata = [];
  /** @type {InferenceSession.ValueMetadata[]} */
  outputMetadata = [];

  /**
   * @param {Model} model
   * @param {Address} address
   */
  constructor(model, address) {
    this.#model = model;
    this.#address = address;
  }

  /**
   * @param {Model} model
   * @param {Address} address
   * @param {Preferred} preferred
   */
  static async open(model, address, preferred) {
    const session = new Session(model, address);
    const connection = await Connection.to(address);
    const importing = connection.caches.withRoom([], () => session.#imported(connection, {}));
    const { declared } = await importing.then(
      ({ description }) => description,
      (error) => (session.#wanted.learn(error) ? error : Promise.reject(error)),
    );
    try {
      session.#describe(declared, preferred);
    } catch (error) {
      await session.dispose();
      throw error;
    }
    return session;
  }

  /**
   * @param {{inputs: Port[], optionalInputs?: Port[], outputs: Port[]}} declared
   * @param {Preferred} preferred
   */
  #describe({ inputs, optionalInputs = [], outputs }, preferred) {
    this.#optional = optionalInputs;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadata);
    this.outputMetadata = outputs.map(metadata);
    this.#outputs = new Outputs(inputs, outputs, preferred);
  }

  /**
   * @param {Connection} connection
   * @param {Choices} choices
   */
  async #imported(connection, choices) {
    const key = JSON.stringify(choices);
    const known = this.#graphs.get(key);
    const isThere = known?.graph.connection === connection;
    const imported = isThere ? known : await this.#model.importInto(connection, choices);
    this.#graphs.delete(key);
    this.#graphs.set(key, imported);
    for (const [oldest, { graph }] of [...this.#graphs].slice(0, -MOST_GRAPHS)) {
      graph.release();
      this.#graphs.delete(oldest);
    }
    return imported;
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} call
   */
  #inTurn(call) {
    const result = this.#lastCall.then(call);
    this.#lastCall = result.then(
      () => {},
      () => {},
    );
    return result;
  }

  /**
   * Run the model on the values that the inputs have now, after the session's earlier runs.
   * @param {Record<string, Tensor>} given
   * @param {Fetches} fetches
   */
  async run(given, fetches) {
    this.#checkFeeds(given);
    /** @type {Feeds} */
    const feeds = Object.create(null);
    try {
      for (const [name, tensor] of Object.entries(given)) feeds[name] = snapshot(tensor);
      return await this.#inTurn(() => this.#runReconnecting(feeds, fetches));
    } finally {
      for (const data of keptAmong(feeds)) data.release();
    }
  }

  /**
   * @param {Feeds} feeds
   * @param {Fetches} fetches
   */
  async #runReconnecting(feeds, fetches) {
    if (this.#isReleased) throw invalidState("the session was released");
    const connection = await Connection.to(this.#address);
    try {
      return await this.#runWithRoom(connection, feeds, fetches);
    } catch (error) {
      if (connection.isOpen) throw error;
      // It may have ended long ago without a word, so a new one gets one try.
      return this.#runWithRoom(await Connection.to(this.#address), feeds, fetches);
    }
  }

  /**
   * @param {Connection} connection
   * @param {Feeds} feeds
   * @param {Fetches} fetches
   */
  #runWithRoom(connection, feeds, fetches) {
    const inUse = keptAmong(feeds);
    return connection.caches.withRoom(inUse, () => {
      if (this.#outputs.hasCaches) connection.caches.trim(inUse);
      return this.#runOn(connection, feeds, fetches);
    });
  }

  /** @param {Record<string, Tensor>} feeds */
  #checkFeeds(feeds) {
    for (const [name, tensor] of Object.entries(feeds)) {
      const [input, port] = [
        `the input ${shown(name)}`,
        [...this.inputMetadata, ...this.#optional.map(metadata)].find((x) => x.name === name),
      ];
      check(port?.isTensor, () => `${input} is unknown; the model has ${shown(this.inputNames)}`);
      const given = tensor?.type ?? "no Tensor";
      check(given === port.type, () => `${input} is ${given}; the model takes ${port.type}`);
    }
  }

  /**
   * @param {Connection} connection
   * @param {Feeds} feeds
   * @param {Fetches} fetches
   * @returns {Promise<Record<string, Tensor>>}
   */
  async #runOn(connection, feeds, fetches) {
    let imported;
    try {
      imported = await this.#imported(connection, this.#wanted.choicesFor(feeds));
    } catch (error) {
      if (!this.#wanted.learn(/** @type {any} */ (error))) throw error;
      return this.#runOn(connection, feeds, fetches);
    }
    // The import may have made constants of some. To override such a default takes a new import.
    const taken = { ...imported.description.inputs, ...imported.description.optionalInputs };
    const open = Object.entries(feeds).filter(([x]) => Object.hasOwn(taken, x));
    const fixed = this.#optional.map(({ name }) => name).filter((x) => !Object.hasOwn(taken, x));
    if (this.#wanted.makeConstant(fixed.filter((name) => name in feeds))) {
      return this.#runOn(connection, feeds, fetches);
    }
    const { inputs, payload } = this.#inputs.send(connection, open);
    const { keep, outputs } = this.#outputs.ask(connection, fetches);
    const destroy = connection.takeReleased();
    const request = { op: "compute", graph: imported.graph.handle, inputs, keep, outputs, destroy };
    try {
      const { link } = connection;
      const [reply] = await Promise.all(counted(link, () => link.request(request, payload)));
      return this.#outputs.receive(connection, reply, { keep, fetches, ...imported.description });
    } catch (error) {
      this.#inputs.forget(); // one of them may be what was refused
      throw error;
    }
  }

  dispose() {
    return this.#inTurn(() => {
      this.#isReleased = true;
      this.#inputs.forget();
      for (const { graph } of this.#graphs.values()) graph.release();
      this.#graphs.clear();
    });
  }

  // As in onnxruntime-web, there is nothing to fetch a profile with.
  startProfiling() {}
  endProfiling() {}
}
