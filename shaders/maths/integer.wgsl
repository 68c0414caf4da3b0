// 32-bit integer arithmetic. It wraps, and division by zero gives 0.
{% for T in ["i32", "u32"] %}
fn add_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return a + b; }
fn sub_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return a - b; }
fn mul_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return a * b; }
fn div_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return select(a / b, 0, b == 0); }
fn max_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return max(a, b); }
fn min_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return min(a, b); }
fn bitwise_and_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return a & b; }
fn abs_{{T}}(x: {{T}}) -> {{T}} { return abs(x); }
fn equal_{{T}}(a: {{T}}, b: {{T}}) -> u32 { return u32(a == b); }
fn less_{{T}}(a: {{T}}, b: {{T}}) -> u32 { return u32(a < b); }
fn less_equal_{{T}}(a: {{T}}, b: {{T}}) -> u32 { return u32(a <= b); }
{% endfor %}
fn neg_i32(x: i32) -> i32 { return 0 - x; }
fn sign_i32(x: i32) -> i32 { return clamp(x, -1, 1); }
fn relu_i32(x: i32) -> i32 { return max(x, 0); }
fn prelu_i32(x: i32, slope: i32) -> i32 { return select(x, x * slope, x < 0); }

fn pow_u32(base: u32, exponent: u32) -> u32 {
    var result = 1u;
    var square = base;
    for (var rest = exponent; rest != 0u; rest >>= 1u) {
        result *= select(1u, square, (rest & 1u) == 1u);
        square *= square;
    }
    return result;
}
// Raises to a power. A negative one truncates to 0, unless the base is 1 or -1.
fn pow_i32(base: i32, exponent: i32) -> i32 {
    return select(i32(pow_u32(u32(base), u32(exponent))), 0, (exponent < 0) & (abs(base) != 1));
}

fn not_u32(x: u32) -> u32 { return u32(x == 0u); }
fn and_u32(a: u32, b: u32) -> u32 { return u32((a != 0u) & (b != 0u)); }
fn or_u32(a: u32, b: u32) -> u32 { return u32((a | b) != 0u); }
fn xor_u32(a: u32, b: u32) -> u32 { return u32((a != 0u) != (b != 0u)); }
fn keep_bits_u32(a: u32, mask: u32) -> u32 { return a & mask; }
fn high_bits_u32(a: u32, first: u32) -> u32 { return a >> first; }
fn flip_bits_u32(a: u32, mask: u32) -> u32 { return a ^ mask; }

{% for name, T in [("f32", "f32"), ("i32", "i32"), ("u32", "u32"), ("i64", "vec2u"), ("u64", "vec2u")] %}
fn choose_{{name}}(yes: {{T}}, no: {{T}}, condition: u32) -> {{T}} { return select(no, yes, condition != 0u); }
{% endfor %}

// An index of any type as a place on an axis: negative counts from the end, the rest is clamped.
fn place_u32(index: u32, size: u32) -> u32 { return min(index, size - 1u); }
fn place_i32(index: i32, size: u32) -> u32 {
    return u32(clamp(select(index, index + i32(size), index < 0), 0, i32(size) - 1));
}
fn place_i64(index: vec2u, size: u32) -> u32 {
    let fits = i32(index.y) == i32(index.x) >> 31u;
    return select(select(size - 1u, 0u, i32(index.y) < 0), place_i32(i32(index.x), size), fits);
}
