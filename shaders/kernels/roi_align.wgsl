{# Computes roiAlign, with a thread for four channels of one bin of a box.
   A pass takes `span` of the bin's samples after those `done`. #}
{% extends "kernels/frame.wgsl" %}
{% block declarations %}
// Of a bin's `count` samples along an axis, all but `near` from `first` on are outside the image.
struct Samples { edge: f32, span: f32, count: f32, first: f32, near: u32, size: u32 }
struct Tap { low: u32, high: u32, weights: vec2f }

fn samples_of(start: f32, end: f32, bin: u32, bins: f32, size: u32) -> Samples {
{% if at_least_a_pixel %}
    let span = div_f32(max(end - start, 1.0), bins);
{% else %}
    let span = div_f32(end - start, bins);
{% endif %}
    let edge = start + opaque(f32(bin) * span);
{% if sampling_ratio %}
    return Samples(edge, span, {{ sampling_ratio }}.0, 0.0, {{ sampling_ratio }}u, size);
{% else %}
    let count = select(1.0, ceil(span), span > 0.0 && magnitude(span) < 0x7f800000u);
    let near = select(0.0, min(count, f32(size + {{ spare }}u)), count == ceil(span) && !is_nan(span));
    let first = clamp(floor((-2.0 - edge) * opaque(divide(count, span))), 0.0, count - near);
    return Samples(edge, span, count, first, u32(near), size);
{% endif %}
}

fn tap_of(samples: Samples, at: u32) -> Tap {
    let offset = divide(opaque(opaque(samples.first + f32(at) + 0.5) * samples.span), opaque(samples.count));
    let place = samples.edge + opaque(offset);
    let is_inside = !is_nan(place) & (place >= -1.0) & (place <= f32(samples.size));
    let inside = clamp(select(0.0, place, is_inside), 0.0, f32(samples.size - 1u));
    let low = min(u32(i32(inside)), samples.size - 1u);
    let share = inside - floor(inside);
    return Tap(low, min(low + 1u, samples.size - 1u), select(vec2f(), vec2f(1.0 - share, share), is_inside));
}
{% endblock %}
{% block body %}
    let bin = thread / params.vec4s;
    let number = bin / {{ output_height * output_width }}u;
    let corners = box(number);
    let rows = samples_of(corners.y, corners.w, bin / {{ output_width }}u % {{ output_height }}u, {{ output_height }}.0, params.height);
    let columns = samples_of(corners.x, corners.z, bin % {{ output_width }}u, {{ output_width }}.0, params.width);
    let line = params.width * params.vec4s;
    let base = image(number) * params.height * line + (thread - bin * params.vec4s);
    let all_near = rows.near * columns.near;
{% if mode == "max" %}
    var total = {{ "earlier(thread)" if continues else "vec4f(select(0.0, -0x1.fffffep127f, all_near > 0u))" }};
{% else %}
    var total = vec4f();
{% endif %}
    var row = params.done / max(columns.near, 1u);
    var column = params.done - row * columns.near;
    for (var at = params.done; at < min(params.done + {{ span }}u, all_near); at++) {
        let y = tap_of(rows, row);
        let x = tap_of(columns, column);
{% for y in ("low", "high") %}{% set down = loop.index0 %}
    {% for x in ("low", "high") %}
        let {{ y }}_{{ x }} = y.weights[{{ down }}] * x.weights[{{ loop.index0 }}] * pixel(base + y.{{ y }} * line + x.{{ x }} * params.vec4s);
    {% endfor %}
{% endfor %}
{% if mode == "max" %}
        total = max(total, max(max(low_low, low_high), max(high_low, high_high)));
{% else %}
        total += (low_low + low_high) + (high_low + high_high);
{% endif %}
        column++;
        row += u32(column == columns.near);
        column = select(column, 0u, column == columns.near);
    }
{% if mode == "max" %}
    store(thread, total);
{% else %}
    let count = rows.count * columns.count;
    store(thread, vec4f({% for k in range(4) %}divide(total[{{ k }}], count), {% endfor %}){{ " + earlier(thread)" if continues }});
{% endif %}
{% endblock %}
