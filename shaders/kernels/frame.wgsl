{# What every kernel shares: its parameters, its buffers and the dispatch's grid.
   A buffer larger than one binding is bound as segments, and each access picks its segment. #}
{% macro in_segment(access, before, after) %}
    {% for segment in access.segments[1:] | reverse %}
    if (i >= {{ loop.revindex * access.segment_elements }}u) {
        {{ before }}{{ access.name }}_{{ loop.revindex }}[i - {{ loop.revindex * access.segment_elements }}u]{{ after }};
        {{ "" if before.startswith("return") else "return;" }}
    }
    {% endfor %}
    {{ before }}{{ access.name }}_0[i]{{ after }};
{%- endmacro %}
{# Stores the four elements `v`, of 8 bits or more, as vec4 number `at`. #}
{% macro store_four(format, store="store") %}
    {% if format.bits == 64 %}
    {{ store }}(at * 2u, vec4u(v[0], v[1]));
    {{ store }}(at * 2u + 1u, vec4u(v[2], v[3]));
    {% elif format.bits == 32 %}
    {{ store }}(at, v);
    {% elif format.bits == 16 %}
    {{ store }}(at, vec2u({{ format.pack(["v[0]", "v[1]"]) }}, {{ format.pack(["v[2]", "v[3]"]) }}));
    {% else %}
    {{ store }}(at, {{ format.pack(["v[0]", "v[1]", "v[2]", "v[3]"]) }});
    {% endif %}
{%- endmacro %}
struct Params { {% for name in parameters %}{{ name }}: u32, {% endfor %}}
@group(0) @binding(0) var<uniform> params: Params;
{# Not a parameter: Mesa compiles in the value of a uniform that alone decides a branch. #}
var<private> hidden_zero: u32;
{% set slot = namespace(next=1) %}
{% for access in outputs + inputs | list %}
{% for segment in access.segments %}
@group(0) @binding({{ slot.next }}) var<storage, {{ "read_write" if access in outputs else "read" }}> {{ access.name }}_{{ loop.index0 }}: array<{{ ("u64" if access.element == "vec2u" else "vec2<u64>") if access.is_paired else access.element }}>;
{% set slot.next = slot.next + 1 %}
{% endfor %}
{% endfor %}

{% for output in outputs %}
{% if output.element == "atomic<u32>" %}
fn update(i: u32, value: u32) -> u32 {
{{ in_segment(output, "return " ~ atomic ~ "(&", ", value)") }}
}
{% else %}
fn {{ "store" if loop.first else "store_second" }}(i: u32, value: {{ output.element }}) {
{% if output.is_paired and output.element == "vec2u" %}
{{ in_segment(output, "", " = u64(value.x) | (u64(value.y) << 32u)") }}
{% elif output.is_paired %}
    let words = vec4<u64>(bitcast<vec4u>(value));
{{ in_segment(output, "", " = words.xz | (words.yw << vec2u(32u))") }}
{% else %}
{{ in_segment(output, "", " = value") }}
{% endif %}
}
{% endif %}
{% endfor %}
{% set loaded = inputs | list + (outputs if reads_output is defined else []) %}
{% if loaded | selectattr("is_paired") | list %}
fn unpair(pairs: vec2<u64>) -> vec4u { return vec4u(vec2u(pairs), vec2u(pairs >> vec2u(32u))).xzyw; }
fn split_word(word: u64) -> vec2u { return vec2u(u32(word), u32(word >> 32u)); }
{% endif %}
{% for access in loaded %}
fn load_{{ access.name }}(i: u32) -> {{ access.element }} {
{% if access.is_paired and access.element == "vec2u" %}
{{ in_segment(access, "return split_word(", ")") }}
{% elif access.is_paired %}
{{ in_segment(access, "return bitcast<" ~ access.element ~ ">(unpair(", "))") }}
{% else %}
{{ in_segment(access, "return ", "") }}
{% endif %}
}
{% endfor %}
{% for function in functions %}
{{ function }}
{% endfor %}
{% if "result_vec4s" in parameters %}
{% if epilogue_format is not defined %}
struct ColumnTerms { unused: u32 }
fn column_terms(column: u32) -> ColumnTerms { return ColumnTerms(); }
{% endif %}
{# The driver inlines the epilogue at every call of these functions, so a template has few of them.
   A thread that stores many rows of a column gets its `column_terms` once. #}
fn store_result(row: u32, column: u32, sum: vec4f) { store_in_column(row, column, sum, column_terms(column)); }
fn store_in_column(row: u32, column: u32, sum: vec4f, terms: ColumnTerms) {
    let at = row * params.result_vec4s + column;
    {% if epilogue_format is not defined %}
    store(at, sum);
    {% else %}
    // Hidden, so that the driver cannot merge the epilogue's arithmetic with the sum's.
    let v = epilogue(row, column, bitcast<vec4f>(bitcast<vec4u>(sum) + vec4u(hidden_zero)), terms);
    {% if epilogue_joins_pairs %}
    store(at, {{ "v" if epilogue_format.bits == 32 else epilogue_format.pack(["v[0]", "v[1]"]) }});
    {% else %}
{{ store_four(epilogue_format) }}
    {% endif %}
    {% endif %}
}
{% endif %}
{% block declarations %}{% endblock %}

@compute @workgroup_size({{ workgroup_size }})
fn main(
    @builtin(workgroup_id) group_id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    hidden_zero = group_id.z;
    let group = params.first_group + group_id.y * grid.x + group_id.x;
{% if "threads_each" in parameters %}
    // Starting an invocation is costly on a software driver, so each does the work of several threads.
    let first = group * params.threads_each * {{ workgroup_size }}u + lane / 8u * params.threads_each * 8u + lane % 8u;
    let last = min(first + params.threads_each * 8u, params.threads);
    for (var thread = first; thread < last; thread += 8u) {
{{ self.body() }}
    }
{% else %}
    let thread = group * {{ workgroup_size }}u + lane;
{% block guard %}
    if (thread >= params.threads) { return; }
{% endblock %}
{% block body %}{% endblock %}
{% endif %}
}
