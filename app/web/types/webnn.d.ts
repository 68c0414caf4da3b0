import type { MLOperators } from "../built/operators.js";
import type { ServerAddress } from "./common.js";

export { measure, type Measurement, type ServerAddress } from "./common.js";

export type MLOperandDataType =
  | "float32"
  | "float16"
  | "int32"
  | "uint32"
  | "int64"
  | "uint64"
  | "int8"
  | "uint8"
  | "int4"
  | "uint4";

type Bytes = ArrayBufferLike | ArrayBufferView;

/** One of WebGPU's interfaces. Not every project has their declarations. */
type WebGPU<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer T }> ? T : unknown;

export interface MLOperandDescriptor<Size = number> {
  dataType: MLOperandDataType;
  shape: readonly Size[];
}

export interface MLTensorDescriptor extends MLOperandDescriptor {
  readable?: boolean;
  writable?: boolean;
}

export interface MLContextOptions {
  powerPreference?: "default" | "high-performance" | "low-power";
  accelerated?: boolean;
  deviceType?: "cpu" | "gpu" | "npu";
}

export interface MLTensorLimits {
  dataTypes: MLOperandDataType[];
  rankRange: { min: number; max: number };
}

export type MLOpSupportLimits = {
  preferredInputLayout: "nchw" | "nhwc";
  maxTensorByteLength: number;
  input: MLTensorLimits;
  constant: MLTensorLimits;
  output: MLTensorLimits;
} & { [Operator in keyof MLOperators]?: Record<string, MLTensorLimits> };

export class ML {
  private constructor();
  createContext(options?: MLContextOptions): Promise<MLContext>;
  createContext(gpuDevice: WebGPU<"GPUDevice">): Promise<MLContext>;
}

export class MLContext {
  private constructor();
  readonly accelerated: boolean;
  readonly lost: Promise<{ message: string }>;
  opSupportLimits(): MLOpSupportLimits;
  createTensor(descriptor: MLTensorDescriptor): Promise<MLTensor>;
  createConstantTensor(descriptor: MLOperandDescriptor, inputData: Bytes): Promise<MLTensor>;
  createExportableTensor(
    descriptor: MLTensorDescriptor,
    gpuDevice: WebGPU<"GPUDevice">,
  ): Promise<MLTensor>;
  /** Lends a copy of the tensor to WebGPU. Destroying the buffer copies it back. */
  exportToGPU(tensor: MLTensor): WebGPU<"GPUBuffer">;
  writeTensor(tensor: MLTensor, inputData: Bytes): void;
  readTensor(tensor: MLTensor): Promise<ArrayBuffer>;
  readTensor(tensor: MLTensor, outputData: Bytes): Promise<undefined>;
  dispatch(
    graph: MLGraph,
    inputs: Record<string, MLTensor>,
    outputs: Record<string, MLTensor>,
  ): void;
  destroy(): void;
}

export class MLOperand {
  private constructor();
  /** It keeps a tensor from passing for an operand. */
  private readonly brand;
  readonly dataType: MLOperandDataType;
  /** A string is a named dimension. */
  readonly shape: readonly (number | string)[];
}

export class MLTensor {
  private constructor();
  readonly dataType: MLOperandDataType;
  readonly shape: readonly number[];
  readonly readable: boolean;
  readonly writable: boolean;
  readonly constant: boolean;
  destroy(): void;
}

export class MLGraph {
  private constructor();
  /** ["gpu"], or ["cpu"] where the server has a software adapter. */
  readonly devices: readonly ("cpu" | "gpu" | "npu")[];
  /** From WebNN's dynamic shape proposal. */
  computeShapes(inputShapes: Record<string, readonly number[]>): Record<string, number[]>;
  destroy(): void;
}

export interface MLGraphBuilder extends MLOperators {}

export class MLGraphBuilder {
  constructor(context: MLContext);
  /** A string in the shape names a dimension, which each dispatch may give another size. */
  input(name: string, descriptor: MLOperandDescriptor<number | string>): MLOperand;
  constant(descriptor: MLOperandDescriptor, buffer: Bytes): MLOperand;
  constant(dataType: MLOperandDataType, value: number | bigint): MLOperand;
  constant(tensor: MLTensor): MLOperand;
  build(outputs: Record<string, MLOperand>): Promise<MLGraph>;
}

export interface MLServerOptions extends ServerAddress {
  /** Without a server, give contexts that support no operator, so that libraries fall back. */
  fallback?: boolean;
  /**
   * Refuse what a weaker implementation would: "minimum" for what the specification requires of
   * all, or a saved `opSupportLimits()` as an object, as JSON or by its URL.
   */
  limits?: "minimum" | (string & {}) | URL | object;
}

/** For the server that sent this module. From npm, use `createML`. */
export const ml: ML;

export function createML(options?: MLServerOptions): ML;

/** Sets `navigator.ml` and the WebNN globals. Without `force`, a working native WebNN stays. */
export function install(options?: MLServerOptions & { force?: boolean }): void;

type Module = typeof import("./webnn.js");

declare global {
  interface Navigator {
    readonly ml: import("./webnn.js").ML;
  }
  interface WorkerNavigator {
    readonly ml: import("./webnn.js").ML;
  }
  type ML = import("./webnn.js").ML;
  type MLContext = import("./webnn.js").MLContext;
  type MLGraph = import("./webnn.js").MLGraph;
  type MLGraphBuilder = import("./webnn.js").MLGraphBuilder;
  type MLOperand = import("./webnn.js").MLOperand;
  type MLTensor = import("./webnn.js").MLTensor;
  var ML: Module["ML"];
  var MLContext: Module["MLContext"];
  var MLGraph: Module["MLGraph"];
  var MLGraphBuilder: Module["MLGraphBuilder"];
  var MLOperand: Module["MLOperand"];
  var MLTensor: Module["MLTensor"];
}
