"""Simulated annealing over the adders that a block of weights can share.

A row is an input, or an adder `a + sign * (b << shift)` of two other rows. `weights[row][column]`
is how much of a row a column's sum takes, and each signed digit of it is one term of that sum.
Moving an amount `t` onto an adder and off its operands changes no sum:

    weights[adder] += t     weights[a] -= t     weights[b] -= sign * (t << shift)

Every move is one or more of those. The energy is the cells of the adders and of the terms.
Everything that is compiled lies in this file, since Numba's cache watches no other.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

#: The fields of a row. COLUMNS has a bit for each column that uses it, so a block has at most 64.
A, B, SHIFT, SIGN, DEPTH, PARENTS, COLUMNS, PLACE = range(8)
#: Its prices: how many values it spans, the cells of its adder, and those of one term of it.
SPAN, CELLS, TERM = range(3)


def _compiled(function: F) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles.
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def _inline(function: F) -> F:
    return cast(F, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))


@_inline
def _ones(x: int) -> int:
    x -= x >> 1 & 0x5555555555555555
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333)
    return (x + (x >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@_inline
def _count(w: int) -> int:
    return _ones(3 * w ^ w)


@_inline
def _digits(w: int) -> tuple[int, int]:
    """Masks of the positive and of the negative digits in the shortest forms of `w`."""
    up, down = (3 * w & ~w) >> 1, (~(3 * w) & w) >> 1
    more, less = up >> 2 & down, down >> 2 & up  # 4 - 1 is also 2 + 1.
    return up | more | more << 1, down | less | less << 1


@_inline
def _any_bit(mask: int, random: int) -> int:
    for _ in range((random & 255) * _ones(mask) >> 8):
        mask &= mask - 1
    return mask & -mask


@_inline
def _any_digit(w: int, random: int) -> int:
    up, down = _digits(w)
    bit = _any_bit(up | down, random)
    return bit if up & bit and (random & 256 or not down & bit) else -bit


@_inline
def _taken(wa: int, wb: int, same: bool, factor: int, t: int) -> tuple[int, int]:
    """The operands' weights after `t` moves onto their adder."""
    if same:
        return wa - t - factor * t, wa - t - factor * t
    return wa - t, wb - factor * t


@_inline
def _common(wa: int, wb: int, same: bool, shift: int, sign: int) -> int:
    """The amount that takes every pair of digits that fits an adder off its operands."""
    total = 0
    while True:
        (up, down), (plus, minus) = _digits(wa), _digits(wb * sign)
        up, down = up & plus >> shift, down & minus >> shift
        if not up | down:
            return total
        t = up & -up if up else -(down & -down)
        left, right = _taken(wa, wb, same, sign << shift, t)
        if _count(left) > _count(wa) - 1 - same:
            return total
        wa, wb, total = left, right, total + t


@_inline
def _change(weights: Any, rows: Any, prices: Any, row: int, column: int, t: int) -> float:
    a, b = rows[row, A], rows[row, B]
    w, wa, wb = weights[row, column], weights[a, column], weights[b, column]
    left, right = _taken(wa, wb, a == b, rows[row, SIGN] << rows[row, SHIFT], t)
    change: float = (_count(w + t) - _count(w)) * prices[row, TERM]
    change += (_count(left) - _count(wa)) * prices[a, TERM]
    if a != b:
        change += (_count(right) - _count(wb)) * prices[b, TERM]
    return change if abs(left) | abs(right) | abs(w + t) < 1 << 52 else 1e9


@_inline
def _move(weights: Any, rows: Any, members: Any, row: int, column: int, t: int) -> None:
    """`members[column]` lists the rows that a column uses, after their count."""
    factor = rows[row, SIGN] << rows[row, SHIFT]
    for one, amount in ((row, t), (rows[row, A], -t), (rows[row, B], -factor * t)):
        before = weights[one, column]
        weights[one, column] += amount
        if before == 0:
            rows[one, COLUMNS] ^= 1 << column
            members[column, 0] += 1
            members[column, members[column, 0]] = one
        elif before + amount == 0:
            rows[one, COLUMNS] ^= 1 << column
            place = 1
            while members[column, place] != one:
                place += 1
            members[column, place] = members[column, members[column, 0]]
            members[column, 0] -= 1


@_inline
def _price(rows: Any, prices: Any, row: int, model: Any) -> None:
    step, start, overhead, depth_price = model
    a, b, shift = rows[row, A], rows[row, B], rows[row, SHIFT]
    if a >= 0:
        scale = float(1 << shift) + (rows[row, SIGN] if a == b else 0)
        prices[row, SPAN] = prices[b, SPAN] * scale + (prices[a, SPAN] if a != b else 0)
        rows[row, DEPTH] = 1 + max(rows[a, DEPTH], rows[b, DEPTH])
    bits = np.log2(prices[row, SPAN] + 1)
    chain = np.ceil(bits) - shift
    prices[row, CELLS] = np.ceil(chain / step) * step + start if chain > 3 else max(chain, 2)
    term = 0.7 * bits + 0.3 * np.ceil(bits) + overhead
    prices[row, TERM] = min(term, 0.1 + (1.2 + 0.3 * step) * np.ceil(bits))
    prices[row, TERM] += depth_price * (1 << rows[row, DEPTH])


