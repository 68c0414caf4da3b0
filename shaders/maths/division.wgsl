// Division and square roots. WGSL lets both be a few ULP off, and GPUs divide as a * (1 / b), so
// that n / n may be below 1. No other code may divide floats with `/`.

// Divides within 2.5 ULP, and only for a |b| from 2^-126 to 2^126.
fn rough_divide(a: f32, b: f32) -> f32 { return a / b; }

fn reciprocal_f32(x: f32) -> f32 { return div_f32(1.0, x); }

{% if rounds_correctly %}
// Divides with correct rounding, but subnormals may be flushed.
fn divide(a: f32, b: f32) -> f32 { return a / b; }

fn div_f32(a: f32, b: f32) -> f32 {
    var result = opaque(divide(unflushed(a), opaque(unflushed(b))));
    if (needs_rescaling(a, b, result)) {
        let p = parts(a);
        let q = parts(b);
        let quotient = opaque(divide(mantissa(p), mantissa(q)));
        let rounded = ((magnitude(quotient) & 0x7fffffu) | 0x800000u) * q.significand;
        let residual = i32((p.significand << select(23u, 24u, quotient < 1.0)) - rounded);
        result = scale_exactly(flip_sign(quotient, sign_bit(a) ^ sign_bit(b)), p.exponent - q.exponent, residual);
    }
    return result;
}

fn sqrt_f32(x: f32) -> f32 {
    let small = is_subnormal(x);
    let root = sqrt(select(x, 2.0 * f32(i32(magnitude(x))), small)) * select(1.0, 0x1p-75f, small);
    return select(opaque(root), not_a_number(), is_negative(x));
}
{% else %}
// The driver only estimates a significand here. What that leaves over is small, so wrapping
// integers give it exactly, and no rewriting of float arithmetic can change it.
fn divide(a: f32, b: f32) -> f32 { return div_f32(a, b); }

fn div_f32(a: f32, b: f32) -> f32 {
    let p = parts(a);
    let q = parts(b);
    let is_below_one = p.significand < q.significand;
    let dividend = p.significand << select(23u, 24u, is_below_one);
    let divisor = i32(q.significand);
    let inverse = rough_divide(1.0, f32(divisor));
    var digits = i32(f32(i32(p.significand)) * select(0x1p23f, 0x1p24f, is_below_one) * inverse);
    digits += i32(round(f32(i32(dividend) - digits * divisor) * inverse));
    let twice_left = 2 * (i32(dividend) - digits * divisor);
    digits += i32(twice_left > divisor) - i32(twice_left < -divisor);
    let power = p.exponent - q.exponent - i32(is_below_one);
    let size = scale_exactly(bitcast<f32>(digits + 0x3f000000), power, i32(dividend) - digits * divisor);

    let edge = select(select(0u, 0x7f800000u, magnitude(a) > magnitude(b)), 0x7fc00000u, !ordered(a, b) | (magnitude(a) == magnitude(b)));
    let bits = select(edge, bitcast<u32>(size), is_finite_nonzero(a) & is_finite_nonzero(b));
    return from_bits(bits | (sign_bit(a) ^ sign_bit(b)));
}

fn sqrt_f32(x: f32) -> f32 {
    let p = parts(x);
    let is_odd = (p.exponent & 1) == 1;
    let square = i32(p.significand << select(23u, 24u, is_odd));
    var digits = i32(sqrt(mantissa(p) * select(1.0, 2.0, is_odd)) * 0x1p23f);
    digits += i32(round(rough_divide(f32(square - digits * digits), f32(2 * digits))));
    let left = square - digits * digits;
    digits += i32(left > digits) - i32(left <= -digits);
    let root = from_bits(u32((((p.exponent >> 1u) + 126) << 23u) + digits));
    return select(select(x, root, is_finite_nonzero(x)), not_a_number(), is_negative(x));
}
{% endif %}
