{# Computes the softmax of each row.
   One pass finds the peak and the total together: the total shrinks whenever the peak rises.
   For a row in chunks, a first kernel stores those of each chunk, and a second merges them. #}
{% extends "kernels/rows.wgsl" %}
{# Several loads an iteration share one shrinking of the total, and shorten its chain of sums. #}
{% set loads = range((4 if as_vec4 else 8) if is_chunked else 1) | list %}
{% block body %}
    var highest = from_bits(0xff7fffffu);
    var totals = {{ floats }}();
{% if is_chunked and not is_first_pass %}
    for ({{ along("params.chunks") }}) {
        let chunk = bitcast<vec2f>(chunk_statistics(row * params.chunks + i));
        let risen = opaque(max(highest, chunk.x));
        totals = totals * plain_exp_f32(highest - risen) + chunk.y * plain_exp_f32(chunk.x - risen);
        highest = risen;
    }
    let own_total = totals{{ elements[0] }};
{% else %}
    for ({{ along("count", loads | length) }}) {
        let v0 = element(start + i);
        {% for n in loads[1:] %}
        let at{{ n }} = i + {{ n * (workgroup_size if is_shared else 1) }}u;
        let v{{ n }} = select({{ floats }}(-infinity()), element(start + min(at{{ n }}, count - 1u)), at{{ n }} < count);
        {% endfor %}
        let risen = opaque(max(highest, max_within({% for n in loads[1:] %}max(v{{ n }}, {% endfor %}v0{{ ")" * (loads | length - 1) }})));
        {% for n in loads %}
        let powers{{ n }} = {{ floats }}({% for k in elements %}plain_exp_f32(v{{ n }}{{ k }} - risen), {% endfor %});
        {% endfor %}
        totals = totals * plain_exp_f32(highest - risen) + (powers{{ loads | join(" + powers") }});
        highest = risen;
    }
    let own_total = sum_within(totals);
{% endif %}
    let peak = opaque(max_across(lane, vec2f(highest)).x);
    let sum = sum_across(lane, vec2f(own_total * plain_exp_f32(highest - peak))).x;
{% if is_first_pass %}
    if ({{ "lane == 0u" if is_shared else "true" }}) { store(piece, bitcast<vec2u>(vec2f(peak, sum))); }
{% else %}
    let total = select(sum, not_a_number(), magnitude(sum) == 0u);
    for ({{ along("count", loads | length) }}) {
        {% for n in loads %}
        let at{{ n }} = start + min(i + {{ n * (workgroup_size if is_shared else 1) }}u, count - 1u);
        let v{{ n }} = element(at{{ n }});
        {% endfor %}
        {% for n in loads %}
        store(at{{ n }}, {{ floats }}({% for k in elements %}exp_share_f32(opaque(v{{ n }}{{ k }} - peak), total), {% endfor %}));
        {% endfor %}
    }
{% endif %}
{% endblock %}
