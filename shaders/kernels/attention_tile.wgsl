{# What the attention kernels share: which rows and keys a tile has, and where its results go.

   A tile is `tile_rows` queries and one split of the keys. Rows count on through a group of heads
   that share their keys, so a decoder's step reads its cache once.
   The output is [split, matrix, row, vec4]. With `is_split`, one more vec4 for each row of each
   split follows, which says how much it weighs. #}
{% extends "kernels/frame.wgsl" %}
{% block guard %}
    if ({{ "group * %du" % workgroup_size if team > 1 else "thread" }} >= params.threads) { return; }
    let tile = {{ "group" if team > 1 else "thread" }};
    let part = tile / params.row_tiles;
    let outer = part % params.matrices / params.heads;
    let head = part % params.heads;
    var at = part / params.matrices * params.split_keys;
    var end = min(at + params.split_keys, params.keys);
    let place = tile % params.row_tiles;
{% if skips %}
    // Under a causal mask later rows take longer, so early and late ones alternate.
    let first_row = select(params.row_tiles - 1u - place / 2u, place / 2u, place % 2u == 1u) * {{ tile_rows }}u;
    var seen = vec2u(params.keys, 0u);
    for (var row = first_row; row < min(first_row + {{ tile_rows }}u, params.rows); row++) {
        seen.x = min(seen.x, span(outer, head, row / params.length, row % params.length, 0u));
        seen.y = max(seen.y, span(outer, head, row / params.length, row % params.length, 1u));
    }
    // At least one key remains. Keys keep their places in a block, so sums round as they would have.
    at = clamp(seen.x, at, end - 1u) / {{ block_keys }}u * {{ block_keys }}u;
    end = clamp((seen.y + {{ block_keys - 1 }}u) / {{ block_keys }}u * {{ block_keys }}u, at + 1u, end);
{% else %}
    let first_row = place * {{ tile_rows }}u;
{% endif %}
{% endblock %}
{% block declarations %}
// Ends a row's softmax over this split, and returns the factor for its mean of the values.
fn finish_row(result_row: u32, tally: Tally) -> f32 {
{% if is_split %}
    // On parameters alone, Mesa 22 would compile the shader again for every number of keys.
    if (params.split_keys + hidden_zero < params.keys) {
        store(params.weights_start + result_row, weight_of(tally).xyxy);
        return 1.0;
    }
{% endif %}
    return final_row_scale(tally, {{ zeroes_nan | lower }});
}
{% endblock %}
