{# A matrix product for software drivers.
   Each thread keeps `tile_rows` x `vec4s` sums in registers, with no barrier. A workgroup's
   threads need the same vec4s of a, which a subgroup can `share`. One load then fetches a `band` of
   rows by `spread` steps of depth, one vec4 in each lane:
   - "broadcasts": each lane sends its vec4 to all the others.
   - "swaps": sum i of the band takes the row of lane ^ i.
   With `skips`, the bands that lie past the last row are left out. With `straddles`, an iteration's
   steps need not lie together in a, and those past the end of the depth count as zero. #}
{% extends "kernels/contraction.wgsl" %}
{% set bands = tile_rows // band %}
{% set per_word = 32 // decoding.bits if decoding else 1 %}
{% set words = (4 * steps + per_word - 1) // per_word %}
{% macro kept(value, step) %}{{ "masked(%s, kept%d)" % (value, step) if straddles and step else value }}{% endmacro %}
{% macro advance(count) %}
    {% if walks_windows %}
    {
        let inner_ends = inner + {{ count }}u == params.depth_size2;
        let middle_ends = inner_ends & (middle + 1u == params.depth_size1);
        inner = select(inner + {{ count }}u, 0u, inner_ends);
        middle = select(middle + u32(inner_ends), 0u, middle_ends);
        a_at += {{ count }}u + select(0u, params.a_depth_stride1 - params.depth_size2, inner_ends)
            + select(0u, params.a_depth_stride0 - params.depth_size1 * params.a_depth_stride1, middle_ends);
    }
    {% endif %}
{% endmacro %}
{% macro weights(step) %}
    {% for place in range(4 * step, 4 * step + 4) %}
    {% for j in range(vec4s) %}
    {% set word = "words%d_%d" % (place // per_word, j) %}
    let b{{ place }}_{{ j }} = {{ "%s(%s, %du, block%d)" % ("unscaled" if scales_sums else "decode", word, place % per_word, j) if decoding else kept(word, step) }};
    {% endfor %}
    {% endfor %}
{% endmacro %}
{% macro add_products(sum, left, step, j) -%}
{{ sum }} = add_products({{ sum }}, {{ left }}{% for q in range(4) %}, b{{ 4 * step + q }}_{{ j }}{% endfor %});
{%- endmacro %}
{% macro left(m, i, step) %}
{% set own, holder = "own%d_%d" % (m, step - step % spread), i * spread + step % spread %}
{{ "%s(%s, %du)" % ("subgroupShuffleXor" if share == "swaps" else "subgroupBroadcast", own, holder) if share else own }}
{%- endmacro %}
{# Mesa masks each variable that a loop or a branch sets, so a sum takes all its steps at once. #}
{% macro add_to_row(m, i) %}
    {% set row = m * band + i %}
    {% for j in range(vec4s) if scales_sums %}
    var part{{ row }}_{{ j }} = vec4f();
    {% endfor %}
    {% for step in range(steps) %}
{{ weights(step) if tile_rows == 1 }}
    let left{{ i }}_{{ step }} = {{ left(m, i, step) }};
    {% for j in range(vec4s) %}
    {{ add_products(("part%d_%d" if scales_sums else "sum%d_%d") % (row, j), "left%d_%d" % (i, step), step, j) }}
    {% endfor %}
    {% endfor %}
    {% for j in range(vec4s) if scales_sums %}
    sum{{ row }}_{{ j }} = fma(part{{ row }}_{{ j }}, block{{ j }}.scale, sum{{ row }}_{{ j }});
    {% endfor %}
{% endmacro %}
{# Each band lies within the branch of the one before, so one jump skips all that are absent. #}
{% macro add_to_bands(m) %}
    {{ "if (rows_left > %du) " % (m * band) if skips and m }}{
        {% for i in range(band) %}
{{ add_to_row(m, i) | indent(4, first=true) }}
        {% endfor %}
{{ add_to_bands(m + 1) if m + 1 < bands }}
    }
{% endmacro %}
{# A load in which each lane has its own address waits for its cache lines one after another. So the
   lines are first touched at addresses that all lanes share, which the processor overlaps. #}
{% set cache_lines = range(workgroup_size // 4 if prefetches else 0) %}
{% macro prefetch(name, start, j, offset) %}
    {% for part in cache_lines %}
    prefetched |= bitcast<u32>({{ name }}({{ start }}{{ j }}_{{ part }} + {{ offset }}).x);
    {% endfor %}
{% endmacro %}
{% macro word_offset(w) -%}
({{ "k * 4u + (%du & kept%d)" % (w, w // 4) if straddles and w >= 4 else "k * 4u / %du + %du" % (per_word, w) }}) * b_depth_stride
{%- endmacro %}
{% macro prefetch_words() %}
    {% for j in range(vec4s) %}
    {% for w in range(words) %}
{{ prefetch("b", "b_line", j, word_offset(w)) }}
    {% endfor %}
    {% endfor %}
{% endmacro %}
{% macro load_blocks() %}
    {% for j in range(vec4s) if decoding.scale_bits %}
{{ prefetch("b_scale", "block_line", j, "block * table_depth_stride") }}
    {% endfor %}
{{ prefetch_words() if spans_block }}
    {% for j in range(vec4s) %}
    let block{{ j }} = block_at(blocks{{ j }} + block * table_depth_stride);
    {% endfor %}
    block++;
{% endmacro %}
{# `steps` vec4s of depth. All loads come first, so that they overlap. Testing at the end of a
   loop saves a software driver a branch. #}
{% macro depth_loop(end) %}
loop {
    let at0 = {{ "a_at" if walks_windows else "k" }};
    {% for step in range(spread, steps, spread) %}
    {% if straddles %}
{{ advance(1) }}
    let kept{{ step }} = select(0u, 0xffffffffu, k + {{ step }}u < {{ end }});
    let at{{ step }} = select(at0, a_at, kept{{ step }} != 0u);
    {% else %}
    let at{{ step }} = at0 + {{ step }}u;
    {% endif %}
    {% endfor %}
{{ load_blocks() if spans_block else prefetch_words() }}
    {% for w in range(words) %}
    {% for j in range(vec4s) %}
    let words{{ w }}_{{ j }} = b(b_first{{ j }} + {{ word_offset(w) }}){{ " >> vec4u(k % 2u * 16u)" if 4 * steps < per_word }};
    {% endfor %}
    {% endfor %}
    {% for m in range(bands) %}
    {% for step in range(0, steps, spread) %}
    let own{{ m }}_{{ step }} = {{ kept("a(row%d + at%d)" % (m, step), step) }};
    {% endfor %}
    {% endfor %}
    {% for step in range(steps) if tile_rows > 1 %}
{{ weights(step) }}
    {% endfor %}
{{ add_to_bands(0) }}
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
    let rows_left = end_row - first_row;
    // Loops here and below, because divisions and stores cost a software driver much compile time.
    {% for m in range(bands) %}
    var row{{ m }} = a_start;
    {% endfor %}
    for (var i = hidden_zero; i < {{ "min(%du, rows_left)" % tile_rows if skips else "%du" % tile_rows }}; i += {{ band }}u) {
        let row = a_start + a_row(first_row + min(i{{ " + lane / %du %% %du" % (spread, band) if band > 1 }}, rows_left - 1u)){{ " + lane %% %du" % spread if spread > 1 }};
        {% for m in range(bands) %}
        row{{ m }} = select(row{{ m }}, row, i == {{ m * band }}u);
        {% endfor %}
    }
    {% for j in range(vec4s) %}
    let column{{ j }} = min(first_column + {{ j * workgroup_size }}u + lane, params.columns - 1u);
    let b_first{{ j }} = b_start + b_column(column{{ j }});
    {% if decoding %}
    let blocks{{ j }} = first_block(b_start, column{{ j }});
    {% endif %}
    {% for part in cache_lines %}
    let line_column{{ j }}_{{ part }} = min(first_column + {{ j * workgroup_size + 4 * part }}u, params.columns - 1u);
    let b_line{{ j }}_{{ part }} = b_start + b_column(line_column{{ j }}_{{ part }});
    {% if decoding %}
    let block_line{{ j }}_{{ part }} = first_block(b_start, line_column{{ j }}_{{ part }});
    {% endif %}
    {% endfor %}
    {% for i in range(tile_rows) %}
    var sum{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}

    var k = first_k;
    var prefetched = 0u;
    let b_depth_stride = params.b_depth_stride;
    {% if walks_windows %}
    var a_at = a_depth(k);
    var inner = k % params.depth_size2;
    var middle = k / params.depth_size2 % params.depth_size1;
    {% endif %}
    {% if decoding %}
    let table_depth_stride = params.table_depth_stride;
    var block = k / params.block_depth;
    {% endif %}
    {% if decoding and not spans_block %}
    loop {
{{ load_blocks() | indent(4, first=true) }}
        let end = min(block * params.block_depth, end_k);
{{ depth_loop("end") | indent(8, first=true) }}
        continuing { break if k >= end_k; }
    }
    {% else %}
{{ depth_loop("end_k") | indent(4, first=true) }}
    {% endif %}

    // This is zero, but keeps the driver from dropping the prefetches as unused.
    let zero = hidden_zero & prefetched;
    {% for j in range(vec4s) %}
    let terms{{ j }} = column_terms(column{{ j }});
    {% endfor %}
    // Past the last row or column a thread repeats that one, so storing it again is harmless.
    for (var first = zero; first < min({{ tile_rows }}u, rows_left); first += {{ band }}u) {
        {% for i in range(band) %}
        let at{{ i }} = first_row + min(first + {{ "((lane %% %du) ^ %du)" % (band, i) if share == "swaps" else "%du" % i }}, rows_left - 1u);
        {% for j in range(vec4s) %}
        var total{{ i }}_{{ j }} = sum{{ i }}_{{ j }};
        {% for m in range(1, bands) %}
        total{{ i }}_{{ j }} = select(total{{ i }}_{{ j }}, sum{{ m * band + i }}_{{ j }}, first == {{ m * band }}u);
        {% endfor %}
        store_in_column(out_row + at{{ i }}, column{{ j }}, total{{ i }}_{{ j }}, terms{{ j }});
        {% endfor %}
        {% endfor %}
    }
{% endblock %}
