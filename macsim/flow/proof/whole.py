"""Runs the methods of proof on a design, and says what they cover together."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from macsim.arch import AnyArch, Unrolled, UnrolledSchedule, parse_arch
from macsim.errors import MacsimError
from macsim.flow.progress import Progress, silent

if TYPE_CHECKING:
    from macsim.flow.designs import Design
    from macsim.flow.summary import Report

#: The seconds that the SAT solver may take.
TIME_LIMIT = 60.0


def check_provable(arch: AnyArch | str) -> None:
    """Refuse an architecture whose weights are not part of its logic. This does no other work."""
    if not isinstance(unit := parse_arch(arch), Unrolled):
        raise MacsimError(
            f"cannot prove a design on {unit}, which reads its weights from memory over many "
            "clocks; use --arch unrolled, or leave out --prove"
        )


def prove(
    design: "Design",
    progress: Progress = silent,
    *,
    simulator: str = "auto",
    time_limit: float = TIME_LIMIT,
) -> "Report":
    """`proved`, and under `proof` what each method found, for each layer and for the whole.

    The design is `proved` if some method covers every layer and none refutes it.
    """
    from macsim.flow.proof.exhaustion import exhaust
    from macsim.flow.proof.graph import prove_graph
    from macsim.flow.proof.sat import solve

    network, schedule = design.network, design.schedule
    check_provable(schedule.arch)
    assert isinstance(schedule, UnrolledSchedule)
    layers = prove_graph(network, schedule.circuit, progress)
    whole = [exhaust(design, progress, simulator)]
    if whole[0].status == "not proved" or (whole[0].status, whole[0].covers) == (
        "proved",
        "amaranth",
    ):
        whole.append(solve(design, progress, time_limit))
    refuted = [one for one in (*whole, *layers) if one.status == "refuted"]
    covers = [one.covers for one in whole if one.status == "proved"]
    if all(one.status == "proved" for one in layers):
        covers.insert(0, "graph")
    proved = bool(covers) and not refuted
    return {
        "proved": proved,
        "proof": {
            "status": "refuted" if refuted else "proved" if proved else "not proved",
            "covers": covers if proved else [],
            "clocked": design.clocked,
            "counterexample": next(filter(None, (one.counterexample for one in refuted)), None),
            "layers": [
                {"name": layer.dense.name, **asdict(verdict)}
                for layer, verdict in zip(network.layers, layers, strict=True)
            ],
            "whole": [asdict(verdict) for verdict in whole],
        },
    }
