{# Computes the softmax of each row.
   One pass finds the peak and the total together: the total shrinks whenever the peak rises. #}
{% extends "kernels/rows.wgsl" %}
{% block body %}
    var highest = from_bits(0xff7fffffu);
    var totals = {{ floats }}();
    for ({{ along_row }}) {
        let v = element(start + i);
        let risen = opaque(max(highest, max_within(v)));
        totals = totals * plain_exp_f32(highest - risen)
            + {{ floats }}({% for k in elements %}plain_exp_f32(v{{ k }} - risen), {% endfor %});
        highest = risen;
    }
    let peak = opaque(max_across(lane, vec2f(highest)).x);
    let sum = sum_across(lane, vec2f(sum_within(totals) * plain_exp_f32(highest - peak))).x;
    let total = select(sum, not_a_number(), magnitude(sum) == 0u);
    for ({{ along_row }}) {
        let v = element(start + i);
        store(start + i, {{ floats }}({% for k in elements %}exp_share_f32(opaque(v{{ k }} - peak), total), {% endfor %}));
    }
{% endblock %}
