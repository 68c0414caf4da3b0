{# A matrix product for hardware GPUs.
   The workgroup stages `steps` vec4s of depth of both operands in workgroup memory. Then each thread
   of a square adds to every `side`th row and vec4 of columns of the tile. With several `slices`
   there are that many squares, which share out the steps and add up their sums at the end. #}
{% extends "kernels/contraction.wgsl" %}
{% set square = workgroup_size // slices %}
{% set side = (square ** 0.5) | int %}
{% set own_rows, own_vec4s, own_steps = tile_rows // side, tile_vec4s // side, steps // slices %}
{% set a_size, b_size, tile_size = tile_rows * steps, 4 * steps * tile_vec4s, tile_rows * tile_vec4s %}
{% set a_loads, b_loads = a_size // workgroup_size, b_size // workgroup_size %}
{% set per_word = 32 // decoding.bits if decoding else 1 %}
{% macro store_in_tile(row, column, sum) %}
    if (first_row + {{ row }} < end_row && first_column + {{ column }} < params.columns) {
        store_result(out_row + first_row + {{ row }}, first_column + {{ column }}, {{ sum }});
    }
{% endmacro %}
{% block shared %}
// It holds a's tile and then b's and, at the end, the sums of each slice.
{{ workgroup_memory([a_size + b_size, slices * tile_size if slices > 1 else 0] | max) }}
{% endblock %}
{% block product %}
    let x = lane % {{ side }}u;
    let y = lane / {{ side }}u % {{ side }}u;
    let slice = lane / {{ square }}u;
    let a_own = y * {{ steps }}u + slice * {{ own_steps }}u;
    let b_own = {{ a_size }}u + slice * {{ 4 * own_steps * tile_vec4s }}u + x;

    // A thread stages neighbouring elements of one vec4 of b's depth, which share their block and words.
    let b_x = lane % {{ tile_vec4s }}u;
    let b_y = lane / {{ tile_vec4s }}u * {{ b_loads }}u;
    let column = min(first_column + b_x, params.columns - 1u);
    let b_first = b_start + b_column(column);
    {% if decoding %}
    let blocks = first_block(b_start, column);
    {% endif %}
    {% for i in range(a_loads) %}
    let row{{ i }} = a_start + a_row(min(first_row + ({{ i * workgroup_size }}u + lane) / {{ steps }}u, end_row - 1u));
    {% endfor %}
    {% for i in range(own_rows) %}
    {% for j in range(own_vec4s) %}
    var sum{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}

    for (var k = first_k; k < end_k; k += {{ steps }}u) {
        let a_k = k + lane % {{ steps }}u;
        let a_at = a_depth(min(a_k, end_k - 1u));
        {% for i in range(a_loads) %}
        shared_vec4s[{{ i * workgroup_size }}u + lane] = select(vec4f(), a(row{{ i }} + a_at), a_k < end_k);
        {% endfor %}
        let wanted = k * 4u + b_y;
        let b_k = min(wanted, end_k * 4u - {{ b_loads }}u);
        {% if decoding %}
        let block = block_at(blocks + b_k / 4u / params.block_depth * params.table_depth_stride);
        {% endif %}
        {% for i in range(b_loads) %}
        {% set words = "words%d" % (i // per_word) %}
        {% if i % per_word == 0 %}
        let {{ words }} = b(b_first + (b_k + {{ i }}u) / {{ per_word }}u * params.b_depth_stride);
        {% endif %}
        let factors{{ i }} = {{ "decode(%s, (b_k + %du) %% %du, block)" % (words, i, per_word) if decoding else words }};
        shared_vec4s[{{ a_size + i * tile_vec4s }}u + b_y * {{ tile_vec4s }}u + b_x] = select(vec4f(), factors{{ i }}, wanted == b_k);
        {% endfor %}
        workgroupBarrier();
        {% for step in range(own_steps) %}
        {
            {% for q in range(4) %}
            {% for j in range(own_vec4s) %}
            let b{{ q }}_{{ j }} = shared_vec4s[b_own + {{ (step * 4 + q) * tile_vec4s + j * side }}u];
            {% endfor %}
            {% endfor %}
            {% for i in range(own_rows) %}
            let a{{ i }} = shared_vec4s[a_own + {{ i * side * steps + step }}u];
            {% for j in range(own_vec4s) %}
            sum{{ i }}_{{ j }} = add_products(sum{{ i }}_{{ j }}, a{{ i }}{% for q in range(4) %}, b{{ q }}_{{ j }}{% endfor %});
            {% endfor %}
            {% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    {% for i in range(own_rows) %}
    {% for j in range(own_vec4s) %}
    {% set row, column, sum = "(%du + y)" % (i * side), "(%du + x)" % (j * side), "sum%d_%d" % (i, j) %}
    {% if slices == 1 %}
{{ store_in_tile(row, column, sum) }}
    {% else %}
    shared_vec4s[slice * {{ tile_size }}u + {{ row }} * {{ tile_vec4s }}u + {{ column }}] = {{ sum }};
    {% endif %}
    {% endfor %}
    {% endfor %}
    {% if slices > 1 %}
    workgroupBarrier();
    // A sliced tile has as many vec4s as the workgroup has threads.
{{ store_in_tile("lane / %du" % tile_vec4s, "b_x", "added_up(lane, %du, %du)" % (tile_size, slices)) }}
    {% endif %}
{% endblock %}
