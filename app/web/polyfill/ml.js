// ML, the object at navigator.ml.

import { openContext } from "./context.js";
import { isGPUDevice } from "./gpu-export.js";
import { Slots, illegalConstructor, toDictionary, toEnum } from "./idl.js";

/** @import { LimitsLoader } from "./limits.js" */
/** @typedef {import("./connect.js").Address & {fallback: boolean, loadLimits: LimitsLoader}} Target */

/** @type {Slots<Target>} */
const targets = new Slots("ML");

export class ML {
  constructor() {
    illegalConstructor();
  }

  /** @param {any} options */
  async createContext(options = {}) {
    const target = targets.of(this);
    if (isGPUDevice(options)) return openContext(target, true);
    const given = toDictionary(options, "options");
    const { accelerated = true, deviceType = "cpu", powerPreference = "default" } = given;
    // The server has one device, so these are only checked. WPT still expects that of deviceType.
    toEnum(deviceType, ["cpu", "gpu", "npu"], "deviceType");
    toEnum(powerPreference, ["default", "high-performance", "low-power"], "powerPreference");
    return openContext(target, Boolean(accelerated));
  }
}

/**
 * @param {Target} target
 * @returns {ML}
 */
export const newML = (target) => targets.attach(Object.create(ML.prototype), target);
