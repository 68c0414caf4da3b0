{# What the contraction kernels share: out[split, batch, row, column] = sum of a * b over the
   split's share of the depth. Both operands are read in place through strides, which makes a
   convolution a matrix product whose rows and depth have several dimensions. All addresses
   count quads, and all sizes are parameters, so like layers share one shader. #}
{% extends "kernels/frame.wgsl" %}
{% macro offset_function(name, group, stride, rank) %}
fn {{ name }}(index: u32) -> u32 {
    var rest = index;
    var offset = 0u;
    {% for d in range(rank - 1, 0, -1) %}
    offset += rest % params.{{ group }}_size{{ d }} * params.{{ stride }}{{ d }};
    rest /= params.{{ group }}_size{{ d }};
    {% endfor %}
    return offset + rest * params.{{ stride }}0;
}
{% endmacro %}
{% block declarations %}
{{ offset_function("a_batch", "batch", "a_batch_stride", batch_rank) }}
{{ offset_function("b_batch", "batch", "b_batch_stride", batch_rank) }}
{{ offset_function("a_row", "row", "a_row_stride", row_rank) }}
{{ offset_function("a_depth", "depth", "a_depth_stride", 3) }}
{% block shared %}{% endblock %}
{% endblock %}
{% block guard %}
    if (group * {{ workgroup_size }}u >= params.threads) { return; }
{% endblock %}
{% block body %}
    let first_row = group % params.row_tiles * {{ tile_rows }}u;
    let panel = group / params.row_tiles % params.panels;
    let matrix = group / params.row_tiles / params.panels;
    let batch = matrix % params.batches;
    let first_k = matrix / params.batches * params.split_depth;
    let end_k = min(first_k + params.split_depth, params.depth);
    let a_start = params.a_offset + a_batch(batch);
    let b_start = params.b_offset + b_batch(batch) + panel * params.b_panel_stride;
    let first_column = panel * {{ tile_quads }}u;
    let out_start = matrix * params.rows * params.columns;
{% block product %}{% endblock %}
{% endblock %}
