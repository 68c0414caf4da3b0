// exp, log and what is built on them; the built-ins are off by up to 740,000 ULP.
// Coefficients that are not plain series terms are least-squares fits of the relative
// error at Chebyshev nodes.

// ln 2 in two pieces. The first has 15 bits, so its product with an exponent is exact.
const LN2_HIGH = 0.693145751953125;
const LN2_LOW = 1.4286068203094173e-06;

// e^x = (1 + excess) * 2^power
struct Exponential { excess: f32, power: i32 }
fn exponential(x: f32, correction: f32) -> Exponential {
    let bounded = clamp(x, -120.0, 120.0);
    let doublings = nearest_whole((bounded + correction) * 1.4426950408889634);
    let k = doublings.number;
    let r = opaque(opaque(bounded - k * LN2_HIGH) + opaque(correction - k * LN2_LOW));
    let series = 0.5 + r * (0.166666665 + r * (0.0416664656 + r * (0.00833337305
        + r * (0.00139335895 + r * 0.000198495944))));
    return Exponential(opaque(r + opaque(r * r * series)), doublings.integer);
}
fn power_of_two(power: i32) -> f32 { return bitcast<f32>(u32(clamp(power + 127, 0, 255)) << 23u); }
// x * 2^power, where both x and the result are normal numbers.
fn scale_normal(x: f32, power: i32) -> f32 { return bitcast<f32>(bitcast<i32>(x) + (power << 23u)); }

fn exp_f32(x: f32) -> f32 {
    let e = exponential(x, 0.0);
    let m = 1.0 + e.excess;
    var result = scale_normal(m, e.power);
    if (magnitude(x) > 0x42ae0000u) {  // past 87, the result may not be a normal number
        result = keep_nan(x, scale(m, e.power));
    }
    return result;
}

// e^x * 2^power for x <= 0, in half the steps of `exp_f32`. The result must be normal, or x -88.
// The rounding constant includes the exponent's bias, so its low bits shift into a power of two.
fn quick_exp(x: f32, power: f32) -> f32 {
    let shifted = opaque(fma(x, 1.4426950408889634, 12583039.0 + power));
    let k = opaque(shifted - (12583039.0 + power));
    let r = fma(k, -LN2_LOW, opaque(fma(k, -LN2_HIGH, x)));
    let high = fma(fma(fma(r, 0.00137513883, 0.00836892174), r, 0.041669534), r, 0.166665184);
    let series = fma(fma(fma(high, r, 0.499999886), r, 1.0), r, 1.0);
    return opaque(series * bitcast<f32>(bitcast<u32>(shifted) << 23u));
}

// e^x for x <= 0 inside a sum, where a subnormal result may be flushed.
fn plain_exp_f32(x: f32) -> f32 { return keep_nan(x, quick_exp(max(x, -88.0), 0.0)); }

// e^x / total, where e^x is a term of that total. It is found 2^80 times too large. Adding the
// smallest normal number, as much too large, then rounds a subnormal result into the low bits.
fn exp_share_f32(x: f32, total: f32) -> f32 {
    let share = opaque(rough_divide(quick_exp(max(x, -110.0), 80.0), total));
    let bits = bitcast<u32>(share + max(share, 0x1p-46f)) - bitcast<u32>(0x1p-46f);
    return keep_nan(total, bitcast<f32>(bits));
}

// e^x - 1, for x up to 88.
fn exp_minus_one(x: f32) -> f32 {
    let e = exponential(x, 0.0);
    let unit = power_of_two(e.power);
    return select(opaque(opaque(unit - 1.0) + unit * e.excess), x, magnitude(x) < 0x33000000u);
}

fn cosh_f32(x: f32) -> f32 {
    let e = exponential(abs(x), 0.0);
    let m = opaque(1.0 + e.excess);
    return keep_nan(x, scale(m + rough_divide(power_of_two(-2 * e.power), m), e.power - 1));
}

fn tanh_f32(x: f32) -> f32 {
    let t = exp_minus_one(2.0 * min(abs(x), 10.0));
    let sum = opaque(t + 2.0);
    let ratio = divide(select(t, 2.0, t > 2.0), sum);
    let size = select(ratio, 1.0 - ratio, t > 2.0);
    return select(flip_sign(size, sign_bit(x)), x, is_nan(x) | (magnitude(x) < 0x39000000u));
}

fn sigmoid_f32(x: f32) -> f32 {
    let e = exp_f32(neg_f32(abs_f32(x)));
    let ratio = divide(select(1.0, e, is_negative(x)), opaque(1.0 + e));
    return keep_nan(x, select(ratio, e, x < -20.0));
}

