{# Reduces the middle axis of [outer, length, inner] into [outer, chunks, inner].
   `lanes` says which axis is read four elements at a time, and counted in fours.
   A last pass may `finish` each total with a function of it and some `arguments`. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let line = thread / params.inner;
    let outer = line / params.chunks;
    let chunk = line - outer * params.chunks;
    let base = outer * params.length * params.inner + (thread - line * params.inner);
    let first = chunk * params.chunk_stride;
    let end = min(first + params.chunk_span, params.length);
    let identity = {{ identity }};
{% block combine %}
{% if lanes is none %}
    var total0 = identity;
    for (var i = first; i < end; i += params.step) {
        total0 = {{ combine }}(total0, element(base + i * params.inner));
    }
{% else %}
    var totals = {{ format.vec4 }}(identity, identity, identity, identity);
    for (var i = first; i < end; i += params.step) {
        let v = element(base + i * params.inner);
        totals = {{ format.vec4 }}({% for k in range(4) %}{{ combine }}(totals[{{ k }}], v[{{ k }}]), {% endfor %});
    }
    {% if lanes == "inner" %}
    {% for k in range(4) %}
    let total{{ k }} = totals[{{ k }}];
    {% endfor %}
    {% else %}
    let total0 = {{ combine }}({{ combine }}(totals[0], totals[1]), {{ combine }}(totals[2], totals[3]));
    {% endif %}
{% endif %}
{% endblock %}
{% for name in arguments %}
    let {{ name }}_here = {{ name }}(thread);
{% endfor %}
{% if lanes != "inner" %}
    store(thread, {{ finish }}(total0{% for name in arguments %}, {{ name }}_here{% endfor %}));
{% elif result.bits == 64 %}
    store(thread * 2u, vec4u(total0, total1));
    store(thread * 2u + 1u, vec4u(total2, total3));
{% else %}
    store(thread, {{ result.vec4 }}({% for k in range(4) %}{{ finish }}(total{{ k }}{% for name in arguments %}, {{ name }}_here[{{ k }}]{% endfor %}), {% endfor %}));
{% endif %}
{% endblock %}
