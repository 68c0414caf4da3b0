// The entry point of /webnn.mjs. app/web/types/webnn.d.ts describes it.

/* global OPERATOR_TABLE */

import { MLGraphBuilder, defineOperators } from "./builder.js";
import { MLContext } from "./context.js";
import { orHome, source } from "./home.js";
import { exposeInterface, toEnum } from "./idl.js";
import { installGlobals, isInstalled } from "./install.js";
import { limitsLoader } from "./limits.js";
import { ML, newML } from "./ml.js";
import { MLOperand } from "./operand.js";
import { MLGraph, MLTensor } from "./resources.js";

/** @typedef {import("./connect.js").Address & {fallback?: boolean, limits?: unknown}} Options */

export { ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor };
export { measure } from "./measure.js";

const INTERFACES = { ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor };
defineOperators(OPERATOR_TABLE);
Object.entries(INTERFACES).forEach(([name, type]) => exposeInterface(name, type));

/**
 * @param {string} name
 * @param {string[]} allowed The default first.
 */
const parameter = (name, allowed) =>
  toEnum(source?.searchParams.get(name) ?? allowed[0], allowed, `?${name}`);

const fallsBack = parameter("fallback", ["false", "true"]) === "true";
const ownLimits = source?.searchParams.get("limits") ?? undefined;

/** @param {Options} options */
export const createML = ({ fallback = fallsBack, limits = ownLimits, ...address } = {}) =>
  newML({ ...orHome(address), fallback, loadLimits: limitsLoader(limits) });

/** @param {Options & {force?: boolean}} options */
export const install = ({ force = false, ...target } = {}) =>
  installGlobals(createML(target), INTERFACES, force);

export const ml = createML();

const mode = parameter("install", ["auto", "force", "never"]);
if (mode === "force") install({ force: true });
// A second copy's classes would not know the contexts of the first.
if (mode === "auto" && source && !isInstalled()) install();
