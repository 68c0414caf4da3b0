// The entry point. app/context/script.py joins these modules and appends the call of start().

import { MLGraphBuilder, defineOperators } from "./builder.js";
import { MLContext } from "./context.js";
import { exposeInterface, toEnum } from "./idl.js";
import { installGlobals, isInstalled } from "./install.js";
import { ML, newML } from "./ml.js";
import { MLOperand } from "./operand.js";
import { MLGraph, MLTensor } from "./resources.js";

/** @import { Address } from "./link.js" */

const INTERFACES = { ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor };

/** The URL of the running classic script. A worker's importScripts() shows it only in a stack. */
export function classicScriptUrl() {
  const element = /** @type {HTMLScriptElement | undefined} */ (globalThis.document?.currentScript);
  return element?.src || new Error().stack?.match(/https?:\/\/\S+(?=:\d+:\d+)/)?.[0];
}

/**
 * @param {import("./calls.js").Signature[]} table
 * @param {string | undefined} scriptUrl
 */
export function start(table, scriptUrl) {
  defineOperators(table);
  Object.values(INTERFACES).forEach(exposeInterface);
  const source = scriptUrl?.startsWith("http") ? new URL(scriptUrl) : undefined;
  const home = {
    url: source && new URL(".", source),
    token: source?.searchParams.get("token") ?? undefined,
  };

  /**
   * The token in the script's URL goes to no other server than the script's own.
   * @param {Address} address
   */
  const createML = ({ url, token } = {}) =>
    newML(url ? { url, token } : { ...home, token: token ?? home.token });

  /** @param {Address & {force?: boolean}} options */
  const install = ({ force = false, ...address } = {}) =>
    installGlobals(createML(address), INTERFACES, force);

  const asked = source?.searchParams.get("install") ?? "auto";
  const mode = toEnum(asked, ["auto", "force", "never"], "?install");
  if (mode === "force") install({ force: true });
  // A second copy's classes would not know the contexts of the first.
  if (mode === "auto" && source && !isInstalled()) install();
  return { ...INTERFACES, ml: createML(), createML, install };
}
