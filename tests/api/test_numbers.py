"""Numbers in options and in data, on their way to a tensor's type."""

import pytest

from tests.api.test_graphs import create
from tests.graphs import call, document, operand


def result(client, data_type, data, operator, **arguments):
    inputs = {"x": operand(data_type, [len(data)], data)}
    graph = document(inputs, call(operator, "y", input="x", **arguments))
    return client.post("/v1/compute", json=graph).json()["outputs"]["y"]["data"]


@pytest.mark.parametrize("data_type", ["int8", "int32", "int64"])
@pytest.mark.parametrize(("number", "cast"), [(3.9, 3), (-3.9, -3), (1.5, 1), (-0.9, 0)])
def test_a_fraction_for_an_integer_type_is_truncated(client, data_type, number, cast):
    for bound, expected in ("minValue", [cast, 9]), ("maxValue", [-9, cast]):
        assert result(client, data_type, [-9, 9], "clamp", options={bound: number}) == expected
    sides = {"beginningPadding": [0], "endingPadding": [1]}
    assert result(client, data_type, [9], "pad", **sides, options={"value": number}) == [9, cast]


def test_a_fraction_and_its_integer_make_the_same_graph(client):
    def clamp(bound):
        operator = call("clamp", "y", input="x", options={"minValue": bound})
        return create(client, document({"x": operand("int64", [2])}, operator))

    assert clamp(3.9) == clamp(3) != clamp(4)


def test_an_integer_may_be_written_as_a_bigint(client):
    data, options = ["-7n", "9007199254740993n"], {"minValue": "5n"}
    assert result(client, "int64", data, "clamp", options=options) == [5, "9007199254740993"]
