{# The first pass of a search for the greatest key. A total is a key with its place: see maths/reduction.wgsl. #}
{% extends "kernels/reduce.wgsl" %}
{% block combine %}
{% set words = "vec4u" if lanes else "u32" %}
    var greatest = {{ words }}(identity);
    var places = {{ words }}(first);
    for (var i = first; i < end; i += params.step) {
        let keys = element(base + i * params.inner);
        places = select(places, {{ words }}(i), keys > greatest);
        greatest = max(greatest, keys);
    }
{% if lanes is none %}
    let total0 = placed_key(greatest, places);
{% elif lanes == "inner" %}
    {% for k in range(4) %}
    let total{{ k }} = placed_key(greatest[{{ k }}], places[{{ k }}]);
    {% endfor %}
{% else %}
    {% for k in range(4) %}
    let found{{ k }} = placed_key(greatest[{{ k }}], places[{{ k }}] * 4u + {{ k }}u);
    {% endfor %}
    let total0 = {{ combine }}({{ combine }}(found0, found1), {{ combine }}(found2, found3));
{% endif %}
{% endblock %}
