"""Small changes to valid inputs. Most keep the structure, so that they get past the first check."""

import json

from webnn_server.ops import OPERATORS
from webnn_server.ops.tensor import DataType

SMALL = [0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 64, 257]
EDGES = [
    -1,
    -2,
    2**16,
    2**20,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32 - 1,
    2**32,
    2**53 + 1,
    2**63,
    2**64,
]
FLOATS = [0.5, -0.5, 2.0, -0.0, 1e-45, 5e-324, 65520.0, 1e10, 3.5e38, 1e308, -1e308, 10**400]
WORDS = [
    *(
        "",
        " ",
        "NaN",
        "Infinity",
        "-Infinity",
        "1",
        "-0",
        "1e999",
        "9223372036854775808",
        "٣",
        "1_0",
    ),
    *(
        "__metadata__",
        "__proto__",
        "options",
        "label",
        "a/b~c",
        "{{ x }}",
        "*/ }\n",
        "\0",
        "\ud800",
    ),
    *("😀", "x" * 5000, "9" * 5000),
]
SHAPES = [None, True, False, [], {}, [[]], [None], [{}], {"": None}, float("nan"), float("inf")]
TYPES = [data_type.value for data_type in DataType]


def encode(document):
    return json.dumps(document).encode()


def clone(value):
    return json.loads(json.dumps(value))


def places(node):
    """Every (container, key) under `node`, but only the start of a list: data would dominate."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 8)):
            yield node, key
            yield from places(node[key])


def _number(rng, old):
    return rng.choice(rng.choice([SMALL, SMALL, EDGES, FLOATS, [old + 1, old - 1, -old, old * 2]]))


def _similar(rng, old, others):
    if isinstance(old, bool):
        return not old
    if isinstance(old, int | float):
        return _number(rng, old)
    if isinstance(old, str):
        if old in TYPES or old in OPERATORS:
            return rng.choice(TYPES if old in TYPES else list(OPERATORS))
        return rng.choice([other for other in others if isinstance(other, str)] + WORDS)
    if isinstance(old, list) and old:
        extra = clone(rng.choice(old))
        return rng.choice([old[1:], old[:-1], old[::-1], [*old, extra], [*old, *[extra] * 9]])
    return clone(rng.choice(others))


def mutate_json(rng, document, donor):
    """One change in place. `donor` is another valid document, whose parts may be grafted in."""
    spots = list(places(document))
    if not spots:
        return
    container, key = rng.choice(spots)
    parts = [(name, holder[name]) for holder, name in [*spots, *places(donor)]]
    move = rng.random()
    if move < 0.55:
        container[key] = _similar(rng, container[key], [part for _, part in parts])
    elif move < 0.70:
        container[key] = clone(rng.choice(rng.choice([SHAPES, WORDS, EDGES, FLOATS])))
    elif move < 0.78:
        del container[key]
    elif move < 0.82:
        for _ in range(rng.choice([1, 1, 2, 40])):
            container[key] = [container[key]]
    elif move < 0.90 or isinstance(container, list):
        container[key] = clone(rng.choice([part for name, part in parts if name == key]))
    else:
        name, part = rng.choice([*parts, *((word, container[key]) for word in WORDS)])
        container[str(name)] = clone(part)


def replace_everywhere(node, old, new):
    """In keys and values, so that a name, a type or a size changes consistently."""
    if isinstance(node, dict):
        return {
            str(new) if key == old else key: replace_everywhere(value, old, new)
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [replace_everywhere(item, old, new) for item in node]
    return new if type(node) is type(old) and node == old else node


def mutate_bytes(rng, data):
    at = rng.randrange(min(len(data), rng.choice([8, 200, 1 << 30])) + 1)
    junk = rng.choice([rng.randbytes(1), rng.randbytes(8), b"\0" * 4, b"\xff" * 8, b"[" * 3000])
    return rng.choice(
        [
            data[:at],
            data[:at] + junk + data[at:],
            data[:at] + junk + data[at + len(junk) :],
            data[:at] + data[at + rng.randint(1, 16) :],
            data + junk,
        ]
    )


def sometimes_damaged(rng, data):
    return mutate_bytes(rng, data) if rng.random() < 0.08 else data
