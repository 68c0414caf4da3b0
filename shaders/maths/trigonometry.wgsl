// sin, cos and tan with exact argument reduction; the built-ins are garbage above 1e7. And atan.

// The sine and cosine of what remains of an angle after `quadrant` quarter turns.
struct Reduced { sine: f32, cosine: f32, quadrant: u32 }

// Reduces a small angle. It takes pi/2 in 16-bit pieces,
// whose products with at most 255 quarter turns are exact.
fn reduce_small_angle(a: f32) -> Reduced {
    let quarter_turns = nearest_whole(a * 0.6366197723675814);
    let k = quarter_turns.number;
    let coarse = opaque(opaque(a - k * 0x1.922p+0f) + k * 0x1.2aeep-18f);
    let r = opaque(opaque(coarse + k * 0x1.e974p-35f) - k * 0x1.1a6264p-54f);
    let z = r * r;
    let odd = -1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0)));
    let even = -0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 + z * (-1.0 / 3628800.0))));
    return Reduced(r + opaque(r * z * odd), 1.0 + z * even, u32(quarter_turns.integer));
}

// Word `i` of the binary expansion of 2/pi, after one word of zeros.
fn two_over_pi(i: u32) -> u32 {
    let first = select(select(0u, 0xa2f9836eu, i == 1u), select(0x4e441529u, 0xfc2757d1u, i == 3u), i >= 2u);
    let second = select(select(0xf534ddc0u, 0xdb629599u, i == 5u), select(0x3c439041u, 0xfe5163abu, i == 7u), i >= 6u);
    return select(first, second, i >= 4u);
}
fn funnel_left(high: u32, low: u32, shift: u32) -> u32 { return (high << shift) | ((low >> 1u) >> (31u - shift)); }
fn two_over_pi_from(bit: u32) -> u32 {
    return funnel_left(two_over_pi(bit >> 5u), two_over_pi((bit >> 5u) + 1u), bit & 31u);
}

// The product of two fractions of 2^32, rounded.
fn fixed_mul(a: u32, b: u32) -> u32 {
    let product = wide_mul(a, b);
    return product.y + (product.x >> 31u);
}

// Reduces a large angle.
// It multiplies by the 96 bits of 2/pi that matter at this exponent, then sums both series
// in 32-bit fixed point, so that the only float rounding is the last one.
fn reduce_large_angle(a: f32) -> Reduced {
    let p = parts(a);
    let bit = u32(p.exponent + 7);
    let low = wide_mul(p.significand, two_over_pi_from(bit + 64u));
    let middle = wide_mul(p.significand, two_over_pi_from(bit + 32u));
    let turns = add_u64(middle, vec2u(low.y, p.significand * two_over_pi_from(bit)));
    let fraction = vec2u(funnel_left(turns.x, low.x, 2u), funnel_left(turns.y, turns.x, 2u));
    let size = abs_i64(fraction);

    let zeros = min(countLeadingZeros(size.y), 31u);
    let r = fixed_mul(funnel_left(size.y, size.x, zeros), 0xc90fdaa2u);  // the angle * 2^(31 + zeros)
    let square = fixed_mul(r, r);
    let z = square >> min(2u * max(zeros, 1u) - 2u, 31u);
    let odd = fixed_mul(z, 0x2aaaaaabu - fixed_mul(z, 0x2222222u - fixed_mul(z,
        0xd00d0u - fixed_mul(z, 0x2e3cu - (((z >> 16u) * 0x6cu) >> 16u)))));
    let even = fixed_mul(z, 0x80000000u - fixed_mul(z, 0xaaaaaabu - fixed_mul(z,
        0x5b05b0u - fixed_mul(z, 0x1a01au - (((z >> 16u) * (0x4a0u - (((z >> 16u) * 9u) >> 16u))) >> 16u)))));
    let sine = u32_to_f32(r - fixed_mul(r, odd)) * power_of_two(-31 - i32(zeros));
    let cosine = u32_to_f32(0u - max(even, 1u)) * 0x1p-32f;
    return Reduced(flip_sign(sine, fraction.y & 0x80000000u), cosine, (turns.y + 0x20000000u) >> 30u);
}

fn reduce_angle(x: f32) -> Reduced {
    var reduced = reduce_small_angle(abs(x));
    if (magnitude(x) >= 0x43c80000u) {  // 400
        reduced = reduce_large_angle(x);
    }
    return reduced;
}

fn sine_after(r: Reduced, quarter_turns: u32) -> f32 {
    let quadrant = r.quadrant + quarter_turns;
    return flip_sign(select(r.sine, r.cosine, (quadrant & 1u) == 1u), (quadrant & 2u) << 30u);
}
fn nan_unless_finite(x: f32, result: f32) -> f32 {
    return select(opaque(result), not_a_number(), magnitude(x) >= 0x7f800000u);
}
fn odd_function(x: f32, of_magnitude: f32) -> f32 {
    return nan_unless_finite(x, select(flip_sign(of_magnitude, sign_bit(x)), x, magnitude(x) < 0x39000000u));
}

fn sin_f32(x: f32) -> f32 { return odd_function(x, sine_after(reduce_angle(x), 0u)); }
fn cos_f32(x: f32) -> f32 { return nan_unless_finite(x, sine_after(reduce_angle(x), 1u)); }
fn tan_f32(x: f32) -> f32 {
    let r = reduce_angle(x);
    return odd_function(x, divide(sine_after(r, 0u), sine_after(r, 1u)));
}

// The arctangent.
// The angle is 0, 1 or 2 eighth turns, plus one whose tangent is at most 1/2 in size.
fn atan_f32(x: f32) -> f32 {
    let a = min(abs(x), 0x1p60f);
    let eighths = select(select(0.0, 1.0, a > 0.5), 2.0, a > 2.0);
    let above = select(select(a, a - 1.0, a > 0.5), -1.0, a > 2.0);
    let t = opaque(divide(above, select(select(1.0, a + 1.0, a > 0.5), a, a > 2.0)));
    let z = t * t;
    let series = {% for n in range(3, 21, 2) %}{{ -1 if n % 4 == 3 else 1 }}.0 / {{ n }}.0 + z * ({% endfor %}1.0 / 21.0{{ ")" * 9 }};
    let size = eighths * 0x1.921fb6p-1f + opaque(t + opaque(t * z * series - eighths * 0x1.777a5cp-26f));
    return select(flip_sign(size, sign_bit(x)), x, is_nan(x) | (magnitude(x) < 0x39000000u));
}
