{# Blends what each split of the keys gave. A row's last vec4 has that split's peak and total. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let row = thread / params.width;
    var tally = empty_tally();
    var mean = vec4f();
    // From a plain 0, Mesa 22 would compile the shader again at every dispatch, to unroll the loop.
    for (var split = hidden_zero; split < params.splits; split++) {
        let start = (split * params.rows + row) * (params.width + 1u);
        let weight = partial(start + params.width);
        let blend = admit(tally, vec4f(weight.x), vec4f(weight.y, 0.0, 0.0, 0.0));
        tally = blend.tally;
        mean = mean * blend.kept + partial(start + thread % params.width) * blend.shares.x;
    }
    store(thread, mean * final_row_scale(tally, {{ zeroes_nan | lower }}));
{% endblock %}
