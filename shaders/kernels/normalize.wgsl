{# A layer norm or, unless `is_centered`, a root-mean-square norm. One pass gives the statistics of
   most rows. It is repeated at another scale if the squares leave float32's range, and about the
   mean if that is large enough to cancel the variance's digits.
   With `keeps_input`, a copy of the input follows the results. #}
{% extends "kernels/rows.wgsl" %}
{% block body %}
    let length = f32(i32(count * {{ elements | length }}u));
    var power = 0;
    var center = 0.0;
    var squares = 0.0;
    for (var iteration = 0u; iteration < 4u; iteration++) {
        let factor = power_of_two(-power);
        var sums = {{ floats }}();
        var sums_of_squares = {{ floats }}();
        for ({{ along_row }}) {
            let gap = element(start + i) * factor - center;
            sums += gap;
            sums_of_squares += gap * gap;
        }
        let totals = sum_across(lane, vec2f(sum_within(sums), sum_within(sums_of_squares)));
        if (iteration == 0u && excess_power(totals.y) != 0) {
            power = excess_power(totals.y);
            continue;
        }
{% if is_centered %}
        let shift = divide(totals.x, length);
        center += shift;
        squares = totals.y - totals.x * shift;
        {# `divide` reads `hidden_zero`, so it may not decide whether a barrier is reached. #}
        if (!(0.5 * totals.y < totals.x * rough_divide(totals.x, length))) { break; }
{% else %}
        squares = totals.y;
        break;
{% endif %}
    }
    let mean = opaque(center * power_of_two(power));
    let deviation = deviation_of_scaled(as_half_gaps(squares, power), length, epsilon(0u));
    for ({{ along_row }}) {
        let v = element(start + i);
        let halves = {{ floats }}({% for k in elements %}divide(half_gap_f32(v{{ k }}, mean), deviation), {% endfor %}) * gain(i);
        let addend = bias(i);
        store(start + i, {{ floats }}({% for k in elements %}twice_plus_f32(halves{{ k }}, addend{{ k }}), {% endfor %}));
{% if keeps_input %}
        store(params.size + start + i, v);
{% endif %}
    }
{% endblock %}
