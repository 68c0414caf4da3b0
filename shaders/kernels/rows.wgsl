{# What the kernels share that take a row through its statistics to its result. A row belongs to
   one thread or, with `is_shared`, to a workgroup. With `as_vec4`, its length is counted in fours.
   With `is_chunked`, a long row is cut into chunks, each of which is taken like a row. #}
{% extends "kernels/frame.wgsl" %}
{% set floats = "vec4f" if as_vec4 else "f32" %}
{% set elements = [".x", ".y", ".z", ".w"] if as_vec4 else [""] %}
{# From a plain 0, Mesa 22 would compile the shader again at every dispatch, to unroll a short loop. #}
{% macro along(count, at_once=1) -%}
var i = {{ "lane" if is_shared else "hidden_zero" }}; i < {{ count }}; i += {{ at_once * (workgroup_size if is_shared else 1) }}u
{%- endmacro %}
{% set along_row = along("count") %}
{% block declarations %}
{% if is_shared %}
var<workgroup> by_thread: array<vec2f, {{ workgroup_size }}>;
var<workgroup> gathered: {{ "vec2f" if by_subgroup else "array<vec2f, 8>" }};
{% endif %}
{% for name, pair, in_subgroup in [("sum", "%s + %s", "subgroupAdd"), ("max", "max(%s, %s)", "subgroupMax")] %}
fn {{ name }}_within(v: {{ floats }}) -> f32 {
    return {{ pair % ("(%s)" % (pair % ("v.x", "v.y")), "(%s)" % (pair % ("v.z", "v.w"))) if as_vec4 else "v" }};
}
fn {{ name }}_across(lane: u32, own: vec2f) -> vec2f {
    var total = own;
{% if is_shared %}
    by_thread[lane] = own;
    workgroupBarrier();
    {% if by_subgroup %}
    // Each subgroup combines all of them. Its threads count themselves, so any size and order will do.
    let size = subgroupAdd(1u);
    let rank = subgroupExclusiveAdd(1u);
    total = by_thread[rank];
    for (var i = rank + size; i < {{ workgroup_size }}u; i += size) { total = {{ pair % ("total", "by_thread[i]") }}; }
    total = {{ in_subgroup }}(total);
    if (lane == 0u) { gathered = total; }
    return workgroupUniformLoad(&gathered);
    {% else %}
    if (lane < 8u) {
        for (var i = lane + 8u; i < {{ workgroup_size }}u; i += 8u) { total = {{ pair % ("total", "by_thread[i]") }}; }
        gathered[lane] = total;
    }
    let eight = workgroupUniformLoad(&gathered);
    {% for i in range(8) %}
    let first{{ i + 1 }} = {{ pair % ("first%d" % i, "eight[%d]" % i) if i else "eight[0]" }};
    {% endfor %}
    return first8;
    {% endif %}
{% else %}
    return total;
{% endif %}
}
{% endfor %}
{% endblock %}
{% block guard %}
    if ({{ "group * %du" % workgroup_size if is_shared else "thread" }} >= params.threads) { return; }
    let piece = {{ "group" if is_shared else "thread" }};
{% if is_chunked %}
    let row = piece / params.chunks;
    let skipped = piece % params.chunks * params.chunk_length;
    let start = row * params.length + skipped;
    let count = min(params.chunk_length, params.length - skipped);
{% else %}
    let start = piece * params.length;
    let count = params.length;
{% endif %}
{% endblock %}
