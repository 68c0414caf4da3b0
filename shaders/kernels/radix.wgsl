{# One pass of a stable radix sort of (key, index) pairs. Each thread walks one chunk: first to
   count its digits into [digit, chunk], and then, given that table's running sums, to place them. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    var next: array<u32, {{ digits }}>;
{% if placing %}
    for (var digit = hidden_zero; digit < {{ digits }}u; digit++) {
        next[digit] = start(digit * params.threads + thread);
    }
{% endif %}
    let first = thread * params.chunk_span;
    for (var i = first; i < min(first + params.chunk_span, params.count); i++) {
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
        store(digit * params.threads + thread, next[digit]);
    }
{% endif %}
{% endblock %}
