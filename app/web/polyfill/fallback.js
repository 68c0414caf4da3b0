// How a failure reaches onnxruntime-web, which expects neither createContext() nor build() to reject.

import { Link } from "./link.js";

const NO_TENSORS = { dataTypes: [], rankRange: { min: 0, max: 0 } };

/** The limits of a context without a server. A library that reads them computes by itself. */
export const NO_SUPPORT = {
  preferredInputLayout: "nchw",
  maxTensorByteLength: 0,
  input: NO_TENSORS,
  constant: NO_TENSORS,
  output: NO_TENSORS,
};

/**
 * What stands for a connection that failed: one that is lost already.
 * @param {Error} error
 * @returns {{link: Link, greeting: import("./link.js").Greeting}}
 */
export function unreachable({ message }) {
  console.warn(`webnn-server: this context supports no operator, because of ${message}`);
  const link = new Link();
  link.lose(message);
  return {
    link,
    greeting: { limits: NO_SUPPORT, devices: [], maxMessageBytes: 0, minDigestBytes: Infinity },
  };
}

/** @param {any} descriptor onnxruntime-web repeats `shape` under its former name. */
export const isOnnxRuntimeDescriptor = (descriptor) => descriptor.dimensions !== undefined;

export const isCalledByWasm = () => Boolean(new Error().stack?.includes("wasm-function["));

/**
 * onnxruntime-web waits for ever on a rejected build(), but gives an error for one without a graph.
 * @param {Error} error
 */
export function reported(error) {
  console.error(`webnn-server: the graph was refused: ${error}`);
}
