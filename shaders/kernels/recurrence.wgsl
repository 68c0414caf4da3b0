{# A stretch of the steps of an lstm or a gru. A workgroup takes one sequence and a thread one unit,
   so the threads share the hidden state, and a barrier separates the steps instead of a dispatch.
   A vec4 of `weights` has one input's weights for the gates of one unit.
   The output is the last hidden state, the last cell state and, if `is_recorded`, every hidden state.
   A stretch that is not the first goes on from the states there. #}
{% extends "kernels/frame.wgsl" %}
{% macro gate(letter) %}share(at + {{ layout.index(letter) }}u * params.units) + sums[{{ layout.index(letter) }}]{% endmacro %}
{% macro peek(place) %}{% if has_peepholes %} + cell * peephole({{ place }}u * params.units + unit){% endif %}{% endmacro %}
{% set f, g, h = activations[0] ~ "_f32", activations[1] ~ "_f32", activations[-1] ~ "_f32" %}
{% block declarations %}
// Even steps read the first half and write the second, and odd steps the reverse.
var<workgroup> hiddens: array<f32, {{ 2 * workgroup_size }}>;
var<workgroup> shared_first: u32;
{% endblock %}
{% block guard %}
    if (group * {{ workgroup_size }}u >= params.threads) { return; }
{% endblock %}
{% block body %}
    if (lane == 0u) { shared_first = first_step(0u); }
    let first = workgroupUniformLoad(&shared_first);
    let count = min(params.steps - first, params.stretch);
    let is_own = lane < params.units;  // surplus threads repeat the last unit, and store nothing
    let unit = min(lane, params.units - 1u);
    let place = group * params.units + unit;
    var hidden = initial_hidden(place);
    var cell = {{ "initial_cell(place)" if is_lstm else "0.0" }};
    if (is_own & (first > 0u)) {
        hidden = load_output(place);
        cell = load_output(params.state_size + place);
    }
    let biases = {{ "vec4f()" if is_lstm else "bias(unit)" }};
    for (var step = 0u; step < count; step++) {
        let half = (step & 1u) * {{ workgroup_size }}u;
        hiddens[half + lane] = hidden;
        workgroupBarrier();
        var sums = biases;
        for (var k = hidden_zero; k < params.units; k += {{ at_once }}u) {
            sums += {% for j in range(at_once) %}{{ " + " if j }}hiddens[half + k + {{ j }}u] * weights((k + {{ j }}u) * params.units + unit){% endfor %};
        }
        let at = (step * params.state_size + group * params.units) * {{ layout | length }}u + unit;
{% if is_lstm %}
        let kept = {{ f }}({{ gate("f") }}{{ peek(2) }}) * cell;
        let added = {{ f }}({{ gate("i") }}{{ peek(0) }}) * {{ g }}({{ gate("g") }});
        let shown = {{ f }}({{ gate("o") }}{{ peek(1) }});
        cell = kept + added;
        hidden = shown * {{ h }}(cell);
{% else %}
        let update = {{ f }}({{ gate("z") }});
        let reset = {{ f }}({{ gate("r") }});
        let candidate = {{ g }}(share(at + 2u * params.units) + reset * sums[2]);
        hidden = update * hidden + candidate * plain_sub_f32(1.0, update);
{% endif %}
{% if is_recorded %}
        if (is_own) { store((2u + first + step) * params.state_size + place, hidden); }
{% endif %}
    }
    if (is_own) {
        store(place, hidden);
        store(params.state_size + place, cell);
    }
{% endblock %}
