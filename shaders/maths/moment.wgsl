// Sums with more range than float32, and the means, norms and normalizations made of them.
// A scaled number is a float's bits and an even power of two that multiplies it.

fn scaled(x: f32, power: i32) -> vec2u { return vec2u(bitcast<u32>(x), bitcast<u32>(power)); }
fn float_of(s: vec2u) -> f32 { return bitcast<f32>(s.x); }
fn power_of(s: vec2u) -> i32 { return bitcast<i32>(s.y); }
fn is_finite(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }

// No tensor has so many elements that their sum overflows once they are shrunk.
const SHRINKING = 34;
fn shrunk(x: f32) -> f32 { return x * 0x1p-34f; }
fn plain_or_shrunk(sum: f32, shrunk_sum: f32, power: i32) -> vec2u {
    return select(scaled(shrunk_sum, power + SHRINKING), scaled(sum, power), is_finite(sum));
}

// Rescales a scaled number to a higher power of two.
// The factor is never 0, which would turn an infinity into NaN.
fn at_higher_power(s: vec2u, power: i32) -> f32 {
    let factor = power_of_two(max((power_of(s) - power) >> 1u, -126));
    return opaque(opaque(float_of(s) * factor) * factor);
}
fn add_scaled(a: vec2u, b: vec2u) -> vec2u {
    let power = max(power_of(a), power_of(b));
    let x = at_higher_power(a, power);
    let y = at_higher_power(b, power);
    return plain_or_shrunk(x + y, opaque(shrunk(x)) + shrunk(y), power);
}

// The power of two to take out of numbers whose plain sum of squares overflowed, or is so small
// that flushed terms may matter. Either leaves them below 2^47, and those that count above 2^-63.
fn excess_power(squares: f32) -> i32 {
    return select(81, select(0, -87, magnitude(squares) < 0x17800000u), is_finite(squares));
}
fn without_power(x: f32, power: i32) -> f32 {
    return opaque(select(x * power_of_two(-power), in_quanta(x) * 0x1p-62f, power < 0));
}

fn mean_of_scaled(sum: vec2u, count: f32) -> f32 {
    return opaque(divide(float_of(sum), count)) * power_of_two(power_of(sum));
}

fn log_of_scaled(sum: vec2u) -> f32 {
    return log_f32(float_of(sum)) + f32(power_of(sum)) * 0.6931471805599453;
}

fn root_of_scaled(sum: vec2u) -> f32 {
    let root = sqrt_f32(float_of(sum));
    return select(root, scale(root, power_of(sum) >> 1u), is_finite_nonzero(root));
}

// Half of a - b. The difference of two numbers may overflow, but never its half.
fn half_gap_f32(a: f32, b: f32) -> f32 { return opaque(a * 0.5 - opaque(b * 0.5)); }
fn twice_plus_f32(half: f32, addend: f32) -> f32 { return opaque(half + addend * 0.5) * 2.0; }

// A sum of squared gaps, each divided by 2^power, as that of the half gaps. Rounding may have
// left it below 0; and a 0 must not drown a small epsilon.
fn as_half_gaps(squares: f32, power: i32) -> vec2u {
    return select(scaled(squares, 2 * power - 2), scaled(0.0, -1000), (ordinal(squares) <= 0) & !is_nan(squares));
}

// sqrt(variance + epsilon), from the sum of the squared half gaps.
fn deviation_of_scaled(sum: vec2u, count: f32, epsilon: vec2u) -> f32 {
    return root_of_scaled(add_scaled(scaled(divide(float_of(sum), count), power_of(sum) + 2), epsilon));
}

// x times the power of two, from 1 to 2^63, that brings `guide` up to 1.
fn lift_f32(x: f32, guide: f32) -> f32 {
    let binade = clamp(bitcast<u32>(guide) & 0x7f800000u, 0x20000000u, 0x3f800000u);
    return opaque(x * bitcast<f32>(0x7f000000u - binade));
}
