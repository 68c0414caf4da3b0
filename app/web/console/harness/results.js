// What an implementation computed, as JSON for the server to judge.

/** @param {number | bigint} value */
function spelled(value) {
  return Number.isFinite(value) ? value : String(value);
}

/**
 * Returns an output as JSON. A tensor that repeats one value, as the largest tests' do, is sent as
 * that value.
 * @param {import('./drive.js').Output} output
 */
function outputJson({ descriptor, values }) {
  if (!values) return { descriptor };
  const isFilled = values.length > 0 && Array.prototype.every.call(values, (v) => v === values[0]);
  return { descriptor, data: isFilled ? spelled(values[0]) : Array.from(values, spelled) };
}

/** @param {import('./drive.js').Result} result */
export function resultJson(result) {
  if ("error" in result)
    return { error: { name: result.error.name, message: result.error.message } };
  const outputs = [...result.outputs].map(([name, output]) => [name, outputJson(output)]);
  return { outputs: Object.fromEntries(outputs) };
}
