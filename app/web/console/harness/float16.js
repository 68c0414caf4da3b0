// float16 and its bits, for the console and the polyfill.

/**
 * Returns a number's float16 bits, rounded to nearest with ties to even. Not every engine has
 * Float16Array.
 * @param {number} number
 */
export function halfBits(number) {
  if (Number.isNaN(number)) return 0x7e00;
  const sign = number < 0 || Object.is(number, -0) ? 0x8000 : 0;
  const magnitude = Math.abs(number);
  if (magnitude >= 65520) return sign | 0x7c00;
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), -14);
  const scaled = magnitude / 2 ** (exponent - 10);
  const steps = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
  return sign | (((exponent + 14) << 10) + steps);
}

/** @param {number} bits */
export function halfValue(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1024 + fraction : fraction) * 2 ** (Math.max(exponent, 1) - 25);
}

/**
 * Math.f16round, which Node lacks before version 24.
 * @param {number} number
 */
export const roundToHalf = (number) => halfValue(halfBits(number));
