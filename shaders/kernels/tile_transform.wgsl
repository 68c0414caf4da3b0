{# matrix * tile * transpose(matrix), for one quad of channels of one square tile a thread.
   Threads count [image, tile row, tile column, quad]; both sides are addressed by strides. #}
{% extends "kernels/frame.wgsl" %}
{% macro combine(row, name) -%}
{% set plus = joiner(" + ") %}
{% for factor in row %}{% if factor %}{{ plus() }}{{ name % loop.index0 }} * {{ factor | float }}{% endif %}{% endfor %}
{%- endmacro %}
{% block body %}
    let tile = thread / params.quads;
    let line = tile / params.across;
    let place = vec4u(line / params.down, line % params.down, tile % params.across, thread % params.quads);
    let source = dot(place, vec4u(params.from_image, params.from_down, params.from_across, 1u));
    let destination = dot(place, vec4u(params.to_image, params.to_down, params.to_across, 1u));
    {% for y in range(matrix[0] | length) %}
    {% for x in range(matrix[0] | length) %}
    let given{{ y }}_{{ x }} = element(source + {{ y }}u * params.from_row + {{ x }}u * params.from_column);
    {% endfor %}
    {% for row in matrix %}
    let half{{ y }}_{{ loop.index0 }} = {{ combine(row, "given" ~ y ~ "_%d") }};
    {% endfor %}
    {% endfor %}
    {% for row in matrix %}
    {% set y = loop.index0 %}
    {% for x in range(matrix | length) %}
    store(destination + {{ y }}u * params.to_row + {{ x }}u * params.to_column, {{ combine(row, "half%d_" ~ x) }});
    {% endfor %}
    {% endfor %}
{% endblock %}
