// The error function, and activations that are not plain exponentials.

// The standard normal's upper tail times e^(a^2 / 2), for a in [0, 15].
fn scaled_normal_tail(a: f32) -> f32 {
    let sum = opaque(a + 3.0);
    let u = rough_divide(a - 3.0, sum);
    return rough_divide(0.72908369 + u * (-0.50933199 + u * (0.230017691 + u * (-0.0472627399
        + u * (-0.0104624235 + u * (0.00696972237 + u * (0.00102454471 + u * (-0.0010338129
        + u * (-0.000244929119 + u * (0.000132595334 + u * 5.52035996e-05))))))))), sum);
}

fn erf_f32(x: f32) -> f32 {
    let a = min(abs(x), 4.0);
    let z = a * a;
    let slope = 1.12837917 + z * (-0.376126256 + z * (0.112835822 + z * (-0.0268536911
        + z * (0.00518809889 + z * (-0.000800818932 + z * 7.84725913e-05)))));
    let far = 1.0 - opaque(2.0 * scaled_normal_tail(a * 1.4142135623730951) * plain_exp_f32(-z));
    return keep_nan(x, select(flip_sign(far, sign_bit(x)), mul_f32(x, slope), a < 1.0));
}

fn gelu_f32(x: f32) -> f32 {
    let a = min(abs(x), 15.0);
    let high = upper_half(a);
    let e = exponential(-0.5 * high * high, -0.5 * opaque(a - high) * (a + high));
    let tail = opaque((1.0 + e.excess) * scaled_normal_tail(a));
    let above = x * opaque(1.0 - tail * power_of_two(e.power));
    var result = opaque(select(above, scale_normal(-a * tail, e.power), is_negative(x)));
    if (magnitude(x) - 0x30800000u >= 0x10c00000u) {  // from 2^-30 to 12, every result is normal
        // Far below zero the product is subnormal, so the power of two is applied last.
        let below = scale(-a * tail, e.power);
        let half_of_tiny = sign_bit(x) | select(
            magnitude(x) - 0x800000u, shift_right_to_even(magnitude(x), 1u), magnitude(x) < 0x1000000u);
        result = select(select(above, below, is_negative(x)), bitcast<f32>(half_of_tiny), a < 0x1p-30f);
        result = keep_nan(x, select(opaque(result), not_a_number(), bitcast<u32>(x) == 0xff800000u));
    }
    return result;
}

fn softsign_f32(x: f32) -> f32 {
    return select(opaque(divide(x, opaque(1.0 + abs(x)))), x, magnitude(x) < 0x33000000u);
}

fn hard_swish_f32(x: f32) -> f32 {
    return mul_f32(x, opaque(divide(clamp(x + 3.0, 0.0, 6.0), opaque(6.0))));
}

// alpha * x + beta. Where the terms nearly cancel, the product's rounding error is added back.
fn linear_f32(x: f32, alpha: f32, beta: f32) -> f32 {
    let product = mul_f32(alpha, x);
    let sum = add_f32(product, beta);
    let a = vec2f(upper_half(alpha), opaque(alpha - upper_half(alpha)));
    let b = vec2f(upper_half(x), opaque(x - upper_half(x)));
    let error = opaque(opaque(opaque(a.x * b.x - product) + a.x * b.y) + a.y * b.x) + a.y * b.y;
    let is_moderate = magnitude(product) - 0x20000000u < 0x5e000000u;
    return select(sum, opaque(sum + opaque(error)), is_moderate);
}

// The gates that graphs spell out around erf, tanh and sigmoid, each times `factor`.
// x P(slope x), with P the standard normal's distribution, to within erf's absolute error.
fn normal_gate_f32(x: f32, factor: f32, slope: f32) -> f32 {
    let a = min(abs(x) * slope, 15.0);
    let tail = scaled_normal_tail(a) * quick_exp(max(-0.5 * a * a, -88.0), 0.0);
    return mul_f32(x, opaque(select(1.0 - tail, tail, is_negative(x)) * factor));
}

// x sigmoid(slope x + bend x^3).
fn logistic_gate_f32(x: f32, factor: f32, slope: f32, bend: f32) -> f32 {
    let a = opaque(abs(x) * (slope + bend * min(x * x, 1e30)));
    let e = quick_exp(max(-a, -88.0), 0.0);
    var share = rough_divide(select(1.0, e, is_negative(x)), opaque(1.0 + e)) * factor;
    if (is_negative(x) & (a > 70.0)) { share = mul_f32(exp_f32(-a), factor); }
    return mul_f32(x, opaque(share));
}
