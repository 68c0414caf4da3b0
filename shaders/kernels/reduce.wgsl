{# Reduces the middle axis of [outer, length, inner] into [outer, chunks, inner].
   `lanes` says which axis is read four elements at a time, and counted in fours.
   A last pass may `finish` each total with a function of it and some `arguments`.
   A chunk belongs to one thread or, with `is_shared`, to a workgroup. #}
{% extends "kernels/frame.wgsl" %}
{% block declarations %}
{% if is_shared %}
var<workgroup> by_thread: array<{{ partial.scalar }}, {{ workgroup_size }}>;

// Combines the totals of a workgroup's threads. The result is meant for its first thread.
fn across_workgroup(lane: u32, own: {{ partial.scalar }}) -> {{ partial.scalar }} {
    by_thread[lane] = own;
    workgroupBarrier();
    {% if by_subgroup %}
    // A subgroup combines all of them. Its threads count themselves, so any size and order will do.
    let size = subgroupAdd(1u);
    let rank = subgroupExclusiveAdd(1u);
    var total = by_thread[rank];
    for (var i = rank + size; i < {{ workgroup_size }}u; i += size) { total = {{ combine }}(total, by_thread[i]); }
    return subgroup_{{ combine }}(total);
    {% else %}
    var total = own;
    for (var half = {{ workgroup_size // 2 }}u; half > 0u; half >>= 1u) {
        if (lane < half) {
            total = {{ combine }}(total, by_thread[lane + half]);
            by_thread[lane] = total;
        }
        workgroupBarrier();
    }
    return total;
    {% endif %}
}
{% endif %}
{% endblock %}
{% block guard %}
    if ({{ "group * %du" % workgroup_size if is_shared else "thread" }} >= params.threads) { return; }
{% endblock %}
{% block body %}
    let place = {{ "group" if is_shared else "thread" }};
    let line = place / params.inner;
    let outer = line / params.chunks;
    let chunk = line - outer * params.chunks;
    let base = outer * params.length * params.inner + (place - line * params.inner);
    let first = chunk * params.chunk_stride{{ " + lane" if is_shared }};
    let end = min(chunk * params.chunk_stride + params.chunk_span, params.length);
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
{% if is_shared %}
    let shared_total = across_workgroup(lane, total0);
    if (lane != 0u) { return; }
{% endif %}
{% for name in arguments %}
    let {{ name }}_here = {{ name }}(place);
{% endfor %}
{% if lanes != "inner" %}
    store(place, {{ finish }}({{ "shared_total" if is_shared else "total0" }}{% for name in arguments %}, {{ name }}_here{% endfor %}));
{% elif result.bits == 64 %}
    store(place * 2u, vec4u(total0, total1));
    store(place * 2u + 1u, vec4u(total2, total3));
{% else %}
    store(place, {{ result.vec4 }}({% for k in range(4) %}{{ finish }}(total{{ k }}{% for name in arguments %}, {{ name }}_here[{{ k }}]{% endfor %}), {% endfor %}));
{% endif %}
{% endblock %}
