import type { Env } from "onnxruntime-common";
import type { ServerAddress } from "./common.js";

export { InferenceSession, Tensor } from "onnxruntime-common";
export { measure, type Measurement, type ServerAddress } from "./common.js";

export interface Progress {
  /** "import" follows the upload, and has no measure of its own. */
  stage: "upload" | "import";
  /** Bytes of the model's files. */
  loaded: number;
  total: number;
}

export interface ServerSettings extends ServerAddress {
  /** It is not called for a model that the server knows already. */
  onProgress?: (progress: Progress) => void;
}

export const env: Env & { server: ServerSettings };

/** Sets `env.server`. From npm, call it before the first session. */
export function install(settings: ServerSettings): void;

export * as default from "./onnxruntime.js";
