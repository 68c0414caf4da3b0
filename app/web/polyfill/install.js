// Putting the polyfill into the global scope, unless a native WebNN works.

/** @import { ML } from "./ml.js" */

/** @type {any} */
const scope = globalThis;
// Marks an `ml` of any copy of this script, which a later install() may replace.
const POLYFILLED = Symbol.for("webnn-server");

export const isInstalled = () => Boolean(scope.navigator?.ml?.[POLYFILLED]);

/**
 * @param {object} owner
 * @param {string} name
 * @param {unknown} value
 */
function define(owner, name, value) {
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

/**
 * @param {ML} ml
 * @param {Record<string, Function>} interfaces
 */
function takeOver(ml, interfaces) {
  for (const [name, type] of Object.entries(interfaces)) define(scope, name, type);
  // onnxruntime-web evaluates `instanceof GPUDevice` even where WebGPU is absent.
  if (!scope.GPUDevice) define(scope, "GPUDevice", class GPUDevice {});
  scope.navigator ??= {};
  Object.defineProperty(ml, POLYFILLED, { value: true });
  Object.defineProperty(scope.navigator, "ml", {
    get: () => ml,
    enumerable: true,
    configurable: true,
  });
}

/**
 * Whether the native WebNN can make any context at all, or is forbidden to.
 * @param {() => Promise<{destroy?: () => void}>} createContext
 */
async function mustStay(createContext) {
  try {
    (await createContext()).destroy?.();
    return true;
  } catch (error) {
    return error instanceof DOMException && error.name === "SecurityError";
  }
}

/**
 * Only createContext() can tell whether a native WebNN works, so the page's first call decides.
 * @param {ML} ml
 * @param {Record<string, Function>} interfaces
 * @param {boolean} force
 */
export function installGlobals(ml, interfaces, force) {
  const native = scope.navigator?.ml;
  if (force || !native || isInstalled()) return takeOver(ml, interfaces);
  const original = Object.getOwnPropertyDescriptor(native, "createContext");
  const createNative = native.createContext.bind(native);
  const stepAside = () => {
    if (original) Object.defineProperty(native, "createContext", original);
    else delete native.createContext;
  };
  define(native, "createContext", async (/** @type {unknown} */ options) => {
    try {
      const context = await createNative(options);
      stepAside();
      return context;
    } catch (error) {
      if (await mustStay(createNative)) throw error;
      takeOver(ml, interfaces);
      return ml.createContext(options);
    }
  });
}
