{# Computes softmax(query · key) · value in one pass over the keys, with no barrier.
   A team, which is one thread or one subgroup, takes a tile's queries through its keys, and keeps
   each one's weighted mean of the values in registers.

   For the products, a thread has a slice of the head. For the softmax it has one row in each
   `band`, so that each score is masked and exponentiated once. Its register i stands for row
   i ^ lane, which makes both the sum over the team and the way back plain swaps.

   Every load or store in the source costs a software driver much compile time. So the rows come
   in and go out through loops that shift the registers. #}
{% extends "kernels/attention_tile.wgsl" %}
{% set depths = range((depth_vec4s + team - 1) // team) %}
{% set widths = range((width_vec4s + team - 1) // team) %}
{% set bands = range(tile_rows // band) %}
{% set iteration = range(block_keys) %}
{% set member = "lane" if team > 1 else "0u" %}
{% macro vec4_of(j, vec4s) -%}
{{ "min(%du + %s, %du)" % (j * team, member, vec4s - 1) }}
{%- endmacro %}
{# Past the end of the head, a thread must add nothing to a score. #}
{% macro within_head(j, value) -%}
{{ "select(vec4f(), %s, %du + lane < %du)" % (value, j * team, depth_vec4s) if (j + 1) * team > depth_vec4s else value }}
{%- endmacro %}
{% macro swapped(name, i) -%}
{{ "subgroupShuffleXor(%s, %du)" % (name, i) if i else name }}
{%- endmacro %}
{# Past the last row, key or vec4, a thread repeats that one. Storing it again is harmless. #}
{% macro row_in(register) -%}
min(first_row + ({{ register }} ^ ({{ member }} % {{ band }}u)), params.rows - 1u)
{%- endmacro %}
{% block body %}
    let last_key = end - 1u;

    {% for i in range(tile_rows) %}
    {% for j in depths %}
    var q{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% for j in widths %}
    var mean{{ i }}_{{ j }} = vec4f();
    {% endfor %}
    {% endfor %}
    for (var i = 0u; i < {{ tile_rows }}u; i++) {
        let row = {{ row_in("i") }};
        {% for j in depths %}
        {% for i in range(1, tile_rows) %}
        q{{ i - 1 }}_{{ j }} = q{{ i }}_{{ j }};
        {% endfor %}
        q{{ tile_rows - 1 }}_{{ j }} = {{ within_head(j, "query(outer, head, row / params.length, row %% params.length, %s)" % vec4_of(j, depth_vec4s)) }};
        {% endfor %}
    }
    {% for b in bands %}
    let row{{ b }} = {{ row_in("%du" % (b * band)) }};
    let in_group{{ b }} = row{{ b }} / params.length;
    let token{{ b }} = row{{ b }} % params.length;
    var tally{{ b }} = empty_tally();
    {% endfor %}

    loop {
        {% for u in iteration %}
        let at{{ u }} = min(at + {{ u }}u, last_key);
        {% for j in depths %}
        let k{{ u }}_{{ j }} = {{ within_head(j, "key(outer, head, 0u, at%d, %s)" % (u, vec4_of(j, depth_vec4s))) }};
        {% endfor %}
        {% for j in widths %}
        let v{{ u }}_{{ j }} = value(outer, head, 0u, at{{ u }}, {{ vec4_of(j, width_vec4s) }});
        {% endfor %}
        {% endfor %}
        // The copies of the last key divide its weight. One of 0 would change an infinity into NaN.
        let copies = at + {{ block_keys }}u - at{{ block_keys - 1 }};
        let each = select(rough_divide(1.0, f32(i32(copies))), 1.0, copies == 1u);
        let weights = vec4f({% for u in range(4) %}{{ "select(1.0, each, at%d == last_key)" % u if u in iteration else "0.0" }}, {% endfor %});
        {% for b in bands %}
        {
            {% for u in iteration %}
            {% for i in range(band) %}
            var dot{{ u }}_{{ i }} = 0.0;
            {% for j in depths %}
            dot{{ u }}_{{ i }} = add_dot(dot{{ u }}_{{ i }}, q{{ b * band + i }}_{{ j }}, k{{ u }}_{{ j }});
            {% endfor %}
            {% endfor %}
            {# Each round doubles a sum's share of the head and, within a band, halves the rows. #}
            {% for half in [1, 2, 4, 8] if half < team %}
            {% for i in range(0, band, 2 * half) %}
            dot{{ u }}_{{ i }} += {{ swapped("dot%d_%d" % (u, i + half if half < band else i), half) }};
            {% endfor %}
            {% endfor %}
            let score{{ u }} = score(outer, head, in_group{{ b }}, token{{ b }}, at{{ u }}, dot{{ u }}_0);
            {% endfor %}
            let blend = admit(tally{{ b }}, vec4f({% for u in range(4) %}score{{ u % block_keys }}, {% endfor %}), weights);
            tally{{ b }} = blend.tally;
            {% for i in range(band) %}
            let kept{{ i }} = {{ swapped("blend.kept", i) }};
            {% for u in iteration %}
            let share{{ u }}_{{ i }} = vec4f({{ swapped("blend.shares[%d]" % u, i) }});
            {% endfor %}
            {% for j in widths %}
            {% set mean = "mean%d_%d" % (b * band + i, j) %}
            {{ mean }} = {% for u in iteration %}fma(v{{ u }}_{{ j }}, share{{ u }}_{{ i }}, {% endfor %}{{ mean }} * kept{{ i }}{{ ")" * block_keys }};
            {% endfor %}
            {% endfor %}
        }
        {% endfor %}
        at += {{ block_keys }}u;
        continuing { break if at > last_key; }
    }

    {% for b in bands %}
    let row_scale{{ b }} = finish_row(part * params.rows + row{{ b }}, tally{{ b }});
    {% for i in range(band) %}
    {% for j in widths %}
    mean{{ b * band + i }}_{{ j }} *= {{ swapped("row_scale%d" % b, i) }};
    {% endfor %}
    {% endfor %}
    {% endfor %}
    for (var i = 0u; i < {{ tile_rows }}u; i++) {
        let start = (part * params.rows + {{ row_in("i") }}) * {{ width_vec4s }}u;
        {% for j in widths %}
        store(start + {{ vec4_of(j, width_vec4s) }}, mean0_{{ j }});
        {% for i in range(1, tile_rows) %}
        mean{{ i - 1 }}_{{ j }} = mean{{ i }}_{{ j }};
        {% endfor %}
        {% endfor %}
    }
{% endblock %}
