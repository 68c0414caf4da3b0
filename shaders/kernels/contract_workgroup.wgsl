{# A matrix product for hardware GPUs.
   A square of threads stages `steps` vec4s of depth of both operands in
   workgroup memory. Then each adds to every `side`th row and vec4 of columns of the tile. #}
{% extends "kernels/contraction.wgsl" %}
{% set side = (workgroup_size ** 0.5) | int %}
{% set own_rows, own_vec4s = tile_rows // side, tile_vec4s // side %}
{% set a_loads, b_loads = tile_rows * steps // workgroup_size, 4 * steps * tile_vec4s // workgroup_size %}
{% block shared %}
var<workgroup> a_tile: array<vec4f, {{ tile_rows * steps }}>;
var<workgroup> b_tile: array<vec4f, {{ 4 * steps * tile_vec4s }}>;
{% endblock %}
{% block product %}
    let x = lane % {{ side }}u;
    let y = lane / {{ side }}u;
    let column = min(first_column + lane % {{ tile_vec4s }}u, params.columns - 1u);
    let b_first = b_start + b_column(column);
    {% if decoding %}
    let blocks = first_block(b_start, column);
    {% endif %}
    {% for i in range(a_loads) %}
    let row{{ i }} = a_start + a_row(min(first_row + ({{ i * workgroup_size }}u + lane) / {{ steps }}u, params.rows - 1u));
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
        a_tile[{{ i * workgroup_size }}u + lane] = select(vec4f(), a(row{{ i }} + a_at), a_k < end_k);
        {% endfor %}
        {% for i in range(b_loads) %}
        {
            let wanted = k * 4u + ({{ i * workgroup_size }}u + lane) / {{ tile_vec4s }}u;
            let b_k = min(wanted, end_k * 4u - 1u);
            {% if decoding %}
            let words = b(b_first + b_k / {{ 32 // decoding.bits }}u * params.b_depth_stride);
            let block = block_at(blocks + b_k / 4u / params.block_depth * params.table_depth_stride);
            let factors = decode(words, b_k % {{ 32 // decoding.bits }}u, block);
            {% else %}
            let factors = b(b_first + b_k * params.b_depth_stride);
            {% endif %}
            b_tile[{{ i * workgroup_size }}u + lane] = select(vec4f(), factors, wanted == b_k);
        }
        {% endfor %}
        workgroupBarrier();
        {% for step in range(steps) %}
        {
            {% for q in range(4) %}
            {% for j in range(own_vec4s) %}
            let b{{ q }}_{{ j }} = b_tile[{{ (step * 4 + q) * tile_vec4s + j * side }}u + x];
            {% endfor %}
            {% endfor %}
            {% for i in range(own_rows) %}
            let a{{ i }} = a_tile[{{ i * side * steps + step }}u + y * {{ steps }}u];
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
    {
        let row = first_row + {{ i * side }}u + y;
        let out_column = first_column + {{ j * side }}u + x;
        if (row < params.rows && out_column < params.columns) {
            store_result(out_row + row, out_column, sum{{ i }}_{{ j }});
        }
    }
    {% endfor %}
    {% endfor %}
{% endblock %}
