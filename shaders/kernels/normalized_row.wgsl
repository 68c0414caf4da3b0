{# The left factor of a product that is the root-mean-square norm of one row.
   Each workgroup measures the row for itself, which spares the norm's own dispatch. #}
var<private> row_factors: vec2f;
{% if not is_one_subgroup %}
var<workgroup> squares_by_thread: array<vec3f, {{ workgroup_size }}>;
{% endif %}
// The sum of squares as it is, and at the two scales of `excess_power` for one that is out of range.
fn squares_of(v: vec4f) -> vec3f {
    let lowered = bitcast<vec4f>(bitcast<vec4u>(v * power_of_two(-excess_power(not_a_number()))) + vec4u(hidden_zero));
    let raised = bitcast<vec4f>(bitcast<vec4u>(v * power_of_two(-excess_power(0.0))) + vec4u(hidden_zero));
    return vec3f(dot(v, v), dot(lowered, lowered), dot(raised, raised));
}
fn measure_row(lane: u32) {
    var squares = vec3f();
    for (var i = lane; i < params.depth; i += {{ workgroup_size }}u) {
        squares += squares_of(unnormalized(params.a_offset + i));
    }
{% if is_one_subgroup %}
    squares = subgroupAdd(squares);
{% else %}
    squares_by_thread[lane] = squares;
    workgroupBarrier();
    if (lane < 8u) {
        for (var i = lane + 8u; i < {{ workgroup_size }}u; i += 8u) { squares += squares_by_thread[i]; }
        squares_by_thread[lane] = squares;
    }
    workgroupBarrier();
    squares = {% for i in range([8, workgroup_size] | min) %}{{ " + " if i }}squares_by_thread[{{ i }}]{% endfor %};
{% endif %}
    let power = excess_power(squares.x);
    let total = select(squares.x, select(squares.z, squares.y, power > 0), power != 0);
    let deviation = deviation_of_scaled(as_half_gaps(total, power), f32(i32(4u * params.depth)), epsilon(0u));
    // Two factors, because the reciprocal of a large deviation would be subnormal.
    let binade = power_of_two(clamp(127 - i32(magnitude(deviation) >> 23u), -126, 126));
    row_factors = vec2f(binade, divide(1.0, opaque(deviation * binade)));
}
fn a(i: u32) -> vec4f {
    let near_one = bitcast<vec4u>(unnormalized(i) * row_factors.x) + vec4u(hidden_zero);
    return bitcast<vec4f>(near_one) * row_factors.y * gain(i - params.a_offset);
}

