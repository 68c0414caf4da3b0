{# A thread whose number is the minimum of `tree` over [low, high) writes it on the nodes that
   cover that range. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let ends = params.leaves + vec2u(low(thread), high(thread));
    var least = 0xffffffffu;
    for (var at = ends; at.x < at.y; at = (at + vec2u(1u, 0u)) / 2u) {
        if (at.x % 2u == 1u) { least = min(least, tree(at.x)); }
        if (at.y % 2u == 1u) { least = min(least, tree(at.y - 1u)); }
    }
    if (least != thread) { return; }
    for (var at = ends; at.x < at.y; at = (at + vec2u(1u, 0u)) / 2u) {
        if (at.x % 2u == 1u) { _ = update(at.x, thread); }
        if (at.y % 2u == 1u) { _ = update(at.y - 1u, thread); }
    }
{% endblock %}
