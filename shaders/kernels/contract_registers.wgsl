{# Each thread keeps `tile_rows` x `quads` sums in registers, with no barrier. A workgroup's
   threads share their rows; with `share`, each loads some and the subgroup passes them round. #}
{% extends "kernels/contraction.wgsl" %}
{% macro pick(j, first, count) -%}
{% if count == 1 %}sum{{ first }}_{{ j }}{% else -%}
select({{ pick(j, first, count // 2) }}, {{ pick(j, first + count // 2, count - count // 2) }}, i >= {{ first + count // 2 }}u)
{%- endif %}
{%- endmacro %}
{# One quad of depth. #}
{% macro add_products() %}
        {% for i in range(tile_rows) %}
        {% if not share %}
        let a{{ i }} = a(row{{ i }} + a_at);
        {% else %}
        {% if i % workgroup_size == 0 %}
        let mine{{ i // workgroup_size }} = a(row{{ i // workgroup_size }} + a_at);
        {% endif %}
        let a{{ i }} = subgroupBroadcast(mine{{ i // workgroup_size }}, {{ i % workgroup_size }}u);
        {% endif %}
        {% for j in range(quads) %}
        sum{{ i }}_{{ j }} = sum{{ i }}_{{ j }}{% for q in range(4) %} + a{{ i }}[{{ q }}] * b{{ q }}_{{ j }}{% endfor %};
        {% endfor %}
        {% endfor %}

        let inner_ends = inner + 1u == params.depth_size2;
        let middle_ends = inner_ends & (middle + 1u == params.depth_size1);
        inner = select(inner + 1u, 0u, inner_ends);
        middle = select(middle + u32(inner_ends), 0u, middle_ends);
        a_at += 1u + select(0u, params.a_depth_stride1 - params.depth_size2, inner_ends)
            + select(0u, params.a_depth_stride0 - params.depth_size1 * params.a_depth_stride1, middle_ends);
{%- endmacro %}
{% block product %}
    {% set loads = tile_rows // workgroup_size if share else tile_rows %}
    {% for i in range(loads) %}
    let row{{ i }} = a_start + a_row(min(first_row + {{ "%du + lane" % (i * workgroup_size) if share else "%du" % i }}, params.rows - 1u));
    {% endfor %}
    {% for j in range(quads) %}
    let column{{ j }} = min(first_column + {{ j * workgroup_size }}u + lane, params.columns - 1u);
    let b_first{{ j }} = b_start + b_column(column{{ j }});
    {% for i in range(tile_rows) %}
    var sum{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}

    var a_at = a_depth(first_k);
    var inner = first_k % params.depth_size2;
    var middle = first_k / params.depth_size2 % params.depth_size1;
    {% if decoding %}
    {% set per_word = 32 // decoding.bits %}
    {% for j in range(quads) %}
    let blocks{{ j }} = first_block(b_start, column{{ j }});
    {% endfor %}
    var k = first_k;
    for (var block = first_k / params.block_depth; k < end_k; block++) {
        {% for j in range(quads) %}
        let block{{ j }} = block_at(blocks{{ j }} + block * params.table_depth_stride);
        {% endfor %}
        let end = min((block + 1u) * params.block_depth, end_k);
        for (; k < end; k += {{ steps }}u) {
            {% for j in range(quads) %}
            {% for w in range((4 * steps + per_word - 1) // per_word) %}
            let words{{ w }}_{{ j }} = b(b_first{{ j }} + (k * 4u / {{ per_word }}u + {{ w }}u) * params.b_depth_stride){{ " >> vec4u(k % 2u * 16u)" if 4 * steps < per_word else "" }};
            {% endfor %}
            {% endfor %}
            {% for step in range(steps) %}
            {
                {% for q in range(4) %}
                {% for j in range(quads) %}
                let b{{ q }}_{{ j }} = decode(words{{ (step * 4 + q) // per_word }}_{{ j }}, {{ (step * 4 + q) % per_word }}u, block{{ j }});
                {% endfor %}
                {% endfor %}
{{ add_products() | indent(8, first=true) }}
            }
            {% endfor %}
        }
    }
    {% else %}
    for (var k = first_k; k < end_k; k++) {
        {% for q in range(4) %}
        {% for j in range(quads) %}
        let b{{ q }}_{{ j }} = b(b_first{{ j }} + (k * 4u + {{ q }}u) * params.b_depth_stride);
        {% endfor %}
        {% endfor %}
{{ add_products() }}
    }
    {% endif %}

    // A loop, because every store in the source costs a software driver much compile time.
    // Past the last column a thread repeats that column, so storing it again is harmless.
    for (var i = 0u; i < min({{ tile_rows }}u, params.rows - first_row); i++) {
        let out = out_start + (first_row + i) * params.columns;
        {% for j in range(quads) %}
        store(out + column{{ j }}, {{ pick(j, 0, tile_rows) }});
        {% endfor %}
    }
{% endblock %}
