{# One pass of reducing the runs of equal keys in [length, inner]. A row that starts a run, or a
   chunk, takes in the rows at later multiples of `step` within both. Other rows are left unset.
   With `vec4`, `inner` is counted in fours. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let row = thread / params.inner;
    let own = key(row);
    let place_in_chunk = row / params.step % {{ span }}u;
    let starts_chunk = (place_in_chunk | (row % params.step)) == 0u;
    if (!starts_chunk && key(row - 1u) == own) { return; }
    let first = row - row % params.step + params.step;
    let end = min(first + ({{ span - 1 }}u - place_in_chunk) * params.step, params.length);
    var total = element(thread);
    for (var other = first; other < end; other += params.step) {
        if (key(other) != own) { break; }
        let next = element(thread + (other - row) * params.inner);
{% if vec4 %}
        total = {{ vec4 }}({% for k in range(4) %}{{ combine }}(total[{{ k }}], next[{{ k }}]), {% endfor %});
{% else %}
        total = {{ combine }}(total, next);
{% endif %}
    }
    store(thread, total);
{% endblock %}
