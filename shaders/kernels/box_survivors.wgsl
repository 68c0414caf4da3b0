{# For each row, the bits of a block's boxes that have no surviving rival, and then the room left. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    let first = start(0u);
    let boxes = min(max(end(thread), first) - first, params.width);
    var left = room(thread);
    var kept = vec4u();
    for (var at = 0u; at < boxes && left > 0u; at++) {
        var against = vec4u();
        for (var chunk = 0u; chunk < params.chunks; chunk++) {
            against |= rivals((thread * params.width + at) * params.chunks + chunk);
        }
        let survives = u32(against.w != 0xffffffffu && all((against & kept) == vec4u()));
        kept |= vec4u(vec4u(0u, 1u, 2u, 3u) == vec4u(at / 32u)) * (survives << (at % 32u));
        left -= survives;
    }
    store(thread * 2u, kept);
    store(thread * 2u + 1u, vec4u(left));
{% endblock %}
