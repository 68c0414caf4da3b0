"""Changes that know what a graph is, and so often give another valid one."""

from tests.fuzz.mutation import (
    EDGES,
    FLOATS,
    SMALL,
    TYPES,
    WORDS,
    clone,
    mutate_json,
    places,
    replace_everywhere,
)
from webnn_server.app.graph.calls import option_names
from webnn_server.ops import OPERATORS


def _descriptors(graph):
    return [operand["descriptor"] for operand in graph["inputs"].values()]


def _first_output(operator):
    outputs = operator["outputs"]
    return outputs if isinstance(outputs, str) else outputs[0]


def _options(operator):
    arguments = operator["arguments"]
    if isinstance(arguments, list):
        if "options" not in arguments[-1]:
            arguments.append({"options": {}})
        arguments = arguments[-1]
    return arguments.setdefault("options", {})


def _retype(rng, graph, donor):
    old = rng.choice(_descriptors(graph))["dataType"]
    graph.update(replace_everywhere(graph, old, rng.choice(TYPES)))


def _resize(rng, graph, donor):
    old = rng.choice(rng.choice(_descriptors(graph))["shape"])
    new = rng.choice(rng.choice([SMALL, SMALL, SMALL, EDGES]))
    for descriptor in _descriptors(graph):
        descriptor["shape"] = replace_everywhere(descriptor["shape"], old, new)
    if rng.random() < 0.3:
        graph["operators"] = replace_everywhere(graph["operators"], old, new)


def _rename(rng, graph, donor):
    old = rng.choice([*graph["inputs"], *graph["outputs"]])
    graph.update(replace_everywhere(graph, old, rng.choice(WORDS)))


def _toggle_constant(rng, graph, donor):
    operand = rng.choice(list(graph["inputs"].values()))
    operand["constant"] = not operand.get("constant")


def _change_number(rng, graph, donor):
    spots = [(c, k) for c, k in places(graph["operators"]) if type(c[k]) in (int, float)]
    container, key = rng.choice(spots)
    container[key] = rng.choice(rng.choice([SMALL, SMALL, EDGES, FLOATS]))


def _set_option(rng, graph, donor):
    operator = rng.choice(graph["operators"])
    numbers = rng.choice([SMALL, SMALL, SMALL + EDGES, FLOATS])
    sizes = [rng.choice(numbers) for _ in range(rng.choice([0, 1, 2, 2, 4]))]
    value = rng.choice([rng.choice(numbers), sizes, sizes, True, rng.choice(WORDS)])
    _options(operator)[rng.choice(option_names(OPERATORS[operator["name"]]))] = value


def _chain(rng, graph, donor):
    """Feeds an output to the donor's first operator, which exercises fusion."""
    operator, suffix = clone(donor["operators"][0]), f"_{len(graph['operators'])}"
    first, *others = donor["inputs"]
    renamed = {first: rng.choice(graph["outputs"])}
    for name in others:
        renamed[name] = rng.choice([name + suffix, rng.choice(graph["outputs"])])
        graph["inputs"][name + suffix] = clone(donor["inputs"][name])
    for container, key in list(places(operator["arguments"])):
        if isinstance(container[key], str):
            container[key] = renamed.get(container[key], container[key])
    operator["outputs"] = _first_output(operator) + suffix
    graph["operators"].append(operator)
    graph["outputs"] = [operator["outputs"], *graph["outputs"][: rng.randrange(2)]]


_MOVES = [_retype, _resize, _resize, _rename, _toggle_constant, _change_number, _set_option, _chain]


def mutate_graph(rng, seed, donor):
    graph = clone(seed)
    if moves := rng.choices(_MOVES, k=rng.choice([0, 1, 1, 1, 2, 3])):
        # A fill value suits every shape.
        for operand in graph["inputs"].values():
            operand["data"] = rng.choice([0, 1, 1, 3])
        graph["extensions"] = rng.random() < 0.7
    for move in moves:
        try:
            move(rng, graph, donor)
        except (LookupError, TypeError, AttributeError):
            continue  # this graph has nothing for the move to change, or an earlier one broke it
    for _ in range(rng.choice([0, 0, 0, 1] if moves else [1, 1, 2, 4])):
        mutate_json(rng, graph, donor)
    return graph
