{# Finds, for each row of attention, the span of keys outside which every share is exactly 0.

   No product exceeds the longest query times the longest key, and a score is monotonic in its
   product. So the scores of that bound and of its negative enclose the real one, whatever the mask.
   A key is hidden if even its highest score lies far below the lowest score of another key. #}
{% extends "kernels/frame.wgsl" %}
{% block declarations %}
// Keeps the loops within Mesa 22's limit.
const MOST_HIDDEN_FOURS = 28000u;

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

    // Count the hidden keys from the start and then from the end, four at a time.
    let fours = (params.keys + 3u) / 4u;
    var hidden = vec2u();
    for (var side = hidden_zero; side < 2u; side++) {
        let most = min(fours - 1u - hidden.x, MOST_HIDDEN_FOURS);
        var count = 0u;
        for (; count < most; count++) {
            let at = 4u * select(count, fours - 1u - count, side == 1u);
            var highest = -infinity();
            {% for u in range(4) %}
            highest = max(highest, score_bounds(row, min(at + {{ u }}u, params.keys - 1u), reach).y);
            {% endfor %}
            if (!has_no_share(highest, least_peak)) { break; }
        }
        hidden = select(vec2u(count, 0u), vec2u(hidden.x, count), side == 1u);
    }
    store(thread, 4u * vec2u(hidden.x, fours - hidden.y));
{% endblock %}
