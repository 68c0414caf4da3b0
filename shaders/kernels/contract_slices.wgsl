{# A matrix product of a few rows, for hardware GPUs. Slices of threads alternate along the depth of one
   panel, so a workgroup reads one stretch of b. They add up their sums in workgroup memory. #}
{% extends "kernels/contraction.wgsl" %}
{% set slices = workgroup_size // tile_vec4s %}
{% set per_word = 32 // decoding.bits if decoding else 1 %}
{% block shared %}
var<workgroup> partial_sums: array<vec4f, {{ tile_rows * workgroup_size }}>;
{% endblock %}
{% block product %}
    let x = lane % {{ tile_vec4s }}u;
    let slice = lane / {{ tile_vec4s }}u;
    let column = min(first_column + x, params.columns - 1u);
    let b_first = b_start + b_column(column);
    {% if decoding %}
    let blocks = first_block(b_start, column);
    {% endif %}
    {% for i in range(tile_rows) %}
    let row{{ i }} = a_start + a_row(min(first_row + {{ i }}u, params.rows - 1u));
    var sum{{ i }} = vec4f();
    {% endfor %}

    for (var k = first_k + slice * {{ steps }}u; k < end_k; k += {{ slices * steps }}u) {
        let a_at = a_depth(k);
        {% if decoding %}
        let block = block_at(blocks + k / params.block_depth * params.table_depth_stride);
        {% endif %}
        {% for w in range((4 * steps + per_word - 1) // per_word) %}
        let words{{ w }} = b(b_first + (k * 4u / {{ per_word }}u + {{ w }}u) * params.b_depth_stride){{ " >> vec4u(k % 2u * 16u)" if 4 * steps < per_word }};
        {% endfor %}
        {% for step in range(steps) %}
        {
            {% for place in range(4 * step, 4 * step + 4) %}
            {% set words = "words%d" % (place // per_word) %}
            let b{{ loop.index0 }} = {{ "decode(%s, %du, block)" % (words, place % per_word) if decoding else words }};
            {% endfor %}
            {% for i in range(tile_rows) %}
            sum{{ i }} = add_products(sum{{ i }}, a(row{{ i }} + a_at + {{ step }}u), b0, b1, b2, b3);
            {% endfor %}
        }
        {% endfor %}
    }

    {% for i in range(tile_rows) %}
    partial_sums[{{ i * workgroup_size }}u + lane] = sum{{ i }};
    {% endfor %}
    workgroupBarrier();
    // Each of the first slices finishes one row.
    if (slice < min({{ tile_rows }}u, params.rows - first_row) && first_column + x < params.columns) {
        var total = vec4f();
        for (var other = 0u; other < {{ slices }}u; other++) {
            total += partial_sums[slice * {{ workgroup_size }}u + other * {{ tile_vec4s }}u + x];
        }
        store_result(out_row + first_row + slice, column, total);
    }
{% endblock %}
