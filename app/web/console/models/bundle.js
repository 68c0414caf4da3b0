// A bundle as a graph's JSON, which the playground can edit.

import { formatValue } from "../format.js";
import { fromBytes } from "../harness/tensors.js";

const LENGTH_BYTES = 8;

/**
 * @param {{dataType: string, shape: number[]}} descriptor
 * @param {ArrayBuffer} bytes
 */
function values({ dataType, shape }, bytes) {
  const stored = { dataType: dataType === "bool" ? "uint8" : dataType, shape };
  const numbers = dataType === "int16" ? new Int16Array(bytes) : fromBytes(stored, bytes);
  return Array.from(numbers, (value) => {
    const number = Number(value);
    const isExact = typeof value === "bigint" ? Number.isSafeInteger(number) : isFinite(number);
    return isExact ? Number(formatValue(dataType, number)) : String(value);
  });
}

/**
 * @param {ArrayBuffer} bundle
 * @param {import('./call.js').Feeds} feeds The inputs' sizes and data.
 */
export function graphOfBundle(bundle, feeds) {
  const start = LENGTH_BYTES + Number(new DataView(bundle).getBigUint64(0, true));
  const header = JSON.parse(new TextDecoder().decode(bundle.slice(LENGTH_BYTES, start)));
  const { inputs, operators, outputs, extensions, ...others } = JSON.parse(
    header.__metadata__.graph,
  );
  const constants = Object.entries(inputs)
    .filter(([, { constant }]) => constant)
    .map(([name, { descriptor, data }]) => {
      const span = header[name]?.data_offsets?.map((/** @type {number} */ at) => start + at);
      return [
        name,
        { descriptor, constant: true, data: data ?? values(descriptor, bundle.slice(...span)) },
      ];
    });
  // The names stay, so that the graph is the stored one. Nested lists give them their sizes.
  const fed = Object.entries(feeds).map(([name, { descriptor, data }]) => {
    const named = inputs[name].descriptor;
    const isFixed = named.shape.every(Number.isInteger);
    /** @type {(inner: any, size: number) => any[]} */
    const nest = (inner, size) => Array(size).fill(inner);
    return [
      name,
      { descriptor: named, data: isFixed ? data : descriptor.shape.reduceRight(nest, data) },
    ];
  });
  return {
    ...(extensions && { extensions }),
    ...others,
    inputs: Object.fromEntries([...fed, ...constants]),
    operators: operators.map((/** @type {any} */ call) => ({ name: call.name, ...call })),
    outputs,
  };
}
