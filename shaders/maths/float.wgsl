// IEEE 754 float32 arithmetic that survives drivers which flush subnormals, lose NaN
// and rewrite expressions. Anything a driver may get wrong is decided on the bits.

// Hides a value from the optimiser: `hidden_zero` is only known at run time.
// It is added, since two XORs in a row would cancel.
fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + hidden_zero); }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits + hidden_zero); }
fn not_a_number() -> f32 { return from_bits(0x7fc00000u); }
fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn sign_bit(x: f32) -> u32 { return bitcast<u32>(x) & 0x80000000u; }
fn flip_sign(x: f32, bit: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ bit); }
fn is_nan(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }
fn is_subnormal(x: f32) -> bool { return magnitude(x) - 1u < 0x7fffffu; }
fn is_finite_nonzero(x: f32) -> bool { return magnitude(x) - 1u < 0x7f7fffffu; }
fn is_negative(x: f32) -> bool { return bitcast<u32>(x) > 0x80000000u; }
fn keep_nan(x: f32, result: f32) -> f32 { return select(result, x, is_nan(x)); }

// The smallest normal number stands in for a subnormal where only sign and "nonzero" matter.
fn unflushed(x: f32) -> f32 {
    return select(x, bitcast<f32>(sign_bit(x) | 0x800000u), is_subnormal(x));
}

// An integer that sorts as the float does, with -0 equal to +0.
fn ordinal(x: f32) -> i32 {
    return select(i32(magnitude(x)), -i32(magnitude(x)), sign_bit(x) != 0u);
}

// |x| = significand * 2^(exponent - 23), with a 24-bit significand. x is finite and nonzero.
struct Parts { significand: u32, exponent: i32 }
fn parts(x: f32) -> Parts {
    let small = magnitude(x) < 0x800000u;
    let bits = select(magnitude(x), bitcast<u32>(f32(i32(magnitude(x)))), small);
    return Parts((bits & 0x7fffffu) | 0x800000u, i32(bits >> 23u) - select(127, 276, small));
}
fn mantissa(p: Parts) -> f32 { return bitcast<f32>(p.significand + 0x3f000000u); }

// The nearest integer to an |x| below 2^22, as both types. Adding 1.5 * 2^23 leaves it in the
// low bits; a conversion takes Mesa 26 about 60 instructions.
struct Whole { number: f32, integer: i32 }
fn nearest_whole(x: f32) -> Whole {
    let shifted = opaque(x + 12582912.0);
    return Whole(opaque(shifted - 12582912.0), bitcast<i32>(shifted) - 0x4b400000);
}

fn shift_right_to_even(value: u32, shift: u32) -> u32 {
    return (value + (1u << (shift - 1u)) - 1u + ((value >> shift) & 1u)) >> shift;
}

// x * 2^power for a normal x, with gradual underflow. `residual` has the sign of what
// rounding already took from |x|, so that a subnormal result is not rounded twice.
fn scale_exactly(x: f32, power: i32, residual: i32) -> f32 {
    let exponent = i32(magnitude(x) >> 23u) + power;
    let fraction = magnitude(x) & 0x7fffffu;
    let guarded = u32(i32((fraction | 0x800000u) << 2u) + clamp(residual, -1, 1));
    let subnormal = shift_right_to_even(guarded, u32(clamp(3 - exponent, 3, 28)));
    let normal = min((u32(min(exponent, 255)) << 23u) | fraction, 0x7f800000u);
    return bitcast<f32>(sign_bit(x) | select(normal, subnormal, exponent < 1));
}
fn scale(x: f32, power: i32) -> f32 { return scale_exactly(x, power, 0); }

// A tiny number as a multiple of 2^-149, where no arithmetic on it is flushed.
fn in_quanta(x: f32) -> f32 {
    let m = magnitude(x);
    let size = select(bitcast<f32>(m + 0x4a800000u), f32(i32(m)), m < 0x800000u);
    return flip_sign(size, sign_bit(x));
}

fn add_f32(a: f32, b: f32) -> f32 {
    var result = opaque(a + b);
    // From 2^-100 up, neither a subnormal operand nor a subnormal result can matter.
    if (max(magnitude(a), magnitude(b)) - 1u < 0xd800000u) {
        let sum = opaque(in_quanta(a) + in_quanta(b));
        let quanta = bitcast<u32>(abs(sum) + 8388608.0) & 0x7fffffu;
        let size = select(magnitude(sum) - 0x4a800000u, quanta, abs(sum) < 8388608.0);
        result = bitcast<f32>(sign_bit(sum) | size);
    }
    return result;
}
fn sub_f32(a: f32, b: f32) -> f32 { return add_f32(a, opaque(neg_f32(b))); }

fn needs_rescaling(a: f32, b: f32, result: f32) -> bool {
    let smallest = min(min(magnitude(a), magnitude(b)), magnitude(result));
    return (smallest <= 0x800000u) & is_finite_nonzero(a) & is_finite_nonzero(b);
}

fn mul_f32(a: f32, b: f32) -> f32 {
    var result = opaque(unflushed(a) * unflushed(b));
    if (needs_rescaling(a, b, result)) {
        let p = parts(a);
        let q = parts(b);
        let product = opaque(mantissa(p) * mantissa(q));
        let rounded = ((magnitude(product) & 0x7fffffu) | 0x800000u) << select(23u, 24u, product >= 2.0);
        let residual = i32(p.significand * q.significand - rounded);
        result = scale_exactly(flip_sign(product, sign_bit(a) ^ sign_bit(b)), p.exponent + q.exponent, residual);
    }
    return result;
}

// The driver's own arithmetic, for reductions and normalizations, which may flush.
fn plain_add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn plain_sub_f32(a: f32, b: f32) -> f32 { return opaque(a - opaque(b)); }
fn plain_mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn plain_div_f32(a: f32, b: f32) -> f32 { return divide(a, b); }

fn abs_f32(x: f32) -> f32 { return bitcast<f32>(magnitude(x)); }
fn neg_f32(x: f32) -> f32 { return flip_sign(x, 0x80000000u); }
fn ceil_f32(x: f32) -> f32 { return ceil(unflushed(x)); }
fn floor_f32(x: f32) -> f32 { return floor(unflushed(x)); }
fn round_even_f32(x: f32) -> f32 { return round(x); }
fn sign_f32(x: f32) -> f32 {
    return select(flip_sign(1.0, sign_bit(x)), 0.0, magnitude(x) - 1u >= 0x7f800000u);
}

fn ordered(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) <= 0x7f800000u; }
fn equal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (ordinal(a) == ordinal(b))); }
fn less_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (ordinal(a) < ordinal(b))); }
fn less_equal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (ordinal(a) <= ordinal(b))); }
fn is_nan_f32(x: f32) -> u32 { return u32(is_nan(x)); }
fn is_infinite_f32(x: f32) -> u32 { return u32(magnitude(x) == 0x7f800000u); }

fn max_f32(a: f32, b: f32) -> f32 { return keep_nan(a, select(a, b, is_nan(b) | (ordinal(b) > ordinal(a)))); }
fn min_f32(a: f32, b: f32) -> f32 { return keep_nan(a, select(a, b, is_nan(b) | (ordinal(b) < ordinal(a)))); }
fn relu_f32(x: f32) -> f32 { return select(x, 0.0, bitcast<u32>(x) - 0x80000000u <= 0x7f800000u); }
fn prelu_f32(x: f32, slope: f32) -> f32 { return select(x, mul_f32(x, slope), is_negative(x)); }
