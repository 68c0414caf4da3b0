{# One pass of reducing the runs of equal keys in [length, inner]. A row that starts a run, or a
   chunk, takes in the rows at later multiples of `step` within both. Other rows are left unset.
   With `quad`, `inner` is counted in fours. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let row = thread / params.inner;
    let own = key(row);
    let turn = row / params.step % {{ span }}u;
    let starts_chunk = (turn | (row % params.step)) == 0u;
    if (!starts_chunk && key(row - 1u) == own) { return; }
    let first = row - row % params.step + params.step;
    let end = min(first + ({{ span - 1 }}u - turn) * params.step, params.length);
    var total = element(thread);
    for (var other = first; other < end; other += params.step) {
        if (key(other) != own) { break; }
        let next = element(thread + (other - row) * params.inner);
{% if quad %}
        total = {{ quad }}({% for k in range(4) %}{{ combine }}(total[{{ k }}], next[{{ k }}]), {% endfor %});
{% else %}
        total = {{ combine }}(total, next);
{% endif %}
    }
    store(thread, total);
{% endblock %}
