{# A matrix product for software drivers and for single rows.
   Each thread keeps `tile_rows` x `vec4s` sums in registers, with no barrier. A workgroup's
   threads need the same vec4s of a, which a subgroup can `share`:
   - "rows": each lane loads one row of a band, and broadcasts it.
   - "swaps": likewise, but sum i of the band takes the row of lane ^ i.
   - "depth": each lane loads one of an iteration's `steps`.
   With `skips`, the bands that lie past the last row are left out. With `straddles`, an iteration's
   steps need not lie together in a, and those past the end of the depth count as zero. #}
{% extends "kernels/contraction.wgsl" %}
{% set bands = tile_rows // band %}
{% set per_word = 32 // decoding.bits if decoding else 1 %}
{% macro in_band(m) %}{{ "if (rows_left > %du) " % (m * band) if skips and m }}{% endmacro %}
{% macro kept(value, step) %}{{ "masked(%s, kept%d)" % (value, step) if straddles and step else value }}{% endmacro %}
{% macro advance(count) %}
    {
        let inner_ends = inner + {{ count }}u == params.depth_size2;
        let middle_ends = inner_ends & (middle + 1u == params.depth_size1);
        inner = select(inner + {{ count }}u, 0u, inner_ends);
        middle = select(middle + u32(inner_ends), 0u, middle_ends);
        a_at += {{ count }}u + select(0u, params.a_depth_stride1 - params.depth_size2, inner_ends)
            + select(0u, params.a_depth_stride0 - params.depth_size1 * params.a_depth_stride1, middle_ends);
    }
{%- endmacro %}
{% macro weights(step) %}
    {% for place in range(4 * step, 4 * step + 4) %}
    {% for j in range(vec4s) %}
    {% set words = "words%d_%d" % (place // per_word, j) %}
    let b{{ place }}_{{ j }} = {{ "%s(%s, %du, block%d)" % ("unscaled" if scales_sums else "decode", words, place % per_word, j) if decoding else kept(words, step) }};
    {% endfor %}
    {% endfor %}
{% endmacro %}
{% macro add_products(sum, left, step, j) -%}
{{ sum }} = add_products({{ sum }}, {{ left }}{% for q in range(4) %}, b{{ 4 * step + q }}_{{ j }}{% endfor %});
{%- endmacro %}
{% macro one_row() %}
    {% for j in range(vec4s) if scales_sums %}
    var part{{ j }} = vec4f();
    {% endfor %}
    {% for step in range(steps) %}
{{ weights(step) }}
    let left{{ step }} = {{ "subgroupBroadcast(own, %du)" % step if share == "depth" else "own0_%d" % step }};
    {% for j in range(vec4s) %}
    {{ add_products(("part%d" if scales_sums else "sum0_%d") % j, "left%d" % step, step, j) }}
    {% endfor %}
    {% endfor %}
    {% for j in range(vec4s) if scales_sums %}
    sum0_{{ j }} = fma(part{{ j }}, block{{ j }}.scale, sum0_{{ j }});
    {% endfor %}
{% endmacro %}
{# Mesa masks each variable that a loop or a branch sets, so a sum takes all its steps at once. #}
{% macro many_rows() %}
    {% for step in range(steps) %}
{{ weights(step) }}
    {% endfor %}
    {% for m in range(bands) %}
    {{ in_band(m) }}{
        {% for i in range(band) %}
        {% for step in range(steps) %}
        {% set own = "own%d_%d" % (m, step) %}
        let left{{ i }}_{{ step }} = {{ "%s(%s, %du)" % ("subgroupBroadcast" if share == "rows" else "subgroupShuffleXor", own, i) if band > 1 else own }};
        {% for j in range(vec4s) %}
        {{ add_products("sum%d_%d" % (m * band + i, j), "left%d_%d" % (i, step), step, j) }}
        {% endfor %}
        {% endfor %}
        {% endfor %}
    }
    {% endfor %}
{% endmacro %}
{# `steps` vec4s of depth. All loads come first, so that they overlap. Testing at the end of a
   loop saves a software driver a branch. #}
{% macro depth_loop(end) %}
loop {
    let at0 = a_at;
    {% for step in range(1, steps) %}
    {% if straddles %}
{{ advance(1) }}
    let kept{{ step }} = select(0u, 0xffffffffu, k + {{ step }}u < {{ end }});
    let at{{ step }} = select(at0, a_at, kept{{ step }} != 0u);
    {% else %}
    let at{{ step }} = at0 + {{ step }}u;
    {% endif %}
    {% endfor %}
    {% for w in range((4 * steps + per_word - 1) // per_word) %}
    {% set line = "k * 4u + (%du & kept%d)" % (w, w // 4) if straddles and w >= 4 else "k * 4u / %du + %du" % (per_word, w) %}
    {% for j in range(vec4s) %}
    let words{{ w }}_{{ j }} = b(b_first{{ j }} + ({{ line }}) * params.b_depth_stride){{ " >> vec4u(k % 2u * 16u)" if 4 * steps < per_word }};
    {% endfor %}
    {% endfor %}
    {% if share == "depth" %}
    let own = a(row0 + at0 + lane % {{ steps }}u);
    {% else %}
    {% for m in range(bands) %}
    {% for step in range(steps) %}
    let own{{ m }}_{{ step }} = {{ kept("a(row%d + at%d)" % (m, step), step) }};
    {% endfor %}
    {% endfor %}
    {% endif %}
{{ one_row() if tile_rows == 1 else many_rows() }}
{{ advance(1 if straddles else steps) }}
    k += {{ steps }}u;
    continuing { break if k >= {{ end }}; }
}
{%- endmacro %}
{% block shared %}
{% if straddles %}
fn masked(value: vec4f, mask: u32) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(value) & vec4u(mask)); }
{% endif %}
{% endblock %}
{% block product %}
    let rows_left = params.rows - first_row;
    // Loops here and below, because divisions and stores cost a software driver much compile time.
    {% for m in range(bands) %}
    var row{{ m }} = a_start;
    {% endfor %}
    for (var i = hidden_zero; i < {{ "min(%du, rows_left)" % tile_rows if skips else "%du" % tile_rows }}; i += {{ band }}u) {
        let row = a_start + a_row(first_row + min(i{{ " + lane %% %du" % band if band > 1 }}, rows_left - 1u));
        {% for m in range(bands) %}
        row{{ m }} = select(row{{ m }}, row, i == {{ m * band }}u);
        {% endfor %}
    }
    {% for j in range(vec4s) %}
    let column{{ j }} = min(first_column + {{ j * workgroup_size }}u + lane, params.columns - 1u);
    let b_first{{ j }} = b_start + b_column(column{{ j }});
    {% for i in range(tile_rows) %}
    var sum{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}

    var k = first_k;
    var a_at = a_depth(k);
    var inner = k % params.depth_size2;
    var middle = k / params.depth_size2 % params.depth_size1;
    {% if decoding %}
    {% for j in range(vec4s) %}
    let blocks{{ j }} = first_block(b_start, column{{ j }});
    {% endfor %}
    var block = k / params.block_depth;
    loop {
        {% for j in range(vec4s) %}
        let block{{ j }} = block_at(blocks{{ j }} + block * params.table_depth_stride);
        {% endfor %}
        block++;
        let end = min(block * params.block_depth, end_k);
{{ depth_loop("end") | indent(8, first=true) }}
        continuing { break if k >= end_k; }
    }
    {% else %}
{{ depth_loop("end_k") | indent(4, first=true) }}
    {% endif %}

    // Past the last row or column a thread repeats that one, so storing it again is harmless.
    for (var first = hidden_zero; first < min({{ tile_rows }}u, rows_left); first += {{ band }}u) {
        {% for i in range(band) %}
        let at{{ i }} = first_row + min(first + {{ "((lane %% %du) ^ %du)" % (band, i) if share == "swaps" else "%du" % i }}, rows_left - 1u);
        {% for j in range(vec4s) %}
        var total{{ i }}_{{ j }} = sum{{ i }}_{{ j }};
        {% for m in range(1, bands) %}
        total{{ i }}_{{ j }} = select(total{{ i }}_{{ j }}, sum{{ m * band + i }}_{{ j }}, first == {{ m * band }}u);
        {% endfor %}
        store_result(out_row + at{{ i }}, column{{ j }}, total{{ i }}_{{ j }});
        {% endfor %}
        {% endfor %}
    }
{% endblock %}
