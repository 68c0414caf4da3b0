// Shape rules of the dynamic shape proposal's operators. An operand that gives sizes has `elements`.

import { derive, isFixed, mayEqual, mayHold, product } from "./dimensions.js";
import { check, shown } from "./idl.js";
import { ARITHMETIC_RULES } from "./rules-arithmetic.js";
import { IMAGE_RULES } from "./rules-images.js";
import { MOVEMENT_RULES } from "./rules-movement.js";
import { checkAxes, range, shared, withShape } from "./shapes.js";

/** @import { Dimension, Shape } from "./dimensions.js" */
/** @import { Rule } from "./shapes.js" */

/**
 * @param {Rule} rule The static twin's, which takes lists where this takes operands.
 * @returns {Rule}
 */
const dynamic = (rule) => (call) => {
  const twin = { ...call };
  for (const [name, given] of Object.entries(call)) {
    if (!given?.elements) continue;
    /** @type {Shape} */
    const sizes = (twin[name] = given.elements);
    check(
      sizes.every((size) => mayHold((x) => x >= 0 && x < 2 ** 32, size)),
      () => `${name} is ${shown(sizes)}; allowed: 0 to ${2 ** 32 - 1}`,
    );
  }
  return rule(twin);
};

/** @param {Shape} shape */
function axesOfSizeOne(shape) {
  check(
    shape.every(isFixed),
    () =>
      `input has shape ${shown(shape)}, in which a name may or may not be 1, so the result's ` +
      "rank would be unknown; give axes",
  );
  return range(shape.length).filter((axis) => shape[axis] === 1);
}

/** @type {Record<string, Rule>} */
export const PROPOSED_RULES = {
  shape: ({ input }) => ({ dataType: "uint32", shape: [input.shape.length] }),
  ...shared("modulusFloor modulusTruncate", ARITHMETIC_RULES.add),

  range({ start, limit, delta }) {
    /** @type {Dimension[]} */
    const [first, end, step] = [start, limit, delta].map(({ elements }) => elements[0]);
    check(step !== 0, "delta is 0");
    if (first === 0 && step === 1 && !isFixed(end)) return withShape(start, [end]);
    const count = derive((a, b, by) => Math.max(Math.ceil((b - a) / by), 0), first, end, step);
    return withShape(start, [count]);
  },

  squeeze({ input, axes = axesOfSizeOne(input.shape) }) {
    checkAxes(axes, input);
    for (const axis of axes) {
      const size = input.shape[axis];
      check(mayEqual(size, 1), () => `axis ${axis} has size ${size}; it must be 1`);
    }
    const kept = range(input.shape.length).filter((axis) => !axes.includes(axis));
    const shape = kept.map((axis) => input.shape[axis]);
    return withShape(input, shape);
  },

  unsqueeze({ input, axes }) {
    const [rest, resultAxes] = [[...input.shape], range(input.shape.length + axes.length)];
    checkAxes(axes, withShape(input, resultAxes));
    const shape = resultAxes.map((axis) => (axes.includes(axis) ? 1 : rest.shift()));
    return withShape(input, shape);
  },

  reshapeTo2d({ input, axis }) {
    const { shape } = input;
    check(axis <= shape.length, () => `axis is ${axis}; allowed: 0 to ${shape.length}`);
    return withShape(input, [product(shape.slice(0, axis)), product(shape.slice(axis))]);
  },

  reshapeDynamic: dynamic(MOVEMENT_RULES.reshape),
  expandDynamic: dynamic(MOVEMENT_RULES.expand),
  tileDynamic: dynamic(MOVEMENT_RULES.tile),
  sliceDynamic: dynamic(MOVEMENT_RULES.slice),
  padDynamic: dynamic(MOVEMENT_RULES.pad),
  splitDynamic: dynamic(MOVEMENT_RULES.split),
  resample2dDynamic: dynamic((call) => {
    const count = call.sizes?.length ?? 2;
    check(count === 2, () => `sizes has ${count} items; it must have 2`);
    return IMAGE_RULES.resample2d(call);
  }),
};
