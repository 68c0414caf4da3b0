"""Polynomials with integer coefficients, over numbered unknowns."""

import math
from collections.abc import Mapping, Sequence

Monomial = tuple[int, ...]  # sorted numbers of unknowns, repeated for a power
Terms = Mapping[Monomial, int]
Bounds = tuple[float, float]
UNBOUNDED: Bounds = -math.inf, math.inf
_LARGEST_BOUND = 2**1000  # a float holds it


def constant(number: int) -> Terms:
    return {(): number} if number else {}


def add(a: Terms, b: Terms, times: int = 1) -> Terms:
    total = dict(a)
    for monomial, factor in b.items():
        total[monomial] = total.get(monomial, 0) + factor * times
    return {monomial: factor for monomial, factor in total.items() if factor}


def multiply(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for left, factor in a.items():
        total = add(total, {tuple(sorted(left + right)): n for right, n in b.items()}, factor)
    return total


def leading(terms: Terms) -> Monomial:
    return max(terms, key=lambda monomial: (len(monomial), monomial[::-1]))


def divide_exactly(dividend: Terms, divisor: Terms) -> Terms | None:
    """Return the quotient, if long division leaves nothing over."""
    quotient: Terms = {}
    first = leading(divisor)
    while dividend:
        top = leading(dividend)
        rest = list(top)
        for unknown in first:
            if unknown not in rest:
                return None
            rest.remove(unknown)
        if dividend[top] % divisor[first]:
            return None
        step = {tuple(rest): dividend[top] // divisor[first]}
        quotient, dividend = add(quotient, step), add(dividend, multiply(step, divisor), -1)
    return quotient


def common_factor(terms: Terms) -> int:
    """Return the greatest common divisor of the coefficients, other than the constant term."""
    return math.gcd(*(factor for monomial, factor in terms.items() if monomial))


def evaluate(terms: Terms, values: Sequence[int] | Mapping[int, int]) -> int:
    total = 0
    for monomial, factor in terms.items():
        for unknown in monomial:
            factor *= values[unknown]
        total += factor
    return total


def bounds(terms: Terms, limits: Sequence[Bounds]) -> Bounds:
    """Return bounds on a polynomial.

    Each term is bounded by itself, so the true range may be narrower.
    """
    low: float = 0
    high: float = 0
    for monomial, factor in terms.items():
        ranges = [limits[unknown] for unknown in monomial]
        floor = 0 if len(ranges) > 1 else -_LARGEST_BOUND  # only a product's ends can swap
        if not all(least >= floor and most < math.inf for least, most in ranges):
            return UNBOUNDED
        ends = [factor * math.prod(each[end] for each in ranges) for end in (0, 1)]
        low, high = low + min(ends), high + max(ends)
    return (low, high) if max(-low, high) < _LARGEST_BOUND else UNBOUNDED
