{# What the kernels share that take a row through its statistics to its result. A row belongs to
   one thread or, with `is_shared`, to a workgroup. With `as_vec4`, its length is counted in fours. #}
{% extends "kernels/frame.wgsl" %}
{% set floats = "vec4f" if as_vec4 else "f32" %}
{% set elements = [".x", ".y", ".z", ".w"] if as_vec4 else [""] %}
{% set along_row = "var i = lane; i < params.length; i += %du" % workgroup_size if is_shared else "var i = 0u; i < params.length; i++" %}
{% block declarations %}
{% if is_shared %}
var<workgroup> by_thread: array<vec2f, {{ workgroup_size }}>;
var<workgroup> by_eight: array<vec2f, 8>;
{% endif %}
{% for name, pair in [("sum", "%s + %s"), ("max", "max(%s, %s)")] %}
fn {{ name }}_within(v: {{ floats }}) -> f32 {
    return {{ pair % ("(%s)" % (pair % ("v.x", "v.y")), "(%s)" % (pair % ("v.z", "v.w"))) if as_vec4 else "v" }};
}
fn {{ name }}_across(lane: u32, own: vec2f) -> vec2f {
    var total = own;
{% if is_shared %}
    by_thread[lane] = own;
    workgroupBarrier();
    if (lane < 8u) {
        for (var i = lane + 8u; i < {{ workgroup_size }}u; i += 8u) { total = {{ pair % ("total", "by_thread[i]") }}; }
        by_eight[lane] = total;
    }
    let eight = workgroupUniformLoad(&by_eight);
    {% for i in range(8) %}
    let first{{ i + 1 }} = {{ pair % ("first%d" % i, "eight[%d]" % i) if i else "eight[0]" }};
    {% endfor %}
    return first8;
{% else %}
    return total;
{% endif %}
}
{% endfor %}
{% endblock %}
{% block guard %}
    if ({{ "group * %du" % workgroup_size if is_shared else "thread" }} >= params.threads) { return; }
    let start = {{ "group" if is_shared else "thread" }} * params.length;
{% endblock %}
