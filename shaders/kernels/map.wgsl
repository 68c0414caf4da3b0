{# A fused element-wise expression. Each thread writes whole words: four elements, or eight of 4 bits. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
{% if format.bits == 4 %}
    let v = element(thread * 2u);
    let w = element(thread * 2u + 1u);
    let word = {{ format.pack(["v[0]", "v[1]", "v[2]", "v[3]", "w[0]", "w[1]", "w[2]", "w[3]"]) }};
    // An odd count leaves half a byte that clients see.
    store(thread, word & (0xffffffffu >> (32u - 4u * min(params.count - thread * 8u, 8u))));
{% else %}
    let v = element(thread);
    let at = {{ "destination(thread * 4u) / 4u" if placed else "thread" }};
{{ store_four(format) }}
    {% if outputs | length > 1 %}
    {
        let v = second_element(thread);
{{ store_four(format, "store_second") }}
    }
    {% endif %}
{% endif %}
{% endblock %}
