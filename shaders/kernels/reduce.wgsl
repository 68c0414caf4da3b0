{# Reduces the middle axis of [outer, length, inner] into [outer, chunks, inner].
   `lanes` says which axis is read four elements at a time, and counted in fours. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let line = thread / params.inner;
    let outer = line / params.chunks;
    let chunk = line - outer * params.chunks;
    let base = outer * params.length * params.inner + (thread - line * params.inner);
    let first = chunk * params.chunk_stride;
    let end = min(first + params.chunk_span, params.length);
    let identity = {{ identity }};
{% if lanes is none %}
    var total = identity;
    for (var i = first; i < end; i += params.step) {
        total = {{ combine }}(total, element(base + i * params.inner));
    }
    store(thread, total);
{% else %}
    var totals = {{ format.quad }}(identity, identity, identity, identity);
    for (var i = first; i < end; i += params.step) {
        let v = element(base + i * params.inner);
        totals = {{ format.quad }}({% for k in range(4) %}{{ combine }}(totals[{{ k }}], v[{{ k }}]), {% endfor %});
    }
    {% if lanes == "inner" %}
    store(thread, totals);
    {% else %}
    store(thread, {{ combine }}({{ combine }}(totals[0], totals[1]), {{ combine }}(totals[2], totals[3])));
    {% endif %}
{% endif %}
{% endblock %}