@_compiled
def anneal(
    weights: Any, rows: Any, prices: Any, members: Any, inputs: int, model: Any, schedule: Any
) -> None:
    """Improve the arrays in place.

    `model` is a chain's step and fixed cells, a term's cells beyond its bits, and the price of
    depth. `schedule` is the seed, the steps, the first and last temperatures, and the first toll
    on each adder with the power by which it falls.
    """
    seed, steps, hot, cold, toll, power = schedule
    width = weights.shape[1]
    order, live = np.arange(len(rows)), inputs  # Rows in use come first.
    amounts = np.zeros(width, np.int64)
    luck = -np.log((np.arange(4096) + 0.5) / 4096)
    for row in range(inputs):
        _price(rows, prices, row, model)
    state, heat, extra = 88172645463325252 + 7919 * seed, hot, toll
    for step in range(steps):
        if step & 1023 == 0:
            heat = (hot + (cold - hot) * step / steps) * (step < 0.98 * steps)
            extra = toll * (1 - step / steps) ** power
        state ^= state << 13
        state ^= state >> 7 & (1 << 57) - 1
        state ^= state << 17
        kind, allowed = state & 15, heat * luck[state >> 4 & 4095]
        first, second, random = state >> 16 & 4095, state >> 28 & 4095, state >> 40
        if kind < 8:  # A new adder for two digits of one column, wherever else it fits too.
            column = (random >> 18 & 63) * width >> 6
            size = members[column, 0]
            if size == 0 or live == len(rows):
                continue
            a, b = (
                members[column, 1 + (first * size >> 12)],
                members[column, 1 + (second * size >> 12)],
            )
            p, q = (
                _any_digit(weights[a, column], random),
                _any_digit(weights[b, column], random >> 9),
            )
            if abs(p) > abs(q) or (abs(p) == abs(q) and a > b):
                a, b, p, q = b, a, q, p
            shift, sign = _ones(abs(q) - 1) - _ones(abs(p) - 1), 1 if (p ^ q) >= 0 else -1
            if a == b and shift < 1 + (sign < 0):
                continue
            columns, touched, uses = rows[a, COLUMNS] & rows[b, COLUMNS], 0, 0
            while columns:
                column = _ones((columns & -columns) - 1)
                columns &= columns - 1
                t = _common(weights[a, column], weights[b, column], a == b, shift, sign)
                if t:
                    amounts[column], touched, uses = t, touched | 1 << column, uses + _count(t)
            if uses < 2:
                continue
            row = order[live]
            rows[row, A], rows[row, B], rows[row, SHIFT], rows[row, SIGN] = a, b, shift, sign
            _price(rows, prices, row, model)
            change = prices[row, CELLS] + extra
        elif live == inputs:
            continue
        else:
            row = order[inputs + ((first << 12 | second) * (live - inputs) >> 24)]
            a, b, shift, sign = rows[row, A], rows[row, B], rows[row, SHIFT], rows[row, SIGN]
            touched = rows[row, COLUMNS] if kind < 11 else rows[a, COLUMNS] & rows[b, COLUMNS]
            if kind == 8:  # Take an adder out of every sum.
                for column in range(width):
                    amounts[column] = -weights[row, column]
            elif touched:  # Or one digit onto or off an adder.
                touched = _any_bit(touched, random)
                column = _ones(touched - 1)
                if kind < 11:
                    t = -_any_digit(weights[row, column], random >> 8)
                elif kind < 14:
                    t = _any_digit(weights[a, column], random >> 8)
                else:
                    t = sign * _any_digit(weights[b, column], random >> 8)
                    t = t >> shift if abs(t) >> shift else 0
                if t == 0:
                    continue
                amounts[column] = t
            else:
                continue
            ends = touched == rows[row, COLUMNS] and not rows[row, PARENTS]
            if ends and kind != 8:
                ends = weights[row, _ones(touched - 1)] == -amounts[_ones(touched - 1)]
            change = -(prices[row, CELLS] + extra) * ends
        columns = touched
        while columns:
            column = _ones((columns & -columns) - 1)
            columns &= columns - 1
            change += _change(weights, rows, prices, row, column, amounts[column])
        if change > allowed:
            continue
        while touched:
            column = _ones((touched & -touched) - 1)
            touched &= touched - 1
            _move(weights, rows, members, row, column, amounts[column])
        if kind < 8:
            rows[row, PLACE], live = live, live + 1
            rows[a, PARENTS] += 1
            rows[b, PARENTS] += 1
        elif not rows[row, COLUMNS] and not rows[row, PARENTS]:
            live -= 1
            last, place = order[live], rows[row, PLACE]
            order[place], order[live], rows[last, PLACE] = last, row, place
            rows[a, PARENTS] -= 1
            rows[b, PARENTS] -= 1


@_compiled
def anneal_polarities(flags: Any, ends: Any, read: Any, reads: Any, sweeps: int) -> None:
    """Flip `flags` so that few bits are read both ways; see `polarity.py`.

    Chain `k` reads the literals `read[ends[k]:ends[k + 1]]`, or with its flag their complements.
    """
    state = 1
    for sweep in range(sweeps):
        heat = max(2.5 * (1 - 1.05 * sweep / sweeps), 0.0)
        for chain in range(len(flags)):
            change = 0
            for k in range(ends[chain], ends[chain + 1]):
                bit = read[k] ^ flags[chain]
                change += int(reads[bit] > 1) - int(reads[bit ^ 1] > 0)
            state = state * 48271 % 2147483647
            if change < -heat * np.log(state / 2147483647) - 0.01 * (state & 1):
                for k in range(ends[chain], ends[chain + 1]):
                    reads[read[k] ^ flags[chain]] -= 1
                    reads[read[k] ^ flags[chain] ^ 1] += 1
                flags[chain] ^= 1
