"""Builds one network with da4ml or alkaid. It runs in their interpreter, which has no macsim.

    python area_peer_script.py FOLDER

FOLDER/job.json holds the network, rows with their exact outputs, the peer and its settings. The
peer's own model must give those outputs. Its Verilog goes to FOLDER/design.v, with the top `top`.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def requantize(x: Any, stage: dict[str, Any]) -> Any:
    x = x * np.array(stage["slope"]) + np.array(stage["offset"])
    low, high = np.array(stage["low"]), np.array(stage["high"])
    whole = np.log2(np.maximum(high, 0) + 1)
    if (whole % 1 == 0).all() and ((low == 0) | (low == -high - 1)).all():
        x = x.relu() if (low == 0).all() else x
        return x.quantize((low < 0).astype(int), whole.astype(int), 0, "SAT", "TRN")
    return np.minimum(np.maximum(x.quantize(f=0), low), high)


def traced(job: dict[str, Any]) -> Any:
    trace = importlib.import_module(f"{job['peer']}.trace")
    array = trace.FVArray if job["peer"] == "alkaid" else trace.FixedVariableArray
    ones = np.ones(len(job["rows"][0]))
    x = inputs = array.from_lhs(
        job["low"] * ones,
        job["high"] * ones,
        ones,
        trace.HWConfig(*job["hardware"]),
        solver_options=job["options"],
    )
    for stage in job["stages"]:
        if "weights" in stage:
            x = x @ np.array(stage["weights"], float) + np.array(stage["bias"], float)
        elif "thresholds" in stage:
            first, *others = np.array(stage["thresholds"], float).T
            x = sum((x >= level for level in others), x >= first)
        else:
            x = requantize(x, stage)
    finish = trace.trace if job["peer"] == "alkaid" else trace.comb_trace
    return finish(inputs, x, keep_dead_inputs=True)


def write(job: dict[str, Any], logic: Any, folder: Path) -> None:
    """With `depth`, the design has that many stages of logic, between registers."""
    model = importlib.import_module(f"{job['peer']}.codegen").RTLModel
    depth = job["depth"]
    if job["peer"] == "alkaid":
        model(logic, folder, "top", n_stages=depth or -1, ternary_fuse=job["ternary"]).write()
        return
    if depth:
        split = importlib.import_module("da4ml.trace").to_pipeline
        cutoffs = np.linspace(1 / depth, 1.1, 60) * max(logic.latency)
        pipelines = (split(logic, float(cutoff), verbose=False) for cutoff in cutoffs)
        logic = next(one for one in pipelines if len(one.solutions) <= depth)
    model(logic, "top", folder).write()


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    logic = traced(job)
    if not np.array_equal(logic.predict(np.array(job["rows"], float), 1), job["outputs"]):
        sys.exit(f"error: {job['peer']} gives other outputs than the golden model")
    write(job, logic, folder / "project")
    source = folder / "project" / "src"
    for memory in source.rglob("*.mem"):
        (folder / memory.name).write_bytes(memory.read_bytes())
    # Yosys cannot read da4ml's table module, which these designs do not use.
    unused = ("lookup_table.v", "top_wrapper.v")
    files = [path for path in sorted(source.rglob("*.v")) if path.name not in unused]
    (folder / "design.v").write_text("\n".join(path.read_text() for path in files))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
