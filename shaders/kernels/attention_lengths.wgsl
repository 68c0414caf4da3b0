{# Finds the largest squared length among attention's queries, among its keys and among its values.
   They are compared as bits, so NaN and infinity win. A thread takes one vector of each kind. #}
{% extends "kernels/frame.wgsl" %}
{% macro measure(slot, count, vec4s, load) %}
    if (at < {{ count }}) {
        var squares = vec4f();
        for (var i = hidden_zero; i < {{ vec4s }}u; i++) {
            let v = {{ load }};
            squares += v * v;
        }
        _ = update({{ slot }}u, magnitude((squares.x + squares.y) + (squares.z + squares.w)));
    }
{% endmacro %}
{% block body %}
    let outer = thread / params.count / params.heads;
    let head = thread / params.count % params.heads;
    let at = thread % params.count;
{{ measure(0, "params.group * params.length", depth_vec4s, "query(outer, head, at / params.length, at % params.length, i)") }}
{{ measure(1, "params.keys", depth_vec4s, "key(outer, head, 0u, at, i)") }}
{{ measure(2, "params.keys", width_vec4s, "value(outer, head, 0u, at, i)") }}
{% endblock %}
