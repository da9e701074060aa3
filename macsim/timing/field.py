"""Which contenders take part, from the names that a user gives."""

from collections.abc import Collection, Mapping, Sequence

from macsim import kernels
from macsim.errors import MacsimError
from macsim.timing.contenders import Contender, OwnKernel, absent, loops, own, strategy
from macsim.timing.peers import peers
from macsim.timing.problem import Problem

#: Names that stand for the chosen strategy, or for every contender of a kind.
GROUPS = {"macsim": None, "strategies": "macsim", "loops": "loop", "peers": "peer"}

_REFUSED = "not for these operands on this processor"


def applicable(problem: Problem) -> list[str]:
    """The strategies that are exact for a problem on this processor, the chosen one first."""
    return [one.name for one in kernels.strategies(problem.weights, problem.mac)]


def field(
    problem: Problem,
    strategies: Sequence[str],
    known: Collection[str],
    wanted: Sequence[str] | None,
    users: Mapping[str, OwnKernel],
) -> list[Contender]:
    """The `wanted` contenders, or all, and the `users`. Of the `known` strategies, some apply."""
    built_in = [
        *map(strategy, strategies),
        *(absent(name, "macsim", _REFUSED) for name in known if name not in strategies),
        *loops(problem),
        *peers(problem),
    ]
    names = [*GROUPS, *dict.fromkeys(one.name for one in built_in)]
    for name in users:
        if not isinstance(name, str) or name in ("", *names):
            raise MacsimError(f"your kernel cannot be called {name!r}; give it a name of its own")
    if wanted is not None:
        for name in wanted:
            if name not in (*names, *users):
                raise MacsimError(
                    f"no kernel named {name!r} runs these formats on this processor; "
                    f"use one of {', '.join(names)}"
                )
        picked = {strategies[0] if name == "macsim" else name for name in wanted}
        kinds = {GROUPS.get(name) for name in wanted}
        built_in = [one for one in built_in if one.name in picked or one.kind in kinds]
    return [*built_in, *(own(name, kernel) for name, kernel in users.items())]
