"""The vector unit's lanes with a user's multiplier and stuck bits, one product at a time.

Exact sums are proved to fit every register that they pass. These are not, so each register wraps.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.arch import Schedule, VectorSchedule
from macsim.arch.datapath import covering
from macsim.arch.defects import Defects
from macsim.cycle.output import rounded
from macsim.fixed import Format
from macsim.kernels.jit import inline

_REGISTERS = _X, _W, _PRODUCT, _ACC = range(4)


class Damage(NamedTuple):
    """Registers are numbered x, w, product, acc. A *span* is a lowest code and a bit mask."""

    products: NDArray[np.int64]  #: as `Defects.table` gives them; empty if they are exact
    stuck: NDArray[np.int64]  #: `[lane][product][register]`: the stuck bits, and their values
    spans: NDArray[np.int64]  #: of each register
    exits: NDArray[np.int64]  #: for each layer, the spans that a sum passes on its way out


def _spans(formats: list[Format]) -> NDArray[np.int64]:
    pairs = [(format.min % 2**64, format.levels - 1) for format in formats]
    return np.array(pairs, np.uint64).view(np.int64)


def _exits(schedule: Schedule, number: int) -> Iterator[Format]:
    """The registers between the drain and the first that limits layer `number`'s codes."""
    for unit in schedule.units:
        if unit.stages[number] is not None:
            pairs = zip(unit.takes, unit.stages, strict=True)
            yield covering(format for format, stage in pairs if stage is not None)
            return
        yield unit.output
    results = [layer.formats[-1] for layer in schedule.layers]
    yield covering(results[-1:] if number == len(results) - 1 else results[:-1])


def exit_spans(schedule: Schedule) -> NDArray[np.int64]:
    """For each layer, the spans of the registers that a sum passes on its way out."""
    exits = [list(_exits(schedule, number)) for number in range(len(schedule.layers))]
    longest = max(map(len, exits))
    return np.array([_spans((path + path[-1:] * longest)[:longest]) for path in exits])


def damage_of(schedule: VectorSchedule, defects: Defects) -> Damage:
    arch, datapath, layers = schedule.arch, schedule.datapath, schedule.layers
    defects.check(arch, datapath, {layer.dense.name: layer.dense.mac for layer in layers})
    registers, table = defects.registers(datapath), defects.table(datapath.x, datapath.w)
    stuck = np.zeros((arch.lanes, arch.width, len(_REGISTERS), 2), np.uint64)
    for fault in defects.faults:
        row = 0 if fault.register == "acc" else fault.row
        masks = np.array([1 << fault.bit, fault.value << fault.bit], np.uint64)
        stuck[fault.column, row, list(registers).index(fault.register)] |= masks
    return Damage(
        products=np.zeros((0, 0), np.int64) if table is None else np.ascontiguousarray(table),
        stuck=stuck.view(np.int64),
        spans=_spans(list(registers.values())),
        exits=exit_spans(schedule),
    )


def damaged_start(d: Damage) -> NDArray[np.int64]:
    """What each lane's accumulator reads before its first sum."""
    low, mask = d.spans[_ACC]
    return np.asarray(low + (d.stuck[:, 0, _ACC, 1] - low & mask))


@inline
def _wrapped(code: int, low: int, mask: int) -> int:
    return low + (code - low & mask)


@inline
def _held(d: Damage, lane: int, k: int, register: int, code: int) -> int:
    """What a register reads once `code` is written to it."""
    forced = code & ~d.stuck[lane, k, register, 0] | d.stuck[lane, k, register, 1]
    return _wrapped(forced, d.spans[register, 0], d.spans[register, 1])


@inline
def damaged_term(d: Damage, plan: Any, lane: int, k: int, x: int, w: int) -> int:
    """What multiplier `k` of a lane adds to its sum."""
    x, w = _held(d, lane, k, _X, x), _held(d, lane, k, _W, w)
    product = d.products[x - d.spans[_X, 0], w - d.spans[_W, 0]] if len(d.products) else x * w
    product = _held(d, lane, k, _PRODUCT, product)
    if plan.shift <= 0:
        return int(product << -plan.shift)
    return rounded(product, plan.shift, plan.positive, plan.negative, plan.odd)


@inline
def damaged_sum(d: Damage, lane: int, total: int) -> int:
    return _held(d, lane, 0, _ACC, total)


@inline
def drained(d: Damage, layer: int, code: int) -> int:
    """A finished sum as the output stage takes it."""
    for step in range(d.exits.shape[1]):
        code = _wrapped(code, d.exits[layer, step, 0], d.exits[layer, step, 1])
    return code
