// An app that knows the package only by its name.

import { install, measure } from "webnn-server";
import ort from "webnn-server/onnxruntime";

async function withWebNN(url: string): Promise<[number[], readonly string[], number]> {
  install({ url });
  const context: MLContext = await navigator.ml.createContext();
  const builder = new MLGraphBuilder(context);
  const input = builder.input("x", { dataType: "float32", shape: ["n"] });
  const [half] = builder.split(builder.clamp(input, { maxValue: 2 }), 2);
  const graph = await builder.build({ y: half });
  const x = await context.createTensor({ dataType: "float32", shape: [4], writable: true });
  const shape = graph.computeShapes({ x: [4] }).y;
  const y = await context.createTensor({ dataType: "float32", shape, readable: true });
  context.writeTensor(x, Float32Array.of(1, 5, 0, 0));
  const { dispatches } = await measure(() => context.dispatch(graph, { x }, { y }));
  return [[...new Float32Array(await context.readTensor(y))], graph.devices, dispatches];
}

async function withOnnx(url: string, model: number[]): Promise<number[]> {
  ort.install({ url });
  const session: ort.InferenceSession = await ort.InferenceSession.create(new Uint8Array(model));
  const { y } = await session.run({ x: new ort.Tensor("float32", [4, 8], [2]) });
  return Array.from(y.data as Float32Array);
}

export async function withWebGPU(device: GPUDevice): Promise<GPUBuffer> {
  install({ limits: "minimum" });
  const context = await navigator.ml.createContext(device);
  const tensor = await context.createExportableTensor({ dataType: "int32", shape: [] }, device);
  return context.exportToGPU(tensor);
}

export function mistakes(builder: MLGraphBuilder, operand: MLOperand, tensor: MLTensor) {
  // @ts-expect-error a tensor is no operand
  builder.relu(tensor);
  // @ts-expect-error no such layout
  builder.conv2d(operand, operand, { inputLayout: "hwcn" });
  // @ts-expect-error no such setting
  ort.install({ address: "" });
}

Object.assign(globalThis, { withWebNN, withOnnx });
