{# Segment trees here have their root at 1 and leaf i at `params.leaves + i`.
   Lowers a leaf and its ancestors to `element`, so that each node holds its leaves' minimum. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let value = element(thread);
    for (var node = params.leaves + low(thread); node > 0u; node /= 2u) {
        // Whoever wrote a smaller value carries it upwards.
        if (update(node, value) <= value) { break; }
    }
{% endblock %}
