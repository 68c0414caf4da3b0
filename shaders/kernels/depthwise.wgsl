{# Each thread computes a strip of neighbouring outputs for one quad of channels, from a padded
   [n, h, w, c] image. The strip's windows overlap, so most pixels are loaded only once. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let channel = thread % params.channels;
    let strip = thread / params.channels;
    let line = strip / params.strips;
    // The last strip overlaps its neighbour rather than pass the edge.
    let x = min(strip % params.strips * {{ length }}u, params.last_start);
    let corner = line / params.height * params.image_step + line % params.height * params.line_step
        + x * {{ stride }}u * params.channels + channel;
    {% for i in range(length) %}
    var sum{{ i }} = vec4f();
    {% endfor %}
    for (var row = 0u; row < params.window_height; row++) {
        let at = corner + row * params.row_step;
        {% for j in range(taps) %}
        let weight{{ j }} = weight((row * {{ taps }}u + {{ j }}u) * params.channels + channel);
        {% endfor %}
        {% for column in columns %}
        let pixel{{ column }} = pixel(at + {{ column }}u * params.channels);
        {% endfor %}
        {% for i in range(length) %}
        sum{{ i }} = sum{{ i }}{% for j in range(taps) %} + pixel{{ i * stride + j * dilation }} * weight{{ j }}{% endfor %};
        {% endfor %}
    }
    // In a line shorter than a strip, each sum past its end is overwritten by the one before.
    {% for i in range(length) | reverse %}
    store((line * params.width + min(x + {{ i }}u, params.width - 1u)) * params.channels + channel, sum{{ i }});
    {% endfor %}
{% endblock %}
