"""Epilogues: element-wise operators that a product applies to its sums before it stores them.

An epilogue is an ordinary fused expression, so each operator in it is still rounded to its own
type. A template needs only to call `store_result`; see `Stage.result_vec4s`.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from webnn_server.ops.ir.layout import Layout
from webnn_server.ops.ir.nodes import Computed, Stage, Update, Value
from webnn_server.ops.ir.writing import word_of_four
from webnn_server.ops.sizes import same


class Epilogue(NamedTuple):
    """The stage that computes `sums`, changed to store an element-wise function of them instead."""

    sums: Computed
    stage: Stage
    grid: tuple[int, int]  # the rows of `sums`, and the vec4s in each
    joins_pairs: bool  # each result is made of two neighbouring sums, as in a gated unit


def takes_from_pairs(route: object) -> bool:
    """Return whether a chain of views takes only the first, or the second, of each pair."""
    match route:
        case (None, Layout() as layout):
            return layout.place_in_pairs is not None
    return False


def find_epilogue(sums: Computed, result: Value, routes: Collection[object]) -> Epilogue | None:
    """Return `result` as an epilogue of the kernel that computes `sums`, if it can be one.

    `routes` are the chains of views through which `result` reads `sums`; None is no view. A thread
    holds four neighbouring sums, so each element of `result` must need only its own, or own pair.
    """
    if len(sums.stages) != 1 or isinstance(sums, Update):
        return None
    stage, form = sums.stages[0], result.data_type.storage
    if not stage.epilogue_cost or stage.result_vec4s is None:
        return None
    if sums.loop is not result.loop or sums.is_constant != result.is_constant:
        return None
    if all(route is None for route in routes) and form.bits >= 8:
        joins_pairs, stores = False, word_of_four(form)
    elif all(map(takes_from_pairs, routes)) and result.data_type.is_float:
        joins_pairs, stores = True, "vec2<f32>" if form.bits == 32 else "u32"
    else:
        return None
    if not same(result.size * (1 + joins_pairs), sums.size):
        return None
    constants = {**stage.constants, "epilogue_format": form, "epilogue_joins_pairs": joins_pairs}
    grid = sums.size // (4 * stage.result_vec4s), stage.result_vec4s
    return Epilogue(sums, replace(stage, stores=stores, constants=constants), grid, joins_pairs)
