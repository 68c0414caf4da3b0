{# A matrix product of one row or a few, for hardware GPUs.
   The workgroup is `slices` groups of threads, which take turns along the depth of the same
   columns, so that together they read one stretch of b. They add up their sums in workgroup memory. #}
{% extends "kernels/contraction.wgsl" %}
{% set per_word = 32 // decoding.bits if decoding else 1 %}
{% block shared %}
{{ workgroup_memory(tile_rows * workgroup_size) }}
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
    let row{{ i }} = a_start + a_row(min(first_row + {{ i }}u, end_row - 1u));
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
    shared_vec4s[{{ i * workgroup_size }}u + lane] = sum{{ i }};
    {% endfor %}
    workgroupBarrier();
    // While many sums remain, the first eighth of the slices add up eight each.
    {% for count in [slices, slices // 8] if count > 16 %}
    if (slice < {{ count // 8 }}u) {
        {% for i in range(tile_rows) %}
        shared_vec4s[{{ i * workgroup_size }}u + lane] = added_up({{ i * workgroup_size }}u + lane, {{ count // 8 * tile_vec4s }}u, 8u);
        {% endfor %}
    }
    workgroupBarrier();
    {% endfor %}
    // Each of the first slices finishes one row.
    if (slice < min({{ tile_rows }}u, end_row - first_row) && first_column + x < params.columns) {
        {% set remaining = [slices, slices // 8, slices // 64] | select("le", 16) | first %}
        let total = added_up(slice * {{ workgroup_size }}u + x, {{ tile_vec4s }}u, {{ remaining }}u);
        store_result(out_row + first_row + slice, column, total);
    }
{% endblock %}
