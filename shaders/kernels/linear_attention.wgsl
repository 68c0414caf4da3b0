{# A stretch of the tokens of linearAttention. The columns of a head's state do not affect each
   other, so a thread keeps one in its registers, four rows to a vec4, and no token needs a barrier.
   All threads of a workgroup read the same keys and queries. With `shares` they are one subgroup,
   of which each lane loads a part for all.
   The output is the tokens' results, the last state and, if `is_recorded`, every state.
   With `reads_output`, a stretch that is not the first goes on from the state there. #}
{% extends "kernels/frame.wgsl" %}
{% set vec4s = range((depth + 3) // 4) %}
{% macro load_state(source, start) %}
    {% for i in range(depth) %}
    state{{ i // 4 }}[{{ i % 4 }}] = {{ source }}({{ start }} + {{ i }}u * params.width);
    {% endfor %}
{% endmacro %}
{% macro store_state(start) %}
    if (is_own) {
        {% for i in range(depth) %}
        store({{ start }} + {{ i }}u * params.width, state{{ i // 4 }}[{{ i % 4 }}]);
        {% endfor %}
    }
{% endmacro %}
{% macro load_vector(name) %}
    {% for j in vec4s %}
    {% if not shares %}
    let {{ name }}{{ j }} = {{ name }}(at + {{ j }}u);
    {% else %}
    {% set turn, holder = j // workgroup_size, j % workgroup_size %}
    {% if holder == 0 %}
    let own_{{ name }}{{ turn }} = {{ name }}(at + min({{ j }}u + lane, {{ vec4s | last }}u));
    {% endif %}
    let {{ name }}{{ j }} = subgroupBroadcast(own_{{ name }}{{ turn }}, {{ holder }}u);
    {% endif %}
    {% endfor %}
{% endmacro %}
{% block declarations %}
var<workgroup> shared_first: u32;
{% endblock %}
{% block guard %}
    if (group * {{ workgroup_size }}u >= params.threads) { return; }
{% endblock %}
{% block body %}
    let matrix = group / params.panels;
    let wanted = group % params.panels * {{ workgroup_size }}u + lane;
    let is_own = wanted < params.width;  // surplus threads repeat the last column, and store nothing
    let column = min(wanted, params.width - 1u);
    if (lane == 0u) { shared_first = first_token(0u); }
    let first = workgroupUniformLoad(&shared_first);
    let count = min(params.tokens - first, params.stretch);
    let own = matrix * {{ depth }}u * params.width + column;
    {% for j in vec4s %}
    var state{{ j }} = vec4f();
    {% endfor %}
{{ load_state("initial", "own") }}
    {% if reads_output is defined %}
    if (first > 0u) {
{{ load_state("load_output", "params.state_start + own") }}
    }
    {% endif %}
    let first_row = (matrix / params.heads * params.tokens + first) * params.heads + matrix % params.heads;
    for (var token = 0u; token < count; token++) {
        let row = first_row + token * params.heads;
        let at = row * {{ vec4s | length }}u;
        var added = value(row * params.width + column);
        {% if decays == "head" %}
        let factor = decay(row);
        {% endif %}
{{ load_vector("key") }}
{{ load_vector("decay") if decays == "rows" }}
        {% for j in vec4s %}
        let kept{{ j }} = state{{ j }}{{ {"head": " * factor", "rows": " * decay%d" % j, none: ""}[decays] }};
        {% endfor %}
        {% if corrects %}
        var recalled = vec4f();
        {% for j in vec4s %}
        recalled = fma(key{{ j }}, kept{{ j }}, recalled);
        {% endfor %}
        added = beta(row) * (added - dot(recalled, vec4f(1.0)));
        {% endif %}
{{ load_vector("query") }}
        var result = vec4f();
        {% for j in vec4s %}
        state{{ j }} = fma(key{{ j }}, vec4f(added), kept{{ j }});
        {% for padding in range(depth - 4 * j, 4) %}
        state{{ j }}[{{ padding }}] = 0.0;  // even if the value is infinite
        {% endfor %}
        result = fma(query{{ j }}, state{{ j }}, result);
        {% endfor %}
        if (is_own) { store(row * params.width + column, dot(result, vec4f(1.0))); }
        {% if is_recorded %}
{{ store_state("params.record_start + row * %du * params.width + column" % depth) }}
        {% endif %}
    }
{{ store_state("params.state_start + own") }}
{% endblock %}
