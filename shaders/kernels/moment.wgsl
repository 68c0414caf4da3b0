{# The first pass of a sum of floats, or of their squares, as a scaled number: see maths/moment.wgsl.
   A plain sum has a shrunk twin. Squares would need two, so they are rather summed again. #}
{% extends "kernels/reduce.wgsl" %}
{% block combine %}
{% set floats, words = ("vec4f", "vec4u") if lanes else ("f32", "u32") %}
{% set elements = ["[0]", "[1]", "[2]", "[3]"] if lanes else [""] %}
{% set results = elements if lanes == "inner" else [""] %}
{% macro across(name, sign="+") -%}
{{ "(({0}[0] {1} {0}[1]) {1} ({0}[2] {1} {0}[3]))".format(name, sign) if lanes == "length" else name }}
{%- endmacro %}
    var sums = {{ floats }}(identity);
{% if not squares %}
    var shrunk_sums = sums;
    for (var i = first; i < end; i += params.step) {
        let v = element(base + i * params.inner);
        sums += v;
        shrunk_sums += {{ floats }}({% for k in elements %}shrunk(v{{ k }}), {% endfor %});
    }
    {% for k in results %}
    let total{{ loop.index0 }} = plain_or_shrunk({{ across("sums") }}{{ k }}, {{ across("shrunk_sums") }}{{ k }}, 0);
    {% endfor %}
{% else %}
    var seen = {{ words }}();
    for (var i = first; i < end; i += params.step) {
        let v = element(base + i * params.inner);
        sums += v * v;
        seen |= bitcast<{{ words }}>(v);
    }
    var is_out_of_range = false;
    {% for k in results %}
    let power{{ loop.index0 }} = excess_power({{ across("sums") }}{{ k }});
    is_out_of_range |= (power{{ loop.index0 }} != 0) & (({{ across("seen", "|") }}{{ k }} << 1u) != 0u);
    {% endfor %}
    if (is_out_of_range) {
        sums = {{ floats }}();
        for (var i = first; i < end; i += params.step) {
            let given = element(base + i * params.inner);
            let v = {{ floats }}({% for k in elements %}without_power(given{{ k }}, power{{ loop.index0 % results | length }}), {% endfor %});
            sums += v * v;
        }
    }
    {% for k in results %}
    let total{{ loop.index0 }} = scaled({{ across("sums") }}{{ k }}, 2 * power{{ loop.index0 }});
    {% endfor %}
{% endif %}
{% endblock %}
