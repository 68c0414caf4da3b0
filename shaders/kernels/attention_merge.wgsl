{# Blends what each split of the keys gave, into the place of the first split.
   `attention_tile.wgsl` describes the buffer. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let weights = params.splits * params.threads + thread / params.width;
    var tally = empty_tally();
    var mean = vec4f();
    // From a plain 0, Mesa 22 would compile the shader again at every dispatch, to unroll the loop.
    for (var split = hidden_zero; split < params.splits; split++) {
        let weight = load_output(weights + split * params.rows);
        let blend = admit(tally, vec4f(weight.x), vec4f(weight.y, 0.0, 0.0, 0.0));
        tally = blend.tally;
        mean = mean * blend.kept + load_output(split * params.threads + thread) * blend.shares.x;
    }
    store(thread, mean * final_row_scale(tally, {{ zeroes_nan | lower }}));
{% endblock %}
