"""A function as polynomial segments: a ROM of coefficients, and Horner's rule as a pipeline."""

import itertools
from collections.abc import Callable, Sequence

from amaranth.hdl import Module, Value

from macsim.arch.contents import Columns
from macsim.hdl.codes import clamp
from macsim.hdl.pipeline import choose, later, register
from macsim.hdl.rom import read_table
from macsim.network import Table


def position(tables: Sequence[Table], number: Value, x: Value) -> Value:
    """`x`, brought within `tables[number]`."""
    bits = (max(table.size for table in tables) - 1).bit_length() or 1
    return clamp(x, 0, choose(number, [table.size - 1 for table in tables]))[:bits]


def look_up(m: Module, tables: Sequence[Table], number: Value, within: Value) -> Value:
    """`tables[number]` at a `position`, for a register that ends `table_latency` clocks later.

    Tables of a lower degree get zeros for their higher coefficients, which changes no output.
    """
    degree = max(table.degree for table in tables)
    starts = list(itertools.accumulate((len(t.coefficients) for t in tables), initial=0))
    rows = [row + [0] * (degree - t.degree) for t in tables for row in t.coefficients.tolist()]

    def each(index: Value, make: Callable[[Table], Value | int]) -> Value:
        return choose(index, [make(table) for table in tables])

    # Clock 1: fetch the segment.
    address = choose(number, starts[:-1]) + each(number, lambda t: within.shift_right(t.shift))
    columns = {f"c{power}": [row[power] for row in rows] for power in range(degree + 1)}
    entry = read_table(m, Columns.exact("coefficients", columns), address)
    t = each(number, lambda one: within[: one.shift] if one.shift else 0)
    total = entry[f"c{degree}"]

    # Two clocks for each degree: multiply, and add the next coefficient.
    for done in range(1, degree + 1):
        clocks = 1 if done == 1 else 2
        t, number = later(m, t, clocks, f"t{done}"), later(m, number, clocks, f"table{done}")
        product = register(m, total * t, f"term{done}")
        c = later(m, entry[f"c{degree - done}"], 2 * done - 1, f"c{degree - done}")
        shifted = [c.shift_left(table.shift * done) for table in tables]
        aligned = choose(later(m, number, 1, f"align{done}"), shifted)
        total = register(m, product + aligned, f"horner{done}")

    def result(table: Table) -> Value:
        format = table.output.format
        return clamp(total.shift_right(table.shift * degree + table.guard), format.min, format.max)

    return each(later(m, number, 2 if degree else 1, "table"), result)
