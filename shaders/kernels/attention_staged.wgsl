{# Computes softmax(query · key) · value for a prompt on a GPU, in one pass over the keys.

   A workgroup takes a tile's queries through its keys, a block at a time. All threads copy the
   block's keys, and then its values, into workgroup memory, `staged_vec4s` of the head at a time.
   A team of threads shares a few rows. For the scores, each member takes some keys of the block and
   gives them a softmax of their own. For the values, each takes a slice of the head, and merges
   those small softmaxes into the row's. Threads meet only at barriers, so subgroups do not matter. #}
{% extends "kernels/attention_tile.wgsl" %}
{% set teams = workgroup_size // team %}
{% set own_rows = range(tile_rows // teams) %}
{% set own_keys = range(block_keys // team) %}
{% set depth_piece = [depth_vec4s, staged_vec4s] | min %}
{% set width_piece = [width_vec4s, staged_vec4s] | min %}
{% set width_starts = range(0, width_vec4s, width_piece) %}
{% set slices = range((width_piece + team - 1) // team) %}
{# An odd pitch puts the same vec4 of neighbouring rows in different banks. #}
{% set pitch = [depth_piece, width_piece] | max // 2 * 2 + 1 %}
{# Copies `count` vectors, from vec4 `start` on. What lies past the head or the `limit` is 0. #}
{% macro stage(array, count, first, limit, start, piece, vec4s, load) %}
for (var i = lane; i < {{ count * piece }}u; i += {{ workgroup_size }}u) {
    let index = {{ first }} + i / {{ piece }}u;
    let column = {{ start }} + i % {{ piece }}u;
    var copied = vec4f();
    if (index < {{ limit }} && column < {{ vec4s }}u) { copied = {{ load }}; }
    {{ array }}[i / {{ piece }}u * {{ pitch }}u + i % {{ piece }}u] = copied;
}
{%- endmacro %}
{% block declarations %}
{{ super() }}
var<workgroup> queries: array<vec4f, {{ tile_rows * pitch }}>;
var<workgroup> block: array<vec4f, {{ block_keys * pitch }}>;
// For each row and member: its keys' shares among themselves, and what they weigh together.
var<workgroup> member_shares: array<vec4f, {{ tile_rows * team }}>;
var<workgroup> member_weights: array<vec2f, {{ tile_rows * team }}>;
{% endblock %}
{% block body %}
    let member = lane % {{ team }}u;
    {% for r in own_rows %}
    let slot{{ r }} = lane / {{ team }}u + {{ r * teams }}u;
    let row{{ r }} = min(first_row + slot{{ r }}, params.rows - 1u);
    var tally{{ r }} = empty_tally();
    {% for start in width_starts %}
    {% for j in slices %}
    var mean{{ r }}_{{ start }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}
    {% endfor %}

    let first_key = at;
    loop {
        {% for r in own_rows %}
        var dots{{ r }} = vec4f();
        {% endfor %}
        for (var start = 0u; start < {{ depth_vec4s }}u; start += {{ depth_piece }}u) {
            workgroupBarrier();
            if ({{ "at == first_key" if depth_piece == depth_vec4s else "true" }}) {
                {{ stage("queries", tile_rows, "first_row", "params.rows", "start", depth_piece, depth_vec4s, "query(outer, head, index / params.length, index % params.length, column)") | indent(16) }}
            }
            {{ stage("block", block_keys, "at", "end", "start", depth_piece, depth_vec4s, "key(outer, head, 0u, index, column)") | indent(12) }}
            workgroupBarrier();
            for (var i = hidden_zero; i < {{ depth_piece }}u; i++) {
                {% for u in own_keys %}
                let k{{ u }} = block[(member + {{ u * team }}u) * {{ pitch }}u + i];
                {% endfor %}
                {% for r in own_rows %}
                let q{{ r }} = queries[slot{{ r }} * {{ pitch }}u + i];
                {% for u in own_keys %}
                dots{{ r }}[{{ u }}] = add_dot(dots{{ r }}[{{ u }}], q{{ r }}, k{{ u }});
                {% endfor %}
                {% endfor %}
            }
        }
        {% for r in own_rows %}
        {
            var scores = vec4f(-infinity());
            {% for u in own_keys %}
            let at{{ u }} = at + member + {{ u * team }}u;
            let score{{ u }} = score(outer, head, row{{ r }} / params.length, row{{ r }} % params.length, min(at{{ u }}, end - 1u), dots{{ r }}[{{ u }}]);
            scores[{{ u }}] = select(scores[{{ u }}], score{{ u }}, at{{ u }} < end);
            {% endfor %}
            let own = admit(empty_tally(), scores, vec4f(1.0));
            member_shares[slot{{ r }} * {{ team }}u + member] = own.shares;
            member_weights[slot{{ r }} * {{ team }}u + member] = weight_of(own.tally);
        }
        let earlier{{ r }} = tally{{ r }};
        {% endfor %}

        {% for start in width_starts %}
        workgroupBarrier();
        {{ stage("block", block_keys, "at", "end", "%du" % start, width_piece, width_vec4s, "value(outer, head, 0u, index, column)") | indent(8) }}
        workgroupBarrier();
        {% for r in own_rows %}
        tally{{ r }} = earlier{{ r }};
        {% endfor %}
        for (var four = hidden_zero; four < {{ team }}u; four += 4u) {
            {% for r in own_rows %}
            let blend{{ r }} = admit_weights(tally{{ r }}, {% for m in range(4) %}member_weights[slot{{ r }} * {{ team }}u + four + {{ m }}u], {% endfor %});
            tally{{ r }} = blend{{ r }}.tally;
            var factors{{ r }} = blend{{ r }}.shares;
            {% for j in slices %}
            mean{{ r }}_{{ start }}_{{ j }} *= blend{{ r }}.kept;
            {% endfor %}
            {% endfor %}
            for (var other = four; other < four + 4u; other++) {
                {% for r in own_rows %}
                let shares{{ r }} = member_shares[slot{{ r }} * {{ team }}u + other] * factors{{ r }}.x;
                factors{{ r }} = factors{{ r }}.yzwx;
                {% endfor %}
                {% for u in own_keys %}
                {% for j in slices %}
                let v{{ u }}_{{ j }} = block[(other + {{ u * team }}u) * {{ pitch }}u + min(member + {{ j * team }}u, {{ width_piece - 1 }}u)];
                {% for r in own_rows %}
                mean{{ r }}_{{ start }}_{{ j }} = fma(v{{ u }}_{{ j }}, vec4f(shares{{ r }}[{{ u }}]), mean{{ r }}_{{ start }}_{{ j }});
                {% endfor %}
                {% endfor %}
                {% endfor %}
            }
        }
        {% endfor %}
        at += {{ block_keys }}u;
        continuing { break if at >= end; }
    }

    {% for r in own_rows %}
    if (first_row + slot{{ r }} < params.rows) {
        let result_row = part * params.rows + row{{ r }};
        let row_scale = finish_row(result_row, tally{{ r }});
        {% for start in width_starts %}
        {% for j in slices %}
        if (member + {{ j * team }}u < {{ [width_piece, width_vec4s - start] | min }}u) {
            store(result_row * {{ width_vec4s }}u + {{ start + j * team }}u + member, mean{{ r }}_{{ start }}_{{ j }} * row_scale);
        }
        {% endfor %}
        {% endfor %}
    }
    {% endfor %}
{% endblock %}
