// Shape rules of gru, gruCell, lstm and lstmCell.

import { MAX_DIMENSION } from "./descriptors.js";
import { mayEqual } from "./dimensions.js";
import { check } from "./idl.js";
import { checkShapes, withShape } from "./shapes.js";

/** @import { Shape } from "./dimensions.js" */

/**
 * @param {Record<string, any>} call
 * @param {Shape} lead The axis of directions, where there is one.
 */
function checkCell(call, lead) {
  const { hiddenSize, layout, weight, recurrentWeight, bias, recurrentBias, peepholeWeight } = call;
  const { hiddenState, cellState, initialHiddenState, initialCellState } = call;
  const [batch, features] = call.input.shape.slice(-2);
  const gates = layout.length * hiddenSize; // a layout has a letter for each gate
  const most = Math.floor(MAX_DIMENSION / (2 * layout.length));
  check(hiddenSize <= most, () => `hiddenSize is ${hiddenSize}; allowed: 1 to ${most}`);
  checkShapes({ weight }, [...lead, gates, features]);
  checkShapes({ recurrentWeight }, [...lead, gates, hiddenSize]);
  checkShapes({ bias, recurrentBias }, [...lead, gates]);
  checkShapes({ peepholeWeight }, [...lead, 3 * hiddenSize]);
  const state = [...lead, batch, hiddenSize];
  checkShapes({ hiddenState, cellState, initialHiddenState, initialCellState }, state);
  return withShape(call.input, state);
}

/**
 * @param {number} stateCount
 * @returns {import("./shapes.js").Rule}
 */
const sequence = (stateCount) => (call) => {
  const { input, steps, direction, returnSequence } = call;
  check(
    mayEqual(steps, input.shape[0]),
    () => `steps is ${steps}; the input has ${input.shape[0]}`,
  );
  const state = checkCell(call, [direction === "both" ? 2 : 1]);
  const history = returnSequence ? [withShape(input, [input.shape[0], ...state.shape])] : [];
  return [...Array(stateCount).fill(state), ...history];
};

/** @type {Record<string, import("./shapes.js").Rule>} */
export const RECURRENT_RULES = {
  gru: sequence(1),
  lstm: sequence(2),
  gruCell(call) {
    checkCell(call, []);
    return call.hiddenState;
  },
  lstmCell(call) {
    checkCell(call, []);
    return [call.hiddenState, call.cellState];
  },
};
