"""A proof by simulating every row, which needs no solver."""

import re

from macsim.flow import stimulus
from macsim.flow.designs import Design
from macsim.flow.progress import Progress
from macsim.flow.proof.verdict import Subject, Verdict
from macsim.flow.simulators import AMARANTH, ICARUS, choose_simulator
from macsim.flow.vectors import Answers
from macsim.network import golden

MOST_ROWS = 2**16
#: The longest simulation that is started, by the simulators' fixed estimates.
MOST_SECONDS = 20.0


def exhaust(design: Design, progress: Progress, simulator: str = "auto") -> Verdict:
    """Whether the design gives the golden model's output on each of its input rows."""
    network = design.network
    format = network.input.format
    count = stimulus.count_rows(format, network.inputs)
    chosen = choose_simulator(simulator, ICARUS.seconds(design, min(count, MOST_ROWS)))
    covers: Subject = "amaranth" if chosen is AMARANTH else "verilog"
    if count > MOST_ROWS or chosen.seconds(design, count) > MOST_SECONDS:
        return Verdict("not proved", "simulation", covers, "there are too many rows to simulate")
    rows = stimulus.every_row(format, network.inputs)
    vectors, _ = design.vectors(Answers.of(network, rows, golden.apply))
    mismatches, first = chosen.run(design, vectors, progress)
    if mismatches:
        number = re.search(r"row (\d+)", first)
        row = rows[int(number[1])].tolist() if number and int(number[1]) < count else None
        return Verdict("refuted", "simulation", covers, first, row)
    detail = f"all {count:,} rows give the golden model's output in {chosen.name.title()}"
    if design.clocked:
        detail += ", in one order and under one pattern of stalls"
    return Verdict("proved", "simulation", covers, detail)
