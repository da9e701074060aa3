"""The command that takes a built folder to a bitstream."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from macsim.cli import options


def synth(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A folder that build, demo, neuron or train wrote.")
    ],
    device: Annotated[
        str | None,
        Option(
            "--device",
            metavar="NAME",
            help="up5k, hx8k, ecp5-25k, ecp5-85k or xc7. By default the one that the folder was "
            "built for, or else the board's, or up5k.",
        ),
    ] = None,
    board: options.Board = None,
    baud: options.Baud = None,
    clock: Annotated[
        float | None, Option(metavar="MHZ", help="A target. Missing it is exit status 1.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The placer's seed.")] = 1,
    check_netlist: Annotated[
        bool, Option("--check-netlist", help="Run the folder's testbench on the netlist.")
    ] = False,
    pack_only: Annotated[
        bool, Option("--pack-only", help="Count the cells, and skip placing and routing.")
    ] = False,
    no_abc: Annotated[
        bool, Option("--no-abc", help="On iCE40, skip the logic optimiser: quicker, but larger.")
    ] = False,
    time_limit: Annotated[
        float, Option(metavar="SECONDS", help="The longest that one tool may run.")
    ] = 1800,
    tools: Annotated[
        Literal["auto", "yowasp", "path"],
        Option(help="Where the tools come from. auto prefers YoWASP to PATH."),
    ] = "auto",
    json: options.Json = False,
) -> None:
    """Synthesize a built design for an FPGA: area, clock rate and a bitstream.

    Example: macsim synth out/demo --device up5k --clock 24
    """
    from macsim.cli.output import conclude
    from macsim.errors import CheckFailed, MacsimError
    from macsim.flow.synthesis.folder import SynthesisFailed, synthesize
    from macsim.flow.synthesis.tools import ending_on_signals
    from macsim.report.boards import board_lines
    from macsim.report.synthesis import synthesis_sections, written
    from macsim.report.terminal import progress_on_stderr

    if board is None and baud is not None:
        raise MacsimError("--baud is the rate of a board's serial line; give --board too")
    if board is not None and (clock is not None or check_netlist or pack_only or no_abc):
        raise MacsimError(
            "a board fixes the clock and needs a whole bitstream; leave out --clock, "
            "--check-netlist, --pack-only and --no-abc, or else --board"
        )
    shared: dict[str, Any] = {
        "device": device,
        "seed": seed,
        "time_limit": time_limit,
        "tools": tools,
    }
    try:
        with ending_on_signals(), progress_on_stderr() as progress:
            if board is None:
                report = synthesize(
                    folder,
                    clock=clock,
                    check_netlist=check_netlist,
                    pack_only=pack_only,
                    abc=not no_abc,
                    progress=progress,
                    **shared,
                ).report
            else:
                from macsim.flow.board_build import build_board

                report = build_board(folder, board, baud=baud, progress=progress, **shared)
    except SynthesisFailed as error:
        report = error.result.report
    if board is None:
        lines = written(report, folder / "synth" / report["device"])
    else:
        lines = board_lines(report, folder / "board")
    conclude(report, json, lambda: synthesis_sections(report), lines)
    if report["failure"]:
        raise CheckFailed(report["failure"])
