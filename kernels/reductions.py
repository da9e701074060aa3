"""Steps that look at whole rows of int64 codes: argmax, softmax and transposing."""

from collections.abc import Iterator
from contextlib import contextmanager

from macsim.kernels import lowering, processor
from macsim.kernels.maps import transposing
from macsim.kernels.program import Product
from macsim.kernels.step import Block, Constant, Op, Place, Step
from macsim.kernels.vectors import F64, I64, Pointer, Value, Variable
from macsim.network import Argmax, Reduction, Transpose


def reduction(stage: Reduction) -> Product:
    inputs, lanes = Constant(stage.inputs), processor.vector_bits() // 64
    if isinstance(stage, Argmax):
        return Product([], I64, [Step(Op(_argmax, inputs=inputs), 1, I64, 2 * stage.inputs)], [])
    if isinstance(stage, Transpose):
        step = transposing(stage.inputs // stage.channels, stage.channels, I64)
        return Product([], I64, [step], [])
    numbers = ("bits", "multiplier", "shift", "furthest", "guard", "weight_bits")
    loop = Op(
        _softmax,
        inputs=inputs,
        lanes=lanes,
        table=lowering.table(stage.table, 0, stage.table.size - 1),
        part_bits=Constant(stage.table.size.bit_length() - 1),
        with_class=stage.with_class,
        **{name: Constant(getattr(stage, name)) for name in numbers},
    )
    return Product([], I64, [Step(loop, stage.output.channels, I64, 8 * stage.inputs + 50)], [])


def _first_largest(row: Pointer, inputs: Value) -> tuple[Value, Value]:
    """The code, and its index."""
    top, index = Variable(row.load(I64)), Variable(inputs.like(0))
    with row.writer.loop(1, inputs) as at:
        code = (row + at * I64.size).load(I64)
        index.set((code > top.get()).choose(at, index.get()))
        top.set(code.most(top.get()))
    return top.get(), index.get()


def _argmax(block: Block, inputs: Value) -> None:
    with block.each_row() as (source, target):
        target.store(_first_largest(source, inputs)[1])


def _softmax(
    block: Block,
    inputs: Value,
    lanes: int,
    table: list[Op],
    part_bits: Value,
    with_class: bool,
    bits: Value,
    multiplier: Value,
    shift: Value,
    furthest: Value,
    guard: Value,
    weight_bits: Value,
) -> None:
    writer, one = block.writer, inputs.like(1)

    @contextmanager
    def vectors() -> Iterator[tuple[Value, Value]]:
        with writer.loop(0, inputs, lanes) as at:
            yield at * I64.size, writer.first(inputs - at, lanes)

    with block.each_row() as (source, target):
        top, index = _first_largest(source, inputs)
        sums = Variable(one.like(0).splat(lanes))
        with vectors() as (offset, mask):
            codes = mask.choose((source + offset).load(I64, lanes, mask), top)
            below = (top.splat(lanes) - codes).least(furthest)
            exponent = (below * multiplier + ((one << shift) >> 1)) >> shift
            entry = Place(block, inputs).apply(table, exponent & (one << part_bits) - 1).to(I64)
            weights = (entry << guard) >> (exponent >> part_bits).least(weight_bits)
            (target + offset).store(weights, mask)
            sums.set(sums.get() + mask.choose(weights, 0))
        total = sums.get().sum().most(1)
        with vectors() as (offset, mask):
            # The dividend is below 2**53, so the quotient cannot round up to a whole number.
            doubled = ((target + offset).load(I64, lanes, mask) << bits + 1) + total
            shares = (doubled.to(F64) / (total * 2).to(F64)).to(I64)
            (target + offset).store(shares.least((one << bits) - 1), mask)
        if with_class:
            (target + inputs * I64.size).store(index)
