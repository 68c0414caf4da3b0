{# Finds the least value in a segment tree on the way from a leaf to the root. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    var least = 0xffffffffu;
    for (var node = params.leaves + low(thread); node > 0u; node /= 2u) {
        least = min(least, tree(node));
    }
    store(thread, least);
{% endblock %}
