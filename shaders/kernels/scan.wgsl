{# Running totals along the middle axis of [outer, length, inner]. Each thread takes one chunk,
   starting from `carry`, the total of the chunks before it. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let line = thread / params.inner;
    let outer = line / params.chunks;
    let base = outer * params.length * params.inner + (thread - line * params.inner);
    let first = (line - outer * params.chunks) * params.chunk_span;
    let end = min(first + params.chunk_span, params.length);
    var total = carry(thread);
    for (var i = first; i < end; i++) {
        let at = base + i * params.inner;
        let next = {{ combine }}(total, element(at));
        store(at, {{ "total" if exclusive else "next" }});
        total = next;
    }
{% endblock %}
