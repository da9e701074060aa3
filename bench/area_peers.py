"""Any network as da4ml and alkaid build it, and the fewest cells that either of them needs."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench.area_tools import cached, packed_cells
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.modes import Rounding, rounding_offsets
from macsim.network import IntegerNetwork, MacStage, Requantize, Thresholds, golden

PYTHON = os.environ.get("MACSIM_PEERS_PYTHON", sys.executable)
SCRIPT = Path(__file__).with_name("area_peer_script.py")
SETTINGS: dict[str, dict[str, Any]] = {
    "da4ml": {"hardware": [1, -1, -1], "options": {}},
    "alkaid": {"hardware": [1, 1, -1], "options": {"binary_lut_width": 4}, "ternary": False},
}


def _plain(stage: Requantize) -> tuple[Requantize, dict[str, Any]]:
    """The peers round down or half up. Any other mode becomes half up, which costs them less."""
    rounding: Rounding = "floor" if stage.rounding == "floor" else "half_up"
    zero, unit = stage.output.zero_point, 2.0**-stage.shift
    if ((stage.multiplier != stage.negative_multiplier) & (stage.low < zero)).any():
        raise MacsimError("the peers are not compared on an activation with two slopes")
    half = np.array([rounding_offsets(rounding, shift)[0] for shift in stage.shift.tolist()])
    fields = {
        "slope": stage.multiplier * unit,
        "offset": zero + half * unit,
        "low": stage.low,
        "high": stage.high,
    }
    plain = Requantize(
        stage.multiplier, stage.shift, stage.output, rounding, None, stage.low, stage.high
    )
    return plain, {name: column.tolist() for name, column in fields.items()}


def _job(network: IntegerNetwork) -> dict[str, Any]:
    """The stages up to the scores, and rows to check. A code is `base + spacing * peer's value`."""

    def counted(format: Format) -> tuple[int, int]:
        return format.min, format.spacing

    format = network.input.format
    steps = np.random.default_rng(0).integers(0, format.levels, (64, network.inputs))
    steps[:16] = steps[:16] % 2 * (format.levels - 1)
    codes: Any = format.min + steps * format.spacing
    base, spacing = counted(format) if format.bipolar else (0, 1)
    job: dict[str, Any] = {
        "low": (format.min - base) // spacing,
        "high": (format.max - base) // spacing,
        "rows": ((codes - base) // spacing).tolist(),
        "stages": [],
    }
    for stage in network.stages[: len(network.stages) - network.head_stages]:
        if isinstance(stage, MacStage) and stage.mac.acc is None:
            weights = stage.weights.astype(np.int64)
            bias = stage.bias + base * weights.sum(axis=0)
            fields = {"weights": (weights * spacing).tolist(), "bias": bias.tolist()}
            base, spacing = 0, 1
        elif isinstance(stage, Thresholds) and (base, spacing) == (0, 1):
            fields = {"thresholds": stage.thresholds.tolist()}
            base, spacing = counted(stage.output.format)
        elif isinstance(stage, Requantize) and (base, spacing) == (0, 1):
            stage, fields = _plain(stage)
        else:
            raise MacsimError(f"the peers are not compared on a {type(stage).__name__} here")
        job["stages"].append(fields)
        codes = golden.apply(stage, codes)
    return job | {"outputs": ((codes - base) // spacing).tolist()}


def peer_verilog(network: IntegerNetwork, peer: str, python: str = PYTHON, depth: int = 0) -> str:
    """The peer's Verilog up to the network's scores, once its model has matched the golden one."""
    job = _job(network) | SETTINGS[peer] | {"peer": peer, "depth": depth}

    def compute(folder: Path) -> str:
        (folder / "job.json").write_text(json.dumps(job))
        done = subprocess.run(
            [python, "-P", str(SCRIPT), str(folder)], capture_output=True, text=True, timeout=1800
        )
        if done.returncode:
            raise MacsimError(f"{peer} failed in {python}: {done.stderr.strip()[-600:]}")
        return (folder / "design.v").read_text()

    return str(cached((job, python), compute))


def peer_cells(
    network: IntegerNetwork, family: str = "ice40", python: str = PYTHON, *, abc: bool = True
) -> dict[str, int]:
    """Each peer's packed logic cells for a `Network`, up to its scores and with no registers."""
    return {
        peer: packed_cells(peer_verilog(network, peer, python), family, peer=True, abc=abc)
        for peer in SETTINGS
    }


def best_peer_cells(
    network: IntegerNetwork, family: str = "ice40", python: str = PYTHON, *, abc: bool = True
) -> int:
    return min(peer_cells(network, family, python, abc=abc).values())
