{# Computes softmax(query · key) · value for one query, as in a decoder's step on a GPU.

   A workgroup is several teams, which take the keys in turn. A team's members share the
   head, so neighbouring threads read neighbouring memory. No key is used twice, so none is staged.
   At the end, the first team merges them all. Threads meet only at barriers. #}
{% extends "kernels/attention_tile.wgsl" %}
{% set teams = workgroup_size // team %}
{% set depths = range(0, depth_vec4s, team) %}
{% set widths = range(0, width_vec4s, team) %}
{% block declarations %}
{{ super() }}
var<workgroup> exchange: array<vec4f, {{ workgroup_size }}>;
var<workgroup> team_weights: array<vec2f, {{ teams }}>;
{% endblock %}
{% block body %}
    let member = lane % {{ team }}u;
    let own_team = lane / {{ team }}u;
    let in_group = first_row / params.length;
    let token = first_row % params.length;
    {% for j in depths %}
    let q{{ j }} = query(outer, head, in_group, token, min(member + {{ j }}u, {{ depth_vec4s - 1 }}u));
    {% endfor %}
    var tally = empty_tally();
    {% for j in widths %}
    var mean{{ j }} = vec4f();
    {% endfor %}

    loop {
        // Past the end, a team reads the last key again, and gives it no share.
        let places = at + own_team + {{ teams }}u * vec4u(0u, 1u, 2u, 3u);
        let keys = min(places, vec4u(end - 1u));
        var own_dots = vec4f();
        {% for j in depths %}
        if (member + {{ j }}u < {{ depth_vec4s }}u) {
            {% for u in range(4) %}
            own_dots[{{ u }}] = add_dot(own_dots[{{ u }}], q{{ j }}, key(outer, head, 0u, keys[{{ u }}], member + {{ j }}u));
            {% endfor %}
        }
        {% endfor %}
        exchange[lane] = own_dots;
        workgroupBarrier();
        var dots = vec4f();
        for (var other = 0u; other < {{ [team, depth_vec4s] | min }}u; other++) { dots += exchange[lane - member + other]; }
        workgroupBarrier();

        let scores = vec4f({% for u in range(4) %}score(outer, head, in_group, token, keys[{{ u }}], dots[{{ u }}]), {% endfor %});
        let blend = admit(tally, select(vec4f(-infinity()), scores, places == keys), vec4f(1.0));
        tally = blend.tally;
        {% for j in widths %}
        mean{{ j }} *= blend.kept;
        {% for u in range(4) %}
        let v{{ u }}_{{ j }} = value(outer, head, 0u, keys[{{ u }}], min(member + {{ j }}u, {{ width_vec4s - 1 }}u));
        mean{{ j }} = fma(select(vec4f(), v{{ u }}_{{ j }}, places[{{ u }}] < end), vec4f(blend.shares[{{ u }}]), mean{{ j }});
        {% endfor %}
        {% endfor %}
        at += {{ block_keys }}u;
        continuing { break if at >= end; }
    }

    if (member == 0u) { team_weights[own_team] = weight_of(tally); }
    let result_row = part * params.rows + first_row;
    {% for j in widths %}
    {% if not loop.first %}
    workgroupBarrier();
    {% endif %}
    exchange[lane] = mean{{ j }};
    workgroupBarrier();
    if (lane < {{ [team, width_vec4s - j] | min }}u) {
        var whole = empty_tally();
        var mean = vec4f();
        for (var four = hidden_zero; four < {{ teams }}u; four += 4u) {
            let blend = admit_weights(whole, {% for m in range(4) %}team_weights[four + {{ m }}u], {% endfor %});
            whole = blend.tally;
            mean = mean * blend.kept{% for m in range(4) %} + exchange[(four + {{ m }}u) * {{ team }}u + lane] * blend.shares[{{ m }}]{% endfor %};
        }
        store(result_row * {{ width_vec4s }}u + {{ j }}u + lane, mean * finish_row(result_row, whole));
    }
    {% endfor %}
{% endblock %}
