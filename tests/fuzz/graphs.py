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
from tests.graphs import call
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


def _repeat(rng, graph, donor):
    """Feeds the last operator its own result, as a long fused kernel is slow to compile."""
    for _ in range(rng.choice([8, 16, 32])):
        operator = clone(graph["operators"][-1])
        operands = OPERATORS[operator["name"]].operands
        given = [(c, k) for c, k in places(operator["arguments"]) if k in operands]
        container, key = given[0]
        container[key] = operator["outputs"]
        operator["outputs"] = f"repeated{len(graph['operators'])}"
        graph["operators"].append(operator)
    graph["outputs"] = [operator["outputs"]]


def _size_operands(graph):
    """Each place where an operator takes sizes as an operand."""
    return [
        (container, key)
        for operator in graph["operators"]
        for container, key in places(operator["arguments"])
        if key in OPERATORS[operator["name"]].size_operands and isinstance(container[key], str)
    ]


def _name_a_size(rng, graph, donor):
    """In every runtime input that has the size, or in only some."""
    shapes = [x["descriptor"]["shape"] for x in graph["inputs"].values() if not x.get("constant")]
    old, share = rng.choice(rng.choice(shapes)), rng.choice([1, 1, 0.5])
    name = rng.choice(rng.choice([NAMES, NAMES, NAMES, WORDS]))
    for shape in shapes:
        shape[:] = [name if size == old and rng.random() < share else size for size in shape]


def _change_a_constant(rng, graph, donor):
    data = rng.choice([x for x in graph["inputs"].values() if isinstance(x["data"], list)])["data"]
    data[rng.randrange(len(data) or 1)] = rng.choice(rng.choice([SMALL, SMALL, EDGES, FLOATS]))


def _compute_sizes(rng, graph, donor):
    """Makes an operand that holds sizes depend on an input's shape, by some arithmetic."""
    container, key = rng.choice(_size_operands(graph))
    old, prefix = container[key], f"size{len(graph['operators'])}_"
    data_type, shape = (graph["inputs"][old]["descriptor"][k] for k in ("dataType", "shape"))
    added = [
        call("shape", prefix + "all", input=rng.choice(list(graph["inputs"]))),
        call(rng.choice(_TOTALS), prefix + "one", input=prefix + "all"),
        call("cast", prefix + "cast", input=prefix + "one", dataType=rng.choice(TYPES)),
        call("cast", prefix + "back", input=prefix + "cast", dataType=data_type),
        call("expand", prefix + "each", input=prefix + "back", newShape=shape),
    ]
    a, b = rng.sample([old, prefix + "each"], 2)
    added.append(call(rng.choice(_ARITHMETIC), prefix + "result", a=a, b=b))
    graph["operators"][:0], container[key] = added, prefix + "result"


NAMES = ["n", "m", "batch", "(n+1)", "(derived C)"]
_TOTALS = ["reduceMax", "reduceMin", "reduceProduct", "reduceSum"]
_ARITHMETIC = ["add", "sub", "mul", "div", "min", "max", "pow", "modulusFloor", "modulusTruncate"]
_MOVES = [_retype, _resize, _resize, _rename, _toggle_constant, _change_number, _set_option, _chain]
_MOVES += [_name_a_size, _name_a_size, _change_a_constant, _compute_sizes, _chain, _repeat]


def mutate_graph(rng, seed, donor):
    graph = clone(seed)
    if moves := rng.choices(_MOVES, k=rng.choice([0, 1, 1, 1, 2, 3])):
        # A fill value suits every shape, but few calls that take sizes as operands.
        takes_sizes = bool(_size_operands(graph))
        for operand in graph["inputs"].values():
            if not (takes_sizes and operand.get("constant")):
                operand["data"] = rng.choice([0, 1, 1, 3])
        if takes_sizes and rng.random() < 0.5:
            moves.append(rng.choice([_change_a_constant, _compute_sizes]))
        graph["extensions"] = rng.random() < 0.7
    for move in moves:
        try:
            move(rng, graph, donor)
        except (LookupError, TypeError, AttributeError):
            continue  # this graph has nothing for the move to change, or an earlier one broke it
    for _ in range(rng.choice([0, 0, 0, 1] if moves else [1, 1, 2, 4])):
        mutate_json(rng, graph, donor)
    return graph
