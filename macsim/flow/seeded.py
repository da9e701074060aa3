"""Steps a topology's products on seeded operands, and checks the sums against the kernels."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from macsim.arch import Arch, Vector, VectorSchedule
from macsim.arch.gemm import Gemm
from macsim.cycle import Trace, run_gemm, run_vector
from macsim.cycle.trace import check_window
from macsim.errors import CheckFailed, MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Codes, row_blocks
from macsim.flow.duration import announce, stepping_seconds
from macsim.flow.progress import Progress
from macsim.kernels import prepare
from macsim.network import IntegerNetwork, MacStage

#: The operands and sums of one layer.
MAX_ELEMENTS = 2**28
# Roughly what it takes to prepare the kernel that checks one group.
_GROUP_SECONDS = 4e-4


def step_products(
    gemms: Sequence[Gemm],
    arch: Arch,
    cycles: Sequence[int],
    every: bool,
    window: range | None,
    max_hours: float,
    progress: Progress,
) -> tuple[list[int], Trace | None]:
    """Each layer's counted clocks and the trace, given the closed form's `cycles`.

    Without `every`, only the layer in which `window` starts is stepped.
    """
    starts = [0, *itertools.accumulate(cycles)]
    traced = None
    if window is not None:
        check_window(window, starts[-1])
        traced = int(np.searchsorted(starts, window.start, "right")) - 1
    chosen = [number for number in range(len(gemms)) if every or number == traced]
    total = sum(cycles[number] for number in chosen)
    instead = "leave out --values and the trace for the same counts at once"
    setup = _GROUP_SECONDS * sum(gemms[number].groups for number in chosen)
    step = announce(total, stepping_seconds(arch, total) + setup, max_hours, instead)
    for gemm in (gemms[number] for number in chosen):
        if (size := gemm.groups * (gemm.k * (gemm.m + gemm.n) + gemm.m * gemm.n)) > MAX_ELEMENTS:
            raise MacsimError(
                f"layer {gemm.name!r} has {size:,} operands and sums, and at most "
                f"{MAX_ELEMENTS:,} can be stepped; split it, or {instead}"
            )

    counted, trace, done = list(cycles), None, 0
    # The traced layer goes first, so that a trace that is too long is refused at once.
    for number in sorted(chosen, key=lambda number: number != traced):
        start, clocks = starts[number], None
        if window is not None and number == traced:
            clocks = range(window.start - start, window.stop - start)

        def report(share: float, done: int = done, clocks: int = cycles[number]) -> None:
            progress(step, (done + share * clocks) / total)

        counted[number], seen = _step(gemms[number], arch, number, clocks, report)
        if seen is not None:
            first = start + seen.clocks.start
            trace = replace(seen, clocks=range(first, first + len(seen.clocks)))
        done += cycles[number]
    return counted, trace


def _step(
    gemm: Gemm, arch: Arch, seed: int, trace: range | None, progress: Callable[[float], None]
) -> tuple[int, Trace | None]:
    rng, mac = np.random.default_rng(seed), Mac(Format(gemm.widths.x), Format(gemm.widths.w))
    x, w = (
        rng.integers(format.min, format.max, (gemm.groups, *shape), format.dtype, endpoint=True)
        for format, shape in ((mac.x, (gemm.m, gemm.k)), (mac.w, (gemm.k, gemm.n)))
    )
    if not isinstance(arch, Vector):
        run = run_gemm(x, w, mac, arch, trace=trace, progress=progress)
        for group in range(gemm.groups):
            _check(gemm, x[group], w[group], mac, run.sums[group])
        return run.cycles, run.trace
    cycles, seen = 0, None
    for group in range(gemm.groups):
        network = IntegerNetwork(Encoding(mac.x, channels=gemm.k), [MacStage(w[group], None, mac)])
        schedule, clocks = VectorSchedule(network, arch), None
        if trace is not None and 0 <= trace.start - cycles < schedule.timing(gemm.m).cycles:
            clocks = range(trace.start - cycles, trace.stop - cycles)

        def report(share: float, group: int = group) -> None:
            progress((group + share) / gemm.groups)

        rows = run_vector(schedule, x[group], trace=clocks, progress=report)
        _check(gemm, x[group], w[group], mac, rows.codes)
        if trace is not None and rows.trace is not None:
            length = len(rows.trace.clocks)
            seen = replace(rows.trace, clocks=range(trace.start, trace.start + length))
        cycles += rows.timing.cycles
    return cycles, seen


def _check(gemm: Gemm, x: Codes, w: Codes, mac: Mac, sums: Codes) -> None:
    dot = prepare(w, mac)
    wrong = sum(np.count_nonzero(dot(x[part]) != sums[part]) for part in row_blocks(x, gemm.n))
    if wrong:
        raise CheckFailed(
            f"in layer {gemm.name!r}, {wrong:,} stepped sums differ from the kernels'"
        )
