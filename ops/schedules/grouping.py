"""Lays out the tiles of a product in which each row is multiplied by the matrix of its own group.

While the groups have few rows each, a tile is one row. Otherwise the rows are sorted by group, so
that a tile of several rows loads and decodes its matrix once. No other matrix is read.
"""

from dataclasses import dataclass

from webnn_server.ops.ir.arithmetic import call, choose, div, mul, sub, test
from webnn_server.ops.ir.nodes import Position, Value
from webnn_server.ops.ir.views import broadcast, coordinate, fill, reshape, stored, take_along
from webnn_server.ops.ir.writing import scatter
from webnn_server.ops.schedules.reduction import running_sum
from webnn_server.ops.schedules.sorting import order_of, true_places
from webnn_server.ops.tensor import DataType
from webnn_server.shaders.target import Target

# With up to the first number of rows for an average group, tiles are chosen as for the second.
_ROW_CLASSES = ((2, 1), (12, 8), (48, 32))
_MANY_ROWS = 128


@dataclass(frozen=True)
class Grouping:
    """The rows of a grouped product, in the order that its kernel takes them."""

    groups: Value  # of each row
    count: int  # of the groups
    usual_rows: int  # in a group, for the choice of a tile
    order: Value | None = None  # where each row came from, if they are sorted

    def sorted(self, rows: Value) -> Value:
        """Put the rows of a matrix into the kernel's order."""
        return rows if self.order is None else take_along(stored(rows), 0, self.order)

    def unsorted(self, rows: Value) -> Value:
        """Put the rows of a matrix back where they came from."""
        if self.order is None:
            return rows
        shape = self.order.shape
        places = scatter(fill(DataType.UINT32, 0, shape), self.order, Position(shape))
        return take_along(rows, 0, places)

    def tiles(self, target: Target, height: int) -> Value:
        """Return a vec4 for each tile: its group, its first row, and the end of its group's rows.

        The data decides how many tiles have rows. The others end at 0. Tiles of unsorted rows have
        only their group, since each is the row of its own number.
        """
        groups, rows = self.groups, self.groups.size
        if self.order is None:
            return broadcast(reshape(groups, (rows, 1)), (rows, 4))
        zeros, ones = fill(DataType.UINT32, 0, (self.count,)), fill(DataType.UINT32, 1, (rows,))
        sizes = scatter(zeros, groups, ones, "atomicAdd")
        ends = running_sum(target, sizes, 0, exclusive=False)
        ranks = sub(Position((rows,)), take_along(sub(ends, sizes), 0, groups))
        firsts, used = true_places(target, test("equal", mul(div(ranks, height), height), ranks))
        tile = coordinate(shape := (rows // height + self.count, 4), 0)
        first = take_along(firsts, 0, call("min", tile, rows - 1))
        group = take_along(groups, 0, first)
        end = choose(test("less", tile, used), take_along(ends, 0, group), 0)
        field = coordinate(shape, 1)
        later = choose(test("equal", field, 1), first, end)
        return stored(choose(test("equal", field, 0), group, later))


def group_rows(target: Target, groups: Value, count: int) -> Grouping:
    """Plan for rows whose groups, each below `count`, are in the uint32 vector `groups`."""
    rows = groups.size
    usual = next((usual for most, usual in _ROW_CLASSES if rows <= most * count), _MANY_ROWS)
    if usual == 1:
        return Grouping(groups, count, usual)
    groups = stored(groups)
    order = stored(reshape(order_of(target, reshape(groups, (1, rows)), below=count), (rows,)))
    return Grouping(stored(take_along(groups, 0, order)), count, usual, order)
