// 64-bit integers as two words, low word first, in two's complement.

fn wide_mul(a: u32, b: u32) -> vec2u {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return vec2u(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}
fn below_zero(x: vec2u) -> bool { return i32(x.y) < 0; }
fn less_u64(a: vec2u, b: vec2u) -> u32 { return u32((a.y < b.y) | ((a.y == b.y) & (a.x < b.x))); }
fn less_i64(a: vec2u, b: vec2u) -> u32 { return u32((i32(a.y) < i32(b.y)) | ((a.y == b.y) & (a.x < b.x))); }

{% for T in ["i64", "u64"] %}
fn add_{{T}}(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn sub_{{T}}(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn mul_{{T}}(a: vec2u, b: vec2u) -> vec2u { return wide_mul(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x); }
fn max_{{T}}(a: vec2u, b: vec2u) -> vec2u { return select(a, b, less_{{T}}(a, b) == 1u); }
fn min_{{T}}(a: vec2u, b: vec2u) -> vec2u { return select(b, a, less_{{T}}(a, b) == 1u); }
fn bitwise_and_{{T}}(a: vec2u, b: vec2u) -> vec2u { return a & b; }
fn equal_{{T}}(a: vec2u, b: vec2u) -> u32 { return u32(all(a == b)); }
fn less_equal_{{T}}(a: vec2u, b: vec2u) -> u32 { return 1u - less_{{T}}(b, a); }
{% endfor %}

fn neg_i64(x: vec2u) -> vec2u { return sub_i64(vec2u(), x); }
fn abs_i64(x: vec2u) -> vec2u { return select(x, neg_i64(x), below_zero(x)); }
fn abs_u64(x: vec2u) -> vec2u { return x; }
fn sign_i64(x: vec2u) -> vec2u { return select(vec2u(u32((x.x | x.y) != 0u), 0u), vec2u(0xffffffffu), below_zero(x)); }
fn relu_i64(x: vec2u) -> vec2u { return select(x, vec2u(), below_zero(x)); }
fn prelu_i64(x: vec2u, slope: vec2u) -> vec2u { return select(x, mul_i64(x, slope), below_zero(x)); }

fn doubled(x: vec2u, low_bit: u32) -> vec2u { return vec2u((x.x << 1u) | low_bit, (x.y << 1u) | (x.x >> 31u)); }

// The quotient's bits enter as the dividend's leave.
fn long_division(a: vec2u, b: vec2u) -> vec2u {
    var digits = a;
    var remainder = vec2u();
    for (var i = hidden_zero; i < 64u; i++) {
        remainder = doubled(remainder, digits.y >> 31u);
        let fits = less_equal_u64(b, remainder);
        remainder = select(remainder, sub_u64(remainder, b), fits == 1u);
        digits = doubled(digits, fits);
    }
    return select(digits, vec2u(), (b.x | b.y) == 0u);
}
fn div_u64(a: vec2u, b: vec2u) -> vec2u {
    var quotient = vec2u(div_u32(a.x, b.x), 0u);
    if ((a.y | b.y) != 0u) {
        quotient = long_division(a, b);
    }
    return quotient;
}
fn div_i64(a: vec2u, b: vec2u) -> vec2u {
    let size = div_u64(abs_i64(a), abs_i64(b));
    return select(size, neg_i64(size), below_zero(a ^ b));
}

fn pow_u64(base: vec2u, exponent: vec2u) -> vec2u {
    var result = vec2u(1u, 0u);
    var square = base;
    for (var rest = exponent; (rest.x | rest.y) != 0u; rest = vec2u((rest.x >> 1u) | (rest.y << 31u), rest.y >> 1u)) {
        result = select(result, mul_u64(result, square), (rest.x & 1u) == 1u);
        square = mul_u64(square, square);
    }
    return result;
}
fn pow_i64(base: vec2u, exponent: vec2u) -> vec2u {
    return select(pow_u64(base, exponent), vec2u(), below_zero(exponent) & any(abs_i64(base) != vec2u(1u, 0u)));
}
