{# Finds the largest squared length among attention's queries, among its keys and among its values.
   They are compared as bits, so NaN and infinity win. A thread takes one vector of each kind. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let outer = thread / params.count / params.heads;
    let head = thread / params.count % params.heads;
    let row = min(thread % params.count, params.group * params.length - 1u);
    let at = min(thread % params.count, params.keys - 1u);
    var squares = vec3f();
    for (var i = hidden_zero; i < {{ depth_vec4s }}u; i++) {
        let q = query(outer, head, row / params.length, row % params.length, i);
        let k = key(outer, head, 0u, at, i);
        squares += vec3f(dot(q, q), dot(k, k), 0.0);
    }
    for (var i = hidden_zero; i < {{ width_vec4s }}u; i++) {
        let v = value(outer, head, 0u, at, i);
        squares.z += dot(v, v);
    }
    {% for kind in range(3) %}
    _ = update({{ kind }}u, magnitude(squares[{{ kind }}]));
    {% endfor %}
{% endblock %}
