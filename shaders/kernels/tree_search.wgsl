{# Finds in a segment tree the value of the first leaf, from `low` on, that is at most the thread's number. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    var node = params.leaves + low(thread);
    while (node > 1u && tree(node) > thread) {
        node = select(node + 1u, (node + 1u) / 2u, node % 2u == 1u);
    }
    while (node < params.leaves) {
        node = 2u * node + u32(tree(2u * node) > thread);
    }
    store(thread, tree(node));
{% endblock %}
