{# A sliding window whose filter fits in registers.
   A thread keeps the filter and goes down a band of rows. It loads each row of pixels once, and
   adds it to all the rows of outputs that are open. Each iteration opens one and closes one. #}
{% extends "kernels/strip.wgsl" %}
{% block windows %}
    {% set open = (rows + fresh_rows - 1) // fresh_rows %}
    {% for tap in range(rows * taps) %}
    {% for _ in swizzles or () %}
    let weight{{ tap }}_{{ loop.index0 }} = weight({{ tap * loop.length + loop.index0 }}u * params.vec4s + channel);
    {% endfor %}
    {% endfor %}
    {% for age in range(1, open) %}
    {% for i in range(length) %}
    var held{{ age }}_{{ i }} = {{ "vec4f" if swizzles else "vec4i" }}();
    {% endfor %}
    {% endfor %}
    let band_length = min(params.y_length, (params.y_outputs - 1u - y) / params.y_step + 1u);
    for (var iteration = 0u; iteration < band_length + {{ open - 1 }}u; iteration++) {
        {% for p in range(fresh_rows) %}
        let row{{ p }} = top + iteration * params.y_step * params.y_stride + {{ p }}u * params.y_dilation;
{{ load_row("pixel%d_" % p, "row%d" % p, "left", "start") }}
        {% endfor %}
        {% for age in range(open) %}
        {% for i in range(length) %}
        var sum{{ age }}_{{ i }} = {{ "held%d_%d" % (age, i) if age else "vec4f()" if swizzles else "pixel0_%d" % (i * fresh) }};
        {% for p in range(fresh_rows) if age * fresh_rows + p < rows %}
        {% for j in range(taps) %}
        {% set sum, pixel = "sum%d_%d" % (age, i), "pixel%d_%d" % (p, i * fresh + j) %}
        {% if swizzles %}
        {{ sum }} = {{ sum }}{{ products(pixel, "weight%d" % ((age * fresh_rows + p) * taps + j)) }};
        {% else %}
        {{ sum }} = max({{ sum }}, {{ pixel }});
        {% endif %}
        {% endfor %}
        {% endfor %}
        {% endfor %}
        {% endfor %}
        {% for age in range(1, open) %}
        {% for i in range(length) %}
        held{{ age }}_{{ i }} = sum{{ age - 1 }}_{{ i }};
        {% endfor %}
        {% endfor %}
        if (iteration + 1u < {{ open }}u) { continue; }
{{ store_row("sum%d_" % (open - 1), "y + (iteration - %du) * params.y_step" % (open - 1)) }}
    }
{% endblock %}
