"""Whole-number arithmetic on sizes."""


def ceil_div(count: int, each: int) -> int:
    return (count + each - 1) // each


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple
