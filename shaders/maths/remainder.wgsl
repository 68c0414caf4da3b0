// Remainders, and the terms of a range. An integer modulo 0 is 0.

fn modulus_truncate_u32(a: u32, b: u32) -> u32 { return a % b; }
fn modulus_floor_u32(a: u32, b: u32) -> u32 { return a % b; }
// The remainder with the sign of a, found through the magnitudes: drivers differ on % of negative numbers.
fn modulus_truncate_i32(a: i32, b: i32) -> i32 {
    let size = i32(u32(abs(a)) % u32(abs(b)));
    return select(size, 0 - size, a < 0);
}
fn modulus_floor_i32(a: i32, b: i32) -> i32 {
    let rest = modulus_truncate_i32(a, b);
    return select(rest, rest + b, (rest != 0) & ((a ^ b) < 0));
}

{% for T in ["i64", "u64"] %}
fn modulus_truncate_{{T}}(a: vec2u, b: vec2u) -> vec2u {
    return select(sub_{{T}}(a, mul_{{T}}(div_{{T}}(a, b), b)), vec2u(), (b.x | b.y) == 0u);
}
{% endfor %}
fn modulus_floor_u64(a: vec2u, b: vec2u) -> vec2u { return modulus_truncate_u64(a, b); }
fn modulus_floor_i64(a: vec2u, b: vec2u) -> vec2u {
    let rest = modulus_truncate_i64(a, b);
    return select(rest, add_i64(rest, b), ((rest.x | rest.y) != 0u) & below_zero(a ^ b));
}

// The exact remainder with the sign of a, by long division of the significands, eight bits at a time.
fn long_remainder(a: f32, b: f32) -> f32 {
    let p = parts(a);
    let q = parts(b);
    var rest = p.significand % q.significand;
    for (var gap = p.exponent - q.exponent; gap > 0; gap -= 8) {
        rest = (rest << u32(min(gap, 8))) % q.significand;
    }
    return flip_sign(select(scale(f32(i32(rest)), q.exponent - 23), 0.0, rest == 0u), sign_bit(a));
}
fn modulus_truncate_f32(a: f32, b: f32) -> f32 {
    let is_undefined = (magnitude(a) >= 0x7f800000u) | is_nan(b) | (magnitude(b) == 0u);
    var result = select(a, not_a_number(), is_undefined);
    if (!is_undefined & (magnitude(a) >= magnitude(b))) {
        result = long_remainder(a, b);
    }
    return result;
}
fn modulus_floor_f32(a: f32, b: f32) -> f32 {
    let rest = modulus_truncate_f32(a, b);
    let moved = select(add_f32(rest, b), rest, sign_bit(rest) == sign_bit(b));
    return select(moved, from_bits(sign_bit(b)), magnitude(rest) == 0u);
}

// start + steps * delta, for whole steps. The product's rounding error is recovered from halves
// whose products are exact, so that a term keeps its digits where the range crosses zero.
fn high_half(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u); }
fn advance(start: f32, steps: f32, delta: f32) -> f32 {
    let s = high_half(steps);
    let t = opaque(steps - s);
    let d = high_half(delta);
    let e = opaque(delta - d);
    let product = opaque(steps * delta);
    let upper = opaque(opaque(s * d - product) + s * e);
    let error = opaque(opaque(upper + t * d) + t * e);
    return opaque(opaque(start + product) + error);
}
// x / 2^power. Unlike `scale`, it also takes a subnormal x.
fn scaled_down(x: f32, power: i32) -> f32 {
    let p = parts(x);
    return scale(flip_sign(mantissa(p), sign_bit(x)), p.exponent - power);
}
fn progression_f32(start: f32, delta: f32, steps: u32) -> f32 {
    // The sum is taken near 1, where nothing overflows and no subnormal matters.
    let power = max(parts(start).exponent, parts(delta).exponent);
    let stride = scaled_down(delta, power);
    // A range can have more steps than a float counts.
    let rest = select(0u, steps & 0x7fu, steps >= 0x1000000u);
    let most = advance(scaled_down(start, power), f32(i32(steps - rest)), stride);
    let term = advance(most, f32(i32(rest)), stride);
    return select(select(scale(term, power), 0.0, term == 0.0), start, steps == 0u);
}
