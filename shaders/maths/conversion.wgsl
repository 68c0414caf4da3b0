// Casts. Float to integer saturates and gives 0 for NaN; integer to integer keeps the low bits.

fn f16_to_f32(bits: u32) -> f32 { return unpack2x16float(bits).x; }

// Rounds to the nearest float16, and gives its bits.
// WGSL leaves pack2x16float's rounding direction and overflow open.
fn f32_to_f16(x: f32) -> u32 {
    let m = magnitude(x);
    let normal = min(shift_right_to_even(m - 0x38000000u, 13u), 0x7c00u);
    // The last bit of 0.5 is worth 2^-24, so the sum rounds a small number to a count of those.
    let subnormal = bitcast<u32>(from_bits(m) + 0.5) - 0x3f000000u;
    let size = select(select(normal, subnormal, m < 0x38800000u), 0x7e00u | ((m >> 13u) & 0x3ffu), is_nan(x));
    return (sign_bit(x) >> 16u) | size;
}

// The float16 in one half of each word.
{% for name, half in [("low", "x"), ("high", "y")] %}
fn {{name}}_halves(words: vec4u) -> vec4f {
    return vec4f({% for i in range(4) %}unpack2x16float(words[{{i}}]).{{half}}, {% endfor %});
}
{% endfor %}

// A multiple of 2^-24 to the nearest float16. In the subnormal range it is one already.
fn round_to_half_f32(x: f32) -> f32 {
    let rounded = shift_right_to_even(bitcast<u32>(x), 13u) << 13u;
    return select(bitcast<f32>(rounded), x * 0x1p120f, magnitude(x) >= 0x477ff000u);
}
fn round_to_halves(x: vec4f) -> vec4f {
    return vec4f({% for i in range(4) %}round_to_half_f32(x[{{i}}]), {% endfor %});
}

fn f32_to_i32(x: f32) -> i32 {
    return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x));
}
fn f32_to_u32(x: f32) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= 0x1p32f), 0u, is_nan(x));
}
fn f32_to_u64(x: f32) -> vec2u {
    let high = floor(x * 0x1p-32f);
    let words = select(vec2u(u32(x - opaque(high * 0x1p32f)), u32(high)), vec2u(0xffffffffu), x >= 0x1p64f);
    return select(words, vec2u(), is_nan(x) | is_negative(x));
}
fn f32_to_i64(x: f32) -> vec2u {
    let size = f32_to_u64(abs_f32(x));
    let above = min_u64(size, vec2u(0xffffffffu, 0x7fffffffu));
    return select(above, neg_i64(min_u64(size, vec2u(0u, 0x80000000u))), is_negative(x));
}

fn i32_to_f32(x: i32) -> f32 { return opaque(f32(x)); }
// Converts to the nearest float. Both halves convert exactly, so the sum is the only rounding.
fn u32_to_f32(x: u32) -> f32 { return opaque(f32(i32(x >> 16u)) * 65536.0 + f32(i32(x & 0xffffu))); }
fn u64_to_f32(x: vec2u) -> f32 {
    let zeros = countLeadingZeros(x.y) & 31u;
    let top = funnel_left(x.y, x.x, zeros) | u32((x.x << zeros) != 0u);
    return select(opaque(u32_to_f32(top) * power_of_two(32 - i32(zeros))), u32_to_f32(x.x), x.y == 0u);
}
fn i64_to_f32(x: vec2u) -> f32 { return flip_sign(u64_to_f32(abs_i64(x)), x.y & 0x80000000u); }

fn i32_to_u32(x: i32) -> u32 { return u32(x); }
fn u32_to_i32(x: u32) -> i32 { return i32(x); }
{% for T in ["i64", "u64"] %}
fn i32_to_{{T}}(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }
fn u32_to_{{T}}(x: u32) -> vec2u { return vec2u(x, 0u); }
fn {{T}}_to_i32(x: vec2u) -> i32 { return i32(x.x); }
fn {{T}}_to_u32(x: vec2u) -> u32 { return x.x; }
{% endfor %}
fn i64_to_u64(x: vec2u) -> vec2u { return x; }
fn u64_to_i64(x: vec2u) -> vec2u { return x; }

fn low_bits_i32(x: i32, count: u32) -> i32 { return (x << (32u - count)) >> (32u - count); }
fn low_bits_u32(x: u32, count: u32) -> u32 { return x & ((1u << count) - 1u); }

fn bits_of_f32(x: f32) -> u32 { return bitcast<u32>(x); }

fn high_word_u64(x: vec2u) -> u32 { return x.y; }
fn join_words_u32(low: u32, high: u32) -> vec2u { return vec2u(low, high); }

// Unsigned keys that sort as the values do. A number's key is never 0 or all ones.
fn sort_key_f32(x: f32) -> u32 { return u32(ordinal(x)) ^ 0x80000000u; }
fn sort_key_i32(x: i32) -> u32 { return u32(x) ^ 0x80000000u; }
fn sort_key_u32(x: u32) -> u32 { return x; }
fn sort_key_i64(x: vec2u) -> vec2u { return vec2u(x.x, x.y ^ 0x80000000u); }
fn sort_key_u64(x: vec2u) -> vec2u { return x; }
