"""The measurements behind `bench.kernels`. Each checks its results before it times them."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import macsim as ms
from macsim.timing import compare, wait_until_idle
from macsim.timing.peers import apy_codes, limited_to
from macsim.timing.problem import Problem
from macsim.timing.reference import mismatch, reference
from macsim.timing.settings import Shape

SMALL, LARGE = (16, 64, 32, 32, 5), (784, 256, 256, 10)


@dataclass(frozen=True)
class Settings:
    shape: Shape
    large_shape: Shape
    network_rows: int
    threads: int
    rounds: int
    seed: int


@dataclass(frozen=True)
class Outcome:
    """`value` is what the floor and the goal apply to, or None if it could not be measured."""

    value: float | None
    ours: str = ""
    theirs: str = ""


def _require(wrong: str, who: str = "macsim") -> None:
    if wrong:
        raise ms.CheckFailed(f"{who} is wrong: {wrong}")


def _best_seconds(calls: dict[str, Callable[[], object]], settings: Settings) -> dict[str, float]:
    settle = wait_until_idle if settings.threads > 1 else lambda: None
    timings = compare(calls, settings.rounds, settle=settle)
    return {name: timing.best for name, timing in timings.items()}


def product(mac: ms.Mac, peer: str, settings: Settings, extremes: bool = True) -> Outcome:
    [race] = ms.bench(
        mac,
        settings.shape,
        ["macsim", peer],
        settings.threads,
        rounds=settings.rounds,
        seed=settings.seed,
        extremes=extremes,
    ).races
    ours, theirs = race["macsim"], race[peer]
    _require(ours.reason)
    mine = f"{ours.gmacs:.4g} GMAC/s by {ours.name}, {ours.gmacs / race.peak:.0%} of peak"
    if theirs.status != "right":
        return Outcome(None, mine, f"{peer}: {theirs.reason}")
    return Outcome(ours.gmacs / theirs.gmacs, mine, f"{theirs.gmacs:.4g} by {theirs.label}")


def stepwise(settings: Settings) -> Outcome:
    """APyTypes does not saturate each step, so the sums must be able to overflow, and yet not.

    These weights can reach about 512 codes an input, of which the accumulator holds at most half.
    """
    bits = max((512 * settings.shape.inputs).bit_length() - 1, 12)
    return product(ms.Mac("s8.4", "s8.4", ms.Format(bits, 4)), "apytypes", settings, extremes=False)


def quantize(settings: Settings) -> Outcome:
    """APyTypes wraps and rounds ties away, so the values are in range and hold no ties."""
    from apytypes import APyFixedArray

    values = np.random.default_rng(settings.seed).uniform(-7.9, 7.9, settings.shape[:2])
    expected = np.rint(values * 16).astype(np.int8)
    calls = {
        "macsim": partial(ms.quantize, values, ms.Format(8, 4)),
        "from_array": partial(APyFixedArray.from_array, values, bits=8, frac_bits=4),
        "from_float": partial(APyFixedArray.from_float, values, bits=8, frac_bits=4),
    }
    for name, call in calls.items():
        _require(mismatch(call() if name == "macsim" else apy_codes(call()), expected), name)
    with limited_to(settings.threads):
        seconds = _best_seconds(calls, settings)
    ours, theirs = seconds.pop("macsim"), min(seconds.values())
    rates = (f"{values.size / taken / 1e6:,.0f}" for taken in (ours, theirs))
    return Outcome(theirs / ours, f"{next(rates)} million values/s", f"{next(rates)} by APyTypes")


def _converted(sizes: Sequence[int], bits: int, seed: int) -> tuple[ms.Network, np.ndarray]:
    """A random network, and the rows that it was calibrated on."""
    from bench.networks import relu_model

    rng = np.random.default_rng(seed)
    model, calibration = relu_model(sizes, rng), rng.standard_normal((1000, sizes[0]), np.float32)
    return ms.convert(model, calibration, bits=bits, max_drop=np.inf), calibration


def _require_golden(net: ms.Network, x: np.ndarray, outputs: np.ndarray) -> None:
    sample = np.unique(np.linspace(0, len(x) - 1, 16, dtype=int))
    if not np.array_equal(outputs[sample], net.run(x[sample], "golden")):
        _require("its outputs differ from the golden model's")


def network(sizes: Sequence[int], bits: int, rows: int | None, settings: Settings) -> Outcome:
    from bench.networks import finalists

    net, calibration = _converted(sizes, bits, settings.seed)
    rows = rows or settings.network_rows
    x = np.random.default_rng(settings.seed + 1).standard_normal((rows, sizes[0]), np.float32)
    _require_golden(net, x, net.run(x))
    peers = finalists(net.model, calibration, x, settings.threads)
    seconds = _best_seconds({"macsim": partial(net.run, x), **peers}, settings)
    ours, fastest = seconds.pop("macsim"), min(seconds, key=seconds.__getitem__)

    def speed(taken: float) -> str:
        return f"{taken * 1e6:.2f} us" if rows == 1 else f"{rows / taken / 1e6:.3g} million rows/s"

    return Outcome(seconds[fastest] / ours, speed(ours), f"{speed(seconds[fastest])} by {fastest}")


def two_threads(settings: Settings) -> Outcome:
    problem = Problem.random(ms.Mac("s8", "s8"), settings.large_shape, settings.seed)
    calls = {
        str(count): partial(ms.prepare(problem.weights, problem.mac, threads=count), problem.x)
        for count in (1, 2)
    }
    with limited_to(1):  # No thread of BLAS is then left spinning.
        expected = reference(problem)
    for call in calls.values():
        _require(mismatch(call(), expected))
    one, two = _best_seconds(calls, settings).values()
    rates = (f"{problem.shape.macs / taken / 1e9:.4g}" for taken in (two, one))
    return Outcome(one / two, f"{next(rates)} GMAC/s", f"{next(rates)} on one thread")


def first_result(settings: Settings) -> Outcome:
    """Seconds from starting Python to its exit: the slower of a product and a saved network."""
    net, x = _converted(SMALL, 8, settings.seed)
    with tempfile.TemporaryDirectory() as folder:
        net.save(path := Path(folder, "net.macsim"))
        jobs = {
            "product": "ms.matmul([[1, 2]], [[3], [4]], ms.Mac('s8', 's8')).tolist() == [[11]]",
            "network": f"ms.load({str(path)!r}).run({x[:1].tolist()}).tolist() == "
            f"{net.run(x[:1], 'golden').tolist()}",
        }

        def start(name: str) -> None:
            script = f"import macsim as ms; assert {jobs[name]}"
            if subprocess.run([sys.executable, "-c", script], timeout=300).returncode:
                _require(f"a new process failed to run a {name}")

        # The timer's first call, which it keeps apart, fills the cache.
        timings = compare({name: partial(start, name) for name in jobs}, min(settings.rounds, 3))
    seconds = {name: timing.median for name, timing in timings.items()}
    shown = ", ".join(f"{name} {taken:.2f} s" for name, taken in seconds.items())
    return Outcome(max(seconds.values()), shown)


def memory(settings: Settings, rows: int = 4_000_000) -> Outcome:
    """Megabytes by which the process's peak grows in a call, less the output."""
    import resource

    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    net, calibration = _converted(SMALL, 8, settings.seed)
    net.run(calibration)
    # The input outweighs all that compiling has freed, so the peak so far is the present size.
    x = np.random.default_rng(settings.seed + 1).standard_normal((rows, SMALL[0]), np.float32)
    before = peak()
    outputs = net.run(x)
    extra = max(peak() - before - outputs.nbytes, 0)
    _require_golden(net, x, outputs)
    return Outcome(extra / 1e6, f"{rows:,} rows, {(x.nbytes + outputs.nbytes) / 1e6:.0f} MB in all")
