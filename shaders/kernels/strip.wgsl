{# What the strip kernels share. Threads count [image, band of rows, strip of columns, vec4 of
   channels]. A band or a strip takes every `step`th output, so that even dilated windows overlap.
   Without `swizzles` there are no weights, and the sums are maxima of ordinals. #}
{% extends "kernels/frame.wgsl" %}
{# The pixels under the strip's windows, in one row. Each output has `fresh` more than the last. #}
{% macro load_row(name, row, left, start) %}
        {% for c in range(columns) %}
        let {{ name }}{{ c }} = padded({{ start }}, {{ row }}, {{ left }} + {{ c // fresh }}u * pitch + {{ c % fresh }}u * params.x_dilation);
        {% endfor %}
{%- endmacro %}
{% macro products(pixel, weight) -%}
{% for swizzle in swizzles %} + {{ pixel }}.{{ swizzle }} * {{ weight }}_{{ loop.index0 }}{% endfor %}
{%- endmacro %}
{% macro store_row(name, row) %}
        {% for i in range(length) %}
        if ({{ i }}u < strip_length) {
            let at = (image * params.y_outputs + {{ row }}) * params.x_outputs + x + {{ i }}u * params.x_step;
            store_in_column(at, channel, {{ name ~ i if swizzles else "bitcast<vec4f>(signed_order(%s%d))" % (name, i) }}, terms);
        }
        {% endfor %}
{%- endmacro %}
{% block declarations %}
fn signed_order(bits: vec4i) -> vec4i { return bits ^ ((bits >> vec4u(31u)) & vec4i(0x7fffffff)); }
fn are_nan(bits: vec4i) -> vec4<bool> { return (bits & vec4i(0x7fffffff)) > vec4i(0x7f800000); }
{% set sum_type = "vec4f" if swizzles else "vec4i" %}
// A place before the image has wrapped to one past it.
fn padded(start: u32, row: u32, column: u32) -> {{ sum_type }} {
    let is_inside = (row < params.y_size) & (column < params.x_size);
    let value = pixel(start + select(0u, row * params.x_size + column, is_inside) * params.pixel_vec4s);
    {% if swizzles %}
    return select(vec4f(), value, is_inside);
    {% else %}
    let bits = bitcast<vec4i>(value);
    return select(signed_order(vec4i(-0x800000)), select(signed_order(bits), vec4i(0x7fc00000), are_nan(bits)), is_inside);
    {% endif %}
}
{% endblock %}
{% block body %}
    let channel = thread % params.vec4s;
    let strip = thread / params.vec4s % params.x_pieces;
    let band = thread / params.vec4s / params.x_pieces % params.y_pieces;
    let image = thread / params.vec4s / params.x_pieces / params.y_pieces;
    let x = strip % params.x_phases + strip / params.x_phases * {{ length }}u * params.x_step;
    let y = band % params.y_phases + band / params.y_phases * params.y_length * params.y_step;
    if (x >= params.x_outputs || y >= params.y_outputs) { return; }
    let strip_length = (params.x_outputs - 1u - x) / params.x_step + 1u;
    let left = x * params.x_stride - params.x_before;
    let top = y * params.y_stride - params.y_before;
    let pitch = params.x_step * params.x_stride;
    let first_vec4 = channel / params.group_outputs * params.group_inputs;
    let start = image * params.y_size * params.x_size * params.pixel_vec4s + first_vec4;
    let terms = column_terms(channel);
{% block windows %}{% endblock %}
{% endblock %}
