"""What a contender is, and those that are not peers: plain loops, macsim's kernels and users'."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from macsim import kernels
from macsim.errors import MacsimError
from macsim.fixed import Mac
from macsim.fixed.arrays import Codes
from macsim.network import golden
from macsim.timing.loops import plain_loop
from macsim.timing.problem import Problem
from macsim.timing.settings import MAX_ELEMENTS

Kind: TypeAlias = Literal["macsim", "loop", "peer", "own"]
Call: TypeAlias = Callable[[], Any]
#: Puts `x` in a contender's own form, which is not timed, and gives the call that is.
Bind: TypeAlias = Callable[[Codes], Call]


class Prepares(Protocol):
    def prepare(self, weights: Codes, mac: Mac, /) -> Callable[[Codes], ArrayLike]: ...


OwnKernel: TypeAlias = Callable[[Codes, Codes, Mac], ArrayLike] | Prepares


class Inapplicable(Exception):
    """Why a contender cannot take a problem."""


@dataclass(frozen=True)
class Contender:
    """One way to compute a product. Of several with one name, the fastest right one is shown.

    `prepare` takes a problem and the number of threads. `codes` reads a call's result, untimed.
    A contender that would be too slow even on one row gets `row_macs` MACs' worth of neurons.
    A `steady` one runs at the same rate on any number of rows, so a few will do.
    """

    name: str
    kind: Kind
    prepare: Callable[[Problem, int], Bind]
    detail: str = ""
    codes: Callable[[Any], ArrayLike] = lambda result: result
    row_macs: int = MAX_ELEMENTS
    threaded: bool = True
    steady: bool = False


def absent(name: str, kind: Kind, reason: str) -> Contender:
    def refuse(problem: Problem, threads: int) -> Bind:
        raise Inapplicable(reason)

    return Contender(name, kind, refuse)


def _binding(run: Callable[[Codes], object]) -> Bind:
    return lambda x: partial(run, x)


def _golden(problem: Problem, threads: int) -> Bind:
    columns, mac = problem.weights.T.tolist(), problem.mac

    def bind(x: Codes) -> Call:
        rows = x.tolist()
        return lambda: [[golden.dot(row, column, mac) for column in columns] for row in rows]

    return bind


def _loop(problem: Problem, threads: int, scalar: bool) -> Bind:
    run = plain_loop(problem.weights, problem.mac, lossless=problem.lossless, scalar=scalar)
    return _binding(run)


def loops(problem: Problem) -> list[Contender]:
    loop = partial(Contender, kind="loop", threaded=False, steady=True)
    return [
        loop(
            "golden",
            prepare=_golden,
            detail="Python",
            codes=partial(np.array, dtype=object),
            row_macs=2**15 if problem.mac.acc else 2**18,
        ),
        loop("scalar", prepare=partial(_loop, scalar=True), detail="Numba"),
        loop("autovector", prepare=partial(_loop, scalar=False), detail="Numba"),
    ]


def strategy(name: str) -> Contender:
    def prepare(problem: Problem, threads: int) -> Bind:
        return _binding(
            kernels.prepare(problem.weights, problem.mac, strategy=name, threads=threads)
        )

    return Contender(name, "macsim", prepare)


def own(name: str, kernel: OwnKernel) -> Contender:
    packs = getattr(kernel, "prepare", None)
    if not callable(packs or kernel):
        raise MacsimError(
            f"the kernel {name!r} cannot be called; give a function of (x, weights, mac), "
            "or an object with prepare(weights, mac)"
        )

    def prepare(problem: Problem, threads: int) -> Bind:
        if packs:
            return _binding(packs(problem.weights, problem.mac))
        assert callable(kernel)
        return lambda x: partial(kernel, x, problem.weights, problem.mac)

    return Contender(name, "own", prepare)
