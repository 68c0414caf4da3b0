// What reductions combine: keys and ranks for finding extremes, and the totals of a subgroup.

// Keys whose greatest belongs to the greatest, or the least, value. NaN counts as either extreme.
fn max_key_f32(x: f32) -> u32 { return select(sort_key_f32(x), 0xffffffffu, is_nan(x)); }
fn min_key_f32(x: f32) -> u32 { return select(~sort_key_f32(x), 0xffffffffu, is_nan(x)); }
{% for T in ["i32", "u32"] %}
fn max_key_{{T}}(x: {{T}}) -> u32 { return sort_key_{{T}}(x); }
fn min_key_{{T}}(x: {{T}}) -> u32 { return ~sort_key_{{T}}(x); }
{% endfor %}

// A rank is an integer that stands for one float, and is greatest for the extreme. So a reduction
// takes one instruction an element, and loses neither NaN nor subnormals. The subtraction moves
// the infinity that changes nothing to the least integer, and the NaNs beyond it to the top.
fn in_order(bits: i32) -> i32 { return bits ^ i32(u32(bits >> 31u) >> 1u); }
fn max_rank_f32(x: f32) -> i32 { return in_order(bitcast<i32>(x)) - 0x7fffff; }
fn min_rank_f32(x: f32) -> i32 { return max_rank_f32(neg_f32(x)); }
fn max_of_rank(rank: i32) -> f32 { return bitcast<f32>(in_order(rank + 0x7fffff)); }
fn min_of_rank(rank: i32) -> f32 { return neg_f32(max_of_rank(rank)); }

// A key and its place as one 64-bit number. Of equal keys, the one at the first place is greatest.
fn placed_key(key: u32, place: u32) -> vec2u { return vec2u(~place, key); }
fn place_of_key(placed: vec2u) -> u32 { return ~placed.x; }

// A factor as a float and a separate power of two, so that products neither overflow nor underflow.
fn split_exponent(x: f32) -> vec2u {
    let p = parts(x);
    let split = vec2u(bitcast<u32>(mantissa(p)) | sign_bit(x), u32(p.exponent));
    return select(vec2u(bitcast<u32>(x), 0u), split, is_finite_nonzero(x));
}
fn mul_split(a: vec2u, b: vec2u) -> vec2u {
    let product = split_exponent(opaque(from_bits(a.x) * from_bits(b.x)));
    return vec2u(product.x, u32(clamp(i32(product.y + a.y + b.y), -0x20000000, 0x20000000)));
}
fn join_exponent(split: vec2u) -> f32 {
    let x = from_bits(split.x);
    return select(x, scale(x, i32(split.y)), is_finite_nonzero(x));
}

// Each of these gives what folding the function of the same name over a subgroup would.
{% for T in ["i32", "u32"] %}
{% for name in ["add", "mul", "max", "min"] %}
fn subgroup_{{name}}_{{T}}(x: {{T}}) -> {{T}} { return subgroup{{name | capitalize}}(x); }
{% endfor %}
{% endfor %}
fn subgroup_plain_mul_f32(x: f32) -> f32 { return subgroupMul(x); }
// The built-in may start from +0, which would lose the sign of a sum of negative zeros.
fn subgroup_plain_add_f32(x: f32) -> f32 {
    return select(subgroupAdd(x), x, subgroupAll(bitcast<u32>(x) == 0x80000000u));
}
fn subgroup_max_u64(x: vec2u) -> vec2u {
    let high = subgroupMax(x.y);
    return vec2u(subgroupMax(select(0u, x.x, x.y == high)), high);
}
fn subgroup_add_scaled(s: vec2u) -> vec2u {
    let power = subgroupMax(power_of(s));
    let x = at_higher_power(s, power);
    return plain_or_shrunk(subgroup_plain_add_f32(x), subgroupAdd(opaque(shrunk(x))), power);
}
