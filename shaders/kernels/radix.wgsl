{# One pass of a stable radix sort of (key, index) pairs, in rows of `length`. Each thread walks
   one chunk: first to count its digits into [row, digit, chunk], and then, given that table's
   running sums, to place them. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let row = thread / params.chunks;
    let chunk = thread - row * params.chunks;
    let column = row * {{ digits }}u * params.chunks + chunk;
    var next: array<u32, {{ digits }}>;
{% if placing %}
    for (var digit = hidden_zero; digit < {{ digits }}u; digit++) {
        next[digit] = start(column + digit * params.chunks);
    }
{% endif %}
    let first = row * params.length + chunk * params.chunk_span;
    for (var i = first; i < min(first + params.chunk_span, (row + 1u) * params.length); i++) {
        let item = pair(i);
        let digit = (item.x >> params.shift) % {{ digits }}u;
        let at = next[digit];
        next[digit] = at + 1u;
{% if placing %}
        store(at, item);
{% endif %}
    }
{% if not placing %}
    for (var digit = hidden_zero; digit < {{ digits }}u; digit++) {
        store(column + digit * params.chunks, next[digit]);
    }
{% endif %}
{% endblock %}
