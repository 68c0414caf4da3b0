{# Finds, for each row of attention, the span of keys outside which every share is exactly 0.

   No product exceeds the longest query times the longest key, and a score is monotonic in its
   product. So the scores of that bound and of its negative enclose the real one, whatever the mask.
   A key is hidden if even its highest score lies far below the lowest score of another key. #}
{% extends "kernels/frame.wgsl" %}
{% block declarations %}
// Keeps the loops within Mesa 22's limit.
const MOST_HIDDEN_KEYS = 28000u;

// The lowest and the highest score that a key can have. If either is NaN, nothing is known.
fn score_bounds(row: vec4u, at: u32, reach: f32) -> vec2f {
    let a = score(row.x, row.y, row.z, row.w, at, -reach);
    let b = score(row.x, row.y, row.z, row.w, at, reach);
    return select(vec2f(-infinity(), infinity()), vec2f(min(a, b), max(a, b)), ordered(a, b));
}
{% endblock %}
{% block body %}
    let matrix = thread / params.length / params.group;
    let row = vec4u(matrix / params.heads, matrix % params.heads, thread / params.length % params.group, thread % params.length);
    let squares = vec3u(largest_square(0u), largest_square(1u), largest_square(2u));
    // Even a share of 0 passes on a NaN or an infinity, so then every key is read.
    if (any(squares >= vec3u(0x7f800000u))) {
        store(thread, vec2u(0u, params.keys));
        return;
    }
    // The margins cover rounding, and squares that underflowed.
    let lengths = sqrt(max(bitcast<vec2f>(squares.xy), vec2f(0x1p-100f)));
    let reach = opaque(1.01 * lengths.x * lengths.y);

    // Any keys give a bound on the row's peak. These include the first, and the row's own token.
    let stride = max(params.keys / 256u, 16u);
    var least_peak = empty_tally().peak;
    for (var at = (row.w + max(params.keys, params.length) - params.length) % stride; at < params.keys + stride; at += stride) {
        least_peak = max(least_peak, score_bounds(row, max(at, stride) - stride, reach).x);
    }

    var first = hidden_zero;
    while (first < min(params.keys - 1u, MOST_HIDDEN_KEYS)) {
        if (!has_no_share(score_bounds(row, first, reach).y, least_peak)) { break; }
        first++;
    }
    var end = params.keys + hidden_zero;
    while (end > first + 1u && params.keys - end < MOST_HIDDEN_KEYS) {
        if (!has_no_share(score_bounds(row, end - 1u, reach).y, least_peak)) { break; }
        end--;
    }
    store(thread, vec2u(first, end));
{% endblock %}
