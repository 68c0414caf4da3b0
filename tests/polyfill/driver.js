// The page's side of the tests. It uses nothing but WebNN.

export const floats = (length, usage = {}) => ({ dataType: "float32", shape: [length], ...usage });
export const BOTH = { readable: true, writable: true };

/** The name of what a call throws or rejects with. */
export async function failure(call) {
  try {
    await call();
    return "none";
  } catch (error) {
    return error.name;
  }
}

export const valuesOf = async (context, tensor) => [
  ...new Float32Array(await context.readTensor(tensor)),
];

/** A context with the graph y = 2x + 1, and a tensor for each end. */
export async function affine(length = 2, { ml = navigator.ml, MLGraphBuilder } = globalThis) {
  const context = await ml.createContext();
  const builder = new MLGraphBuilder(context);
  const doubled = builder.mul(builder.input("x", floats(length)), builder.constant("float32", 2));
  const ones = builder.constant(floats(length), new Float32Array(length).fill(1));
  const graph = await builder.build({ y: builder.add(doubled, ones) });
  const x = await context.createTensor(floats(length, BOTH));
  const y = await context.createTensor(floats(length, BOTH));
  async function run(values) {
    context.writeTensor(x, new Float32Array(values));
    context.dispatch(graph, { x }, { y });
    return valuesOf(context, y);
  }
  return { context, graph, x, y, run };
}

/** From now on, the sizes of the messages that the page sends. */
export function watchSockets() {
  const sizes = [];
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (message) {
    sizes.push(message.byteLength);
    send.call(this, message);
  };
  return sizes;
}

/** Floats that no other seed gives. */
export const ramp = (seed, length) => new Float32Array(length).map((_, at) => seed + (at % 1000));

/** Sums one constant for each seed on the server, and counts the elements that come back wrong. */
export async function wrongInSum(seeds, length, { asTensors = false } = {}) {
  const context = await navigator.ml.createContext();
  const builder = new MLGraphBuilder(context);
  const terms = seeds.map(async (seed) => {
    const data = ramp(seed, length);
    const source = asTensors
      ? context.createConstantTensor(floats(length), data)
      : builder.constant(floats(length), data);
    data.fill(-1).buffer.transfer();
    return asTensors ? builder.constant(await source) : source;
  });
  const x = builder.input("x", floats(length));
  const total = (await Promise.all(terms)).reduce((a, b) => builder.add(a, b), x);
  const graph = await builder.build({ y: total });
  const zeros = await context.createTensor(floats(length));
  const y = await context.createTensor(floats(length, BOTH));
  context.dispatch(graph, { x: zeros }, { y });
  const values = await valuesOf(context, y);
  context.destroy();
  const first = seeds.reduce((a, b) => a + b);
  return values.filter((value, at) => value !== first + seeds.length * (at % 1000)).length;
}

/** A builder in a new context, with short ways to a float32 input and to a list of sizes. */
export async function newBuilder() {
  const context = await navigator.ml.createContext();
  const builder = new MLGraphBuilder(context);
  const input = (name, shape) => builder.input(name, { dataType: "float32", shape });
  const sizes = (list, dataType = "uint32") =>
    builder.constant({ dataType, shape: [list.length] }, new Int32Array(list).buffer);
  return { context, builder, input, sizes };
}

/** Runs a float32 graph on inputs of these shapes, which count up from 0. */
export async function runAt(context, graph, inputShapes, outputShapes) {
  const create = (shape) => context.createTensor({ dataType: "float32", shape, ...BOTH });
  const [inputs, outputs, results] = [{}, {}, {}];
  for (const [name, shape] of Object.entries(inputShapes)) {
    inputs[name] = await create(shape);
    const length = shape.reduce((a, b) => a * b);
    context.writeTensor(
      inputs[name],
      Float32Array.from({ length }, (_, at) => at),
    );
  }
  outputShapes ??= graph.computeShapes(inputShapes);
  for (const [name, shape] of Object.entries(outputShapes)) outputs[name] = await create(shape);
  context.dispatch(graph, inputs, outputs);
  for (const [name, tensor] of Object.entries(outputs)) {
    results[name] = { shape: tensor.shape, values: await valuesOf(context, tensor) };
  }
  return results;
}

