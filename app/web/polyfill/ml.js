// ML, the object at navigator.ml.

import { openContext } from "./context.js";
import { Slots, illegalConstructor, notSupported, toDictionary, toEnum } from "./idl.js";

/** @import { Address } from "./link.js" */

/** @type {Slots<Address>} */
const addresses = new Slots("ML");

export class ML {
  constructor() {
    illegalConstructor();
  }

  /** @param {any} options */
  async createContext(options = {}) {
    const address = addresses.of(this);
    if (options?.[Symbol.toStringTag] === "GPUDevice") {
      throw notSupported("a context on a server cannot share a GPUDevice with the page");
    }
    const given = toDictionary(options, "options");
    const { accelerated = true, deviceType = "cpu", powerPreference = "default" } = given;
    // The server has one device, so these are only checked. WPT still expects that of deviceType.
    toEnum(deviceType, ["cpu", "gpu", "npu"], "deviceType");
    toEnum(powerPreference, ["default", "high-performance", "low-power"], "powerPreference");
    return openContext(address, Boolean(accelerated));
  }
}

/**
 * @param {Address} address
 * @returns {ML}
 */
export const newML = (address) => addresses.attach(Object.create(ML.prototype), address);