// 2 atanh(s) / s - 2, given s^2 <= 1/9.
fn atanh_series(z: f32) -> f32 {
    return z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0
        + z * (2.0 / 11.0 + z * (2.0 / 13.0 + z * (2.0 / 15.0)))))));
}

// ln(1 + u) for u in [-0.3, 1].
fn log_one_plus(u: f32) -> f32 {
    let s = rough_divide(u, opaque(2.0 + u));
    return opaque(u - opaque(s * opaque(u - atanh_series(s * s))));
}

// |x| = (1 + offset) * 2^power, with 1 + offset within a factor of sqrt 2 of one.
struct NearOne { offset: f32, power: f32 }
fn near_one(x: f32) -> NearOne {
    let p = parts(x);
    let high = p.significand > 0xb504f3u;
    return NearOne(opaque(mantissa(p) * select(1.0, 0.5, high) - 1.0), f32(p.exponent + i32(high)));
}

fn log_f32(x: f32) -> f32 {
    let n = near_one(x);
    let result = n.power * LN2_HIGH + opaque(log_one_plus(n.offset) + n.power * LN2_LOW);
    let edge = select(x, neg_f32(infinity()), magnitude(x) == 0u);
    return select(select(edge, opaque(result), is_finite_nonzero(x)), not_a_number(), is_negative(x));
}

fn softplus_f32(x: f32) -> f32 {
    let e = exp_f32(neg_f32(abs_f32(x)));
    return keep_nan(x, select(opaque(max(x, 0.0) + log_one_plus(e)), e, x < -20.0));
}

// ln(e^a + e^b). Equal infinities are kept, since their difference would be NaN.
fn log_add_exp(a: f32, b: f32) -> f32 {
    let high = max_f32(a, b);
    let sum = opaque(high + log_one_plus(exp_f32(neg_f32(abs_f32(opaque(a - b))))));
    return select(sum, high, magnitude(high) >= 0x7f800000u);
}

fn elu_f32(x: f32, alpha: f32) -> f32 {
    return select(x, mul_f32(alpha, exp_minus_one(x)), is_negative(x) & !is_nan(x));
}

// The top 12 bits of a number: the product of two such halves is exact.
fn upper_half(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u); }

// ln|x| to about 32 bits, as a 12-bit number and a remainder.
fn precise_log(x: f32) -> vec2f {
    let n = near_one(x);
    let divisor = opaque(2.0 + n.offset);
    let s = divide(n.offset, divisor);
    let s_high = upper_half(s);
    let divisor_high = upper_half(divisor);
    let divisor_low = opaque(n.offset - opaque(divisor_high - 2.0));
    let s_low = rough_divide(opaque(opaque(n.offset - s_high * divisor_high) - s_high * divisor_low), divisor);
    let whole = opaque(n.power * LN2_HIGH);
    let rest = opaque(opaque(2.0 * s_low + n.power * LN2_LOW) + s * atanh_series(s * s));
    let high = upper_half(whole + 2.0 * s_high + rest);
    return vec2f(high, opaque(opaque(opaque(whole - high) + 2.0 * s_high) + rest));
}

fn pow_f32(x: f32, y: f32) -> f32 {
    let logarithm = precise_log(x);
    let bounded = clamp(y, -0x1p40f, 0x1p40f);
    let y_high = upper_half(bounded);
    let head = opaque(y_high * logarithm.x);
    let tail = opaque(opaque(opaque(bounded - y_high) * logarithm.x) + bounded * logarithm.y);
    let e = exponential(head, clamp(tail, -1.0, 1.0));
    let is_ordinary = (bitcast<u32>(x) - 1u < 0x7f7fffffu) & is_finite_nonzero(y) & (y != 2.0);
    var result = scale_normal(1.0 + e.excess, e.power);
    if (!is_ordinary | (u32(e.power + 125) > 251u)) {
        let edge = select(0.0, infinity(), (magnitude(x) == 0u) == is_negative(y));
        let size = select(edge, scale(1.0 + e.excess, e.power), is_finite_nonzero(x));

        let is_integer = (floor(y) == y) & !is_subnormal(y);
        let is_odd = is_integer & (floor(0.5 * y) != 0.5 * y);
        let has_no_root = is_negative(x) & is_finite_nonzero(x) & !is_integer;
        result = flip_sign(size, select(0u, sign_bit(x), is_odd));
        result = select(result, mul_f32(x, x), y == 2.0);
        result = select(result, not_a_number(), has_no_root | !ordered(x, y));
        result = select(result, 1.0, (magnitude(y) == 0u) | (bitcast<u32>(x) == 0x3f800000u));
    }
    return result;
}
