"""The small parts that pipelines are made of: named wires, registers, selectors and counters."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Const, Module, Mux, Shape, Signal, Value


def wire(m: Module, value: Value, name: str, shape: Shape | None = None) -> Signal:
    """`value` under a name, which the Verilog keeps. A narrower `shape` drops high bits."""
    signal = Signal(Value.cast(value).shape() if shape is None else shape, name=name)
    m.d.comb += signal.eq(value)
    return signal


def register(
    m: Module, value: Value, name: str, shape: Shape | None = None, *, reset: bool = False
) -> Signal:
    """`value` one clock later. Only flags that say what is valid need a reset."""
    shape = Value.cast(value).shape() if shape is None else shape
    signal = Signal(shape, name=name, reset_less=not reset)
    m.d.sync += signal.eq(value)
    return signal


def delay(m: Module, value: Value, clocks: int, name: str, *, reset: bool = False) -> Value:
    """`value`, `clocks` clocks later."""
    for clock in range(1, clocks + 1):
        value = register(m, value, f"{name}_{clock}", reset=reset)
    return value


def staggered(
    m: Module, value: Value, lanes: int, skew: int, name: str, *, reset: bool = False
) -> list[Value]:
    """`value` for each of `lanes` lanes, `skew` clocks later for each than for the one before."""
    values = [value]
    for lane in range(1, lanes):
        values.append(delay(m, values[-1], skew, f"lane{lane}_{name}", reset=reset))
    return values


def later(m: Module, value: Value, clocks: int, name: str) -> Value:
    """A table's entry, delayed unless it is a constant."""
    return value if isinstance(value, Const) else delay(m, value, clocks, name)


def choose(index: Value, options: Sequence[Value | int]) -> Value:
    """`options[index]`, as a tree of multiplexers with none between equal constants."""
    if len(options) == 1 or (
        all(isinstance(option, int) for option in options) and len(set(options)) == 1
    ):
        return Value.cast(options[0])
    bit = (len(options) - 1).bit_length() - 1
    return Mux(index[bit], choose(index, options[1 << bit :]), choose(index, options[: 1 << bit]))


def named(port: Any, name: str) -> Any:
    """A memory's port, with its signals named. Amaranth's own names vary with Python's version."""
    for member in ("addr", "data", "en"):
        getattr(port, member).name = f"{name}_{member}"
    return port


def index_signal(count: int, name: str, init: int = 0) -> Signal:
    """A signal for the numbers below `count`. It has at least one bit, as Verilog needs."""
    return Signal(range(max(count, 2)), name=name, init=init)


def counter(m: Module, count: int, step: Value, name: str) -> Signal:
    """A register that counts the clocks on which `step` is high, modulo `count`."""
    signal = index_signal(count, name)
    with m.If(step):
        m.d.sync += signal.eq(Mux(signal == count - 1, 0, signal + 1))
    return signal


def counter_to_last(m: Module, count: int, step: Value, name: str) -> tuple[Signal, Signal]:
    """A `counter`, and a register that is high while it is at `count - 1`."""
    signal, last = index_signal(count, name), Signal(name=f"{name}_is_last", init=count == 1)
    if count > 1:
        with m.If(step):
            m.d.sync += [signal.eq(Mux(last, 0, signal + 1)), last.eq(signal == count - 2)]
    return signal, last
