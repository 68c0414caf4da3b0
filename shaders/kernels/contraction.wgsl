{# What the contraction kernels share: out[split, batch, row, column] = sum of a * b over the
   split's share of the depth. Both operands are read in place through strides, which makes a
   convolution a matrix product whose rows and depth have several dimensions. All addresses
   count vec4s, and all sizes are parameters, so like layers share one shader.

   With a `decoding`, a vec4 of b is one word for each of four columns, and a word holds several
   steps of depth. Integers are unsigned, and have a zero point for each block, and maybe a scale
   and an offset. A vec4 of those is for four columns or, where blocks run `across`, for four
   steps of depth.

   With a `grouping`, each tile of rows has its own matrix of b; see `Grouping.tiles`. #}
{% extends "kernels/frame.wgsl" %}
{% macro offset_function(name, group, stride, rank) %}
fn {{ name }}(index: u32) -> u32 {
    // A software driver divides one lane at a time.
    if (index < params.{{ group }}_size{{ rank - 1 }}) { return index * params.{{ stride }}{{ rank - 1 }}; }
    var rest = index;
    var offset = 0u;
    {% for d in range(rank - 1, 0, -1) %}
    offset += rest % params.{{ group }}_size{{ d }} * params.{{ stride }}{{ d }};
    rest /= params.{{ group }}_size{{ d }};
    {% endfor %}
    return offset + rest * params.{{ stride }}0;
}
{% endmacro %}
{% macro workgroup_memory(vec4s) %}
var<workgroup> shared_vec4s: array<vec4f, {{ vec4s }}>;
fn added_up(first: u32, stride: u32, count: u32) -> vec4f {
    var total = shared_vec4s[first];
    for (var i = 1u; i < count; i++) { total += shared_vec4s[first + i * stride]; }
    return total;
}
{% endmacro %}
{% block declarations %}
{% if normalizes %}
{% include "kernels/normalized_row.wgsl" %}
{% endif %}
{{ offset_function("a_batch", "batch", "a_batch_stride", batch_rank) }}
{{ offset_function("b_batch", "batch", "b_batch_stride", batch_rank) }}
{{ offset_function("a_row", "row", "a_row_stride", row_rank) }}
{{ offset_function("a_depth", "depth", "a_depth_stride", 3) }}
{% set panel_width = "%du" % panel_vec4s if panel_vec4s else "params.b_panel_vec4s" %}
fn b_column(column: u32) -> u32 {
    return column / {{ panel_width }} * params.b_panel_stride + column % {{ panel_width }};
}
fn add_products(sum: vec4f, a: vec4f, b0: vec4f, b1: vec4f, b2: vec4f, b3: vec4f) -> vec4f {
    {% if fuses %}
    return fma(a.wwww, b3, fma(a.zzzz, b2, fma(a.yyyy, b1, fma(a.xxxx, b0, sum))));
    {% else %}
    return sum + a.x * b0 + a.y * b1 + a.z * b2 + a.w * b3;
    {% endif %}
}
{% if decoding %}
fn first_block(b_start: u32, column: u32) -> u32 {
    return b_start / params.b_matrix_stride * params.table_matrix_stride
        {% if decoding.across %}
        + column / params.block_columns * params.table_column_stride;
        {% else %}
        + column / {{ panel_width }} * params.table_column_stride + column % {{ panel_width }};
        {% endif %}
}
{% endif %}
{% if decoding and decoding.bits == 16 %}
struct Block { unused: u32 }
fn block_at(i: u32) -> Block { return Block(); }
fn decode(words: vec4u, place: u32, block: Block) -> vec4f {
    return select(low_halves(words), high_halves(words), place == 1u);
}
{% elif decoding %}
// Levels are decoded as multiples of `unit`, the bits of a power of two. `scale` is what remains.
struct Block { zero: vec4u, scale: vec4f, offset: vec4f, unit: vec4u }
fn block_at(i: u32) -> Block {
    let scale = {{ {32: "b_scale(i)", 16: "low_halves(b_scale(i))", none: "vec4f(1.0)"}[decoding.scale_bits] }};
    let offset = {{ {32: "b_offsets(i)", 16: "low_halves(b_offsets(i))", none: "vec4f()"}[decoding.offset_bits] }};
    {% if scales_sums %}
    // With the scale's exponent in the levels, a sum overflows no sooner than its scaled terms would.
    let unit = clamp(bitcast<vec4u>(scale) & vec4u(0x7f800000u), vec4u(1u << 23u), vec4u(230u << 23u));
    return Block(b_zero(i), scale * bitcast<vec4f>(vec4u(254u << 23u) - unit), offset * bitcast<vec4f>(unit), unit);
    {% else %}
    return Block(b_zero(i), scale, offset, vec4u(127u << 23u));
    {% endif %}
}
// A level stays where it lies in its half of the word, and becomes the last whole digits of a
// float. The zero point is put in the same place, so their difference is exact.
fn unscaled(words: vec4u, place: u32, block: Block) -> vec4f {
    {% set own = "[place % 4u]" if decoding.across else "" %}
    let shift = place * {{ decoding.bits }}u % 16u;
    let exponent = block.unit + vec4u((23u - shift) << 23u);
    let halves = words >> vec4u(place * {{ decoding.bits }}u - shift);
    let levels = bitcast<vec4f>((halves & vec4u({{ 2 ** decoding.bits - 1 }}u << shift)) | exponent);
    let zeros = bitcast<vec4f>((block.zero << vec4u(shift)) | exponent);
    {% if decoding.offset_bits %}
    // Hidden, or the driver would take the offset off the large floats, and lose its fraction.
    let steps = bitcast<vec4u>(levels - zeros{{ own }}) + vec4u(hidden_zero);
    return bitcast<vec4f>(steps) - block.offset{{ own }};
    {% else %}
    return levels - zeros{{ own }};
    {% endif %}
}
fn decode(words: vec4u, place: u32, block: Block) -> vec4f {
    let weights = unscaled(words, place, block) * block.scale{{ own }};
    return {{ "round_to_halves(weights)" if decoding.rounds else "weights" }};
}
{% endif %}
{% block shared %}{% endblock %}
{% endblock %}
{% block guard %}
    if (group * {{ workgroup_size }}u >= params.threads) { return; }
{% endblock %}
{% block body %}
{% if grouping %}
    let tile = tiles(group % params.row_tiles);
{% endif %}
{% if grouping == "sorted" %}
    let first_row = tile.y;
    let end_row = tile.z;
    if (first_row >= end_row) { return; }
{% else %}
    let first_row = group % params.row_tiles * {{ tile_rows }}u;
    let end_row = params.rows;
{% endif %}
    let panel = group / params.row_tiles % params.panels;
    let matrix = group / params.row_tiles / params.panels;
    let batch = matrix % params.batches;
    let first_k = matrix / params.batches * params.split_depth;
    let end_k = min(first_k + params.split_depth, params.depth);
    let a_start = params.a_offset + a_batch(batch);
    let b_start = params.b_offset + b_batch({{ "tile.x" if grouping else "batch" }});
    let first_column = panel * {{ tile_vec4s }}u;
    let out_row = matrix * params.rows;
{% if normalizes %}
    measure_row(lane);
{% endif %}
{% block product %}{% endblock %}
{% endblock %}