// The rest runs graphs in the form that tests/polyfill/implementation.py gives them.

function decode({ base64, times }) {
  const piece = Uint8Array.fromBase64(base64);
  const bytes = new Uint8Array(piece.length * times);
  bytes.set(piece);
  for (let done = piece.length; done < bytes.length; done *= 2) bytes.copyWithin(done, 0, done);
  return bytes;
}

/** A large result of one repeated value would take long to leave the browser. */
function encode(buffer) {
  const words = buffer.byteLength % 4 ? [] : new Uint32Array(buffer);
  let same = 0;
  while (same < words.length && words[same] === words[0]) same++;
  const times = same && same === words.length ? same : 1;
  return { base64: new Uint8Array(buffer, 0, buffer.byteLength / times).toBase64(), times };
}

function record(context, graph) {
  const builder = new MLGraphBuilder(context);
  const operands = new Map();
  for (const { name, descriptor, constant, data } of graph.inputs) {
    const operand = constant
      ? builder.constant(descriptor, decode(data))
      : builder.input(name, descriptor);
    operands.set(name, operand);
  }
  const revive = (_, value) =>
    value?.$operand ? operands.get(value.$operand) : value?.$bigint ? BigInt(value.$bigint) : value;
  for (const { name, json, outputs } of graph.operators) {
    const results = [builder[name](...JSON.parse(json, revive))].flat();
    results.forEach((result, index) => operands.set(outputs[index] ?? `extra ${index}`, result));
  }
  const names = graph.outputs ?? [...operands.keys()].slice(graph.inputs.length);
  return { builder, outputs: Object.fromEntries(names.map((name) => [name, operands.get(name)])) };
}

const descriptorOf = ({ dataType, shape }) => ({ dataType, shape });
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const ACTIONS = {
  describe: (context, graph) => mapValues(record(context, graph).outputs, descriptorOf),

  /** The output shapes for each of `graph.runs`, as read at once, or the error's name. */
  async computeShapes(context, graph) {
    const { builder, outputs } = record(context, graph);
    const built = await builder.build(outputs);
    const results = graph.runs.map((shapes) => {
      try {
        return { ...built.computeShapes(shapes) };
      } catch ({ name }) {
        return name;
      }
    });
    built.destroy();
    return results;
  },

  async compute(context, graph) {
    const { builder, outputs } = record(context, graph);
    const built = await builder.build(outputs);
    const [inputs, targets, results] = [{}, {}, {}];
    for (const { name, descriptor, data } of graph.inputs.filter((input) => input.isFed)) {
      inputs[name] = await context.createTensor({ ...descriptor, writable: true });
      context.writeTensor(inputs[name], decode(data));
    }
    for (const [name, operand] of Object.entries(outputs)) {
      targets[name] = await context.createTensor({ ...descriptorOf(operand), readable: true });
    }
    context.dispatch(built, inputs, targets);
    for (const [name, tensor] of Object.entries(targets)) {
      results[name] = { ...descriptorOf(tensor), ...encode(await context.readTensor(tensor)) };
    }
    for (const held of [built, ...Object.values(inputs), ...Object.values(targets)]) held.destroy();
    return results;
  },
};

let shared;

/** From JSON to JSON, which crosses into the browser much faster than objects do. */
export async function perform(json) {
  const { action, graphs } = JSON.parse(json);
  shared ??= await navigator.ml.createContext();
  const outcomes = [];
  for (const graph of graphs) {
    try {
      outcomes.push({ outputs: await ACTIONS[action](shared, graph) });
    } catch ({ name, message }) {
      outcomes.push({ name, message });
    }
  }
  return JSON.stringify(outcomes);
}
