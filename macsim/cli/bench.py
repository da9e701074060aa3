"""The command that checks and times MAC kernels."""

import json as json_text
from pathlib import Path
from typing import Annotated

from typer import Option

from macsim.cli import options
from macsim.errors import CheckFailed

# The library's defaults, repeated here so that `--help` imports nothing. A test compares them.
SHAPE = "1000x512x512"
ROUNDS = 5


def bench(
    format: Annotated[
        list[str] | None,
        Option(
            "--format",
            metavar="X[:W]",
            help="The formats of x and the weights, such as s8, u8:s4 or bipolar. "
            "By default, several widths.",
        ),
    ] = None,
    acc: Annotated[
        list[str] | None,
        Option(metavar="FORMAT", help="An accumulator that rounds and overflows, or `exact`."),
    ] = None,
    rounding: Annotated[
        list[str] | None, Option(metavar="MODE", help="For --acc. By default, half_even.")
    ] = None,
    overflow: Annotated[
        list[str] | None, Option(metavar="MODE", help="For --acc. By default, saturate.")
    ] = None,
    shape: Annotated[
        list[str] | None, Option(metavar="ROWSxINPUTSxNEURONS", help=f"By default, {SHAPE}.")
    ] = None,
    kernel: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A name from the table, or macsim (its choice), strategies, loops or peers. "
            "By default, all.",
        ),
    ] = None,
    threads: Annotated[
        list[int] | None, Option(metavar="N", help="For every side alike. By default, 1.")
    ] = None,
    rounds: Annotated[int, Option(metavar="N", help="How often to time each kernel.")] = ROUNDS,
    seed: Annotated[int, Option(metavar="N", help="For the random operands.")] = 0,
    extremes: Annotated[
        bool, Option(help="Include two rows that reach the highest and lowest sums.")
    ] = True,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a picture: .png, .svg or .pdf.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Check and time MAC kernels on this processor, beside NumPy and other libraries.

    The options from --format to --threads may be repeated, and every combination runs.

    Example: macsim bench --format s8 --format u4:s4 --shape 1x512x512 --plot bench.png
    """
    from macsim.report import races
    from macsim.report.terminal import progress_on_stderr, say, show
    from macsim.timing import suite
    from macsim.timing.settings import combine_macs
    from macsim.writers.figures import check_figure

    macs = combine_macs(format or [], acc or [], rounding or [], overflow or [])
    if plot:
        check_figure(plot)
    with progress_on_stderr() as progress:
        results = suite.bench(
            macs,
            shape or SHAPE,
            kernel or None,
            threads or 1,
            rounds=rounds,
            seed=seed,
            extremes=extremes,
            progress=progress,
        )
    if plot:
        from macsim.report.race_plot import save_plot

        save_plot(results, plot)
    if json:
        print(json_text.dumps(results.report(), indent=2))
    else:
        for section in races.sections(results):
            show(section)
        if plot:
            say(f"Plot: {plot}")
    if results.faults:
        raise CheckFailed(races.faults(results))
