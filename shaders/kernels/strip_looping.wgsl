{# A sliding window whose filter is too large for registers.
   It takes one strip a thread, looping over the window's rows, over runs
   of `taps` in each row, and over the vec4s of the group's input channels. #}
{% extends "kernels/strip.wgsl" %}
{% block windows %}
    {% for i in range(length) %}
    var sum{{ i }} = vec4f();
    {% endfor %}
    let inputs = params.group_inputs * {{ swizzles | length }}u;
    let runs = (params.x_window + {{ taps - 1 }}u) / {{ taps }}u;
    for (var iteration = 0u; iteration < params.y_window * runs; iteration++) {
        let row = top + iteration / runs * params.y_dilation;
        let tap = iteration % runs * {{ taps }}u;
        let column = left + tap * params.x_dilation;
        for (var input = 0u; input < params.group_inputs; input++) {
{{ load_row("pixel", "row", "column", "start + input") | indent(4, first=true) }}
            {% for j in range(taps) %}
            let first{{ j }} = (iteration / runs * params.x_window + min(tap + {{ j }}u, params.x_window - 1u)) * inputs + input * 4u;
            {% for _ in swizzles %}
            let weight{{ j }}_{{ loop.index0 }} = weight((first{{ j }} + {{ loop.index0 }}u) * params.vec4s + channel);
            {% endfor %}
            {% for i in range(length) %}
            {% set added = "sum%d" % i ~ products("pixel%d" % (i * fresh + j), "weight%d" % j) %}
            sum{{ i }} = {{ added if j < sure_taps else "select(sum%d, %s, tap + %du < params.x_window)" % (i, added, j) }};
            {% endfor %}
            {% endfor %}
        }
    }
{{ store_row("sum", "y") }}
{% endblock %}
