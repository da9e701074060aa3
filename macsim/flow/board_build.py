"""Takes a built folder to a board's bitstream, and publishes that in its `board/`."""

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from macsim.arch.devices import Device
from macsim.arch.link import DEFAULT_BAUD, Greeting
from macsim.errors import MacsimError
from macsim.flow.board_top import core_of, top_name, top_verilog
from macsim.flow.boards import Board, find_board, sold_with
from macsim.flow.loading import PathLike
from macsim.flow.progress import Progress, silent
from macsim.flow.summary import Report
from macsim.flow.synthesis.folder import (
    Synthesis,
    SynthesisFailed,
    advice_for,
    describe_synthesis,
    network_sha256,
)
from macsim.flow.synthesis.implementation import DoesNotFit, Options, implement_in, write_rerun
from macsim.flow.synthesis.parts import TOOLCHAINS
from macsim.flow.synthesis.source import Source
from macsim.flow.synthesis.tools import TIME_LIMIT, Runner, ToolFailed
from macsim.hdl.bridge import LOAD_PORT
from macsim.hdl.uart import divisor_for
from macsim.readers.network import read_network
from macsim.writers.files import MANIFEST, staged_folder

_BLOCK_RAM_BYTES = {"ice40": 512, "ecp5": 2048}


def check_board(board: str, device: str | Device | None = None, baud: int | None = None) -> Board:
    """Refuse now, before a long build, settings that `build_board` would refuse later."""
    found = find_board(board, device)
    divisor_for(found.clock_hz, DEFAULT_BAUD if baud is None else baud)
    return found


def build_board(
    folder: PathLike,
    board: str,
    *,
    device: str | Device | None = None,
    baud: int | None = None,
    seed: int = 1,
    time_limit: float = TIME_LIMIT,
    tools: str = "auto",
    progress: Progress = silent,
) -> Report:
    """Wrap the verified Verilog in `folder` in a UART bridge, and pack a bitstream for `board`.

    The report has the keys of `synthesize`'s, with the bridge counted in. If the design does not
    fit or misses the board's clock, `SynthesisFailed` holds the report, and no bitstream is kept.
    The device is by default the one that the folder was built for, if the board comes with it.
    No physical board has been tried.
    """
    source = Source.read(Path(folder))
    if device is None and sold_with(board, source.device):
        device = source.device
    target, baud = check_board(board, device, baud), int(DEFAULT_BAUD if baud is None else baud)
    options = Options(
        constraints=target.constraints,
        package=target.package,
        clock_mhz=target.clock_hz / 1e6,
        seed=seed,
        time_limit=time_limit,
        tools=tools,
    )
    source = _verified(source)
    core, network = (
        core_of(source.verilog, source.top),
        read_network(Path(folder, "network.macsim")),
    )
    arch = source.report.get("arch", "unrolled:0")  # A neuron's report names none.
    greeting = Greeting.of(
        network, arch, target.window, loadable=hasattr(core, f"{LOAD_PORT}_tdata")
    )
    place, top = source.folder / "board", top_name(core)
    with staged_folder(place) as work:
        runner = Runner(work, time_limit, tools, progress)
        while True:
            progress("Generating the bridge")
            bridge, result, failure = top_verilog(core, network, greeting, target, baud), None, None
            runner.write(f"{top}.v", bridge)
            try:
                result = implement_in(runner, source.verilog + bridge, top, target.device, options)
                failure = _too_slow(result.fmax_mhz, target)
            except DoesNotFit as error:
                # A shorter FIFO only costs speed, so it gives way to the design's own memories.
                least = Greeting.of(network, arch, _BLOCK_RAM_BYTES[target.device.family]).window
                if set(error.result.excess) == {"block_rams"} and least < greeting.window:
                    greeting = replace(greeting, window=least)
                    continue
                advice = advice_for(source, target.device)
                result, failure = error.result, f"with the bridge, {error}. {advice}"
            except ToolFailed as error:
                failure = str(error).replace(str(work), str(place))
            break
        write_rerun(runner)
        report = describe_synthesis(source, target.device, options, result, None, failure)
        report |= _describe(target, baud, greeting, runner)
        report["network_sha256"] = network_sha256(source.folder)
        going, coming = greeting.packings(network)
        by_line = baud / 10 / max(going.row_bytes, coming.row_bytes)
        by_design = target.clock_hz / (source.cycles_per_row or 1)
        report["rows_per_second"] = None if failure else round(min(by_line, by_design), 1)
        if failure:
            (work / TOOLCHAINS[target.device.family].bitstream).unlink(missing_ok=True)
            report |= dict.fromkeys(("bitstream", "flash", "run"))
        else:
            report |= _commands(Path(), Path(".."), report["bitstream"], target, baud)
        runner.write("report.json", json.dumps(report, indent=2) + "\n")
    if failure:
        raise SynthesisFailed(Synthesis(place, report))
    # The saved report has paths from its own folder, so that it stays true if that moves.
    return report | _commands(place, source.folder, report["bitstream"], target, baud)


def _verified(source: Source) -> Source:
    if source.report.get("verified") is not True:
        raise MacsimError(
            f"the design in {source.folder} did not pass verification, so it cannot go on a "
            "board; build it again"
        )
    path, written = source.report["verilog"], source.sha256
    with suppress(OSError, ValueError, LookupError, TypeError):  # A copy may lack hidden files.
        written = json.loads((source.folder / MANIFEST).read_bytes())["sha256"][path]
    if written != source.sha256:
        raise MacsimError(
            f"{source.folder / path} was edited after it was verified; build the folder again"
        )
    return source


def _too_slow(fmax_mhz: float | None, board: Board) -> str | None:
    if fmax_mhz and fmax_mhz * 1e6 >= board.clock_hz:
        return None
    return (
        f"the design reaches {fmax_mhz or 0:g} MHz, short of the {board.name}'s clock of "
        f"{board.clock_hz / 1e6:g} MHz; build it with more pipeline stages or narrower formats"
    )


def _describe(board: Board, baud: int, greeting: Greeting, runner: Runner) -> Report:
    return {
        "tools": {
            name: {"source": tool.source, "version": tool.version}
            for name, tool in runner.tools.items()
        },
        "board": board.name,
        "tried_on_a_board": False,
        "baud": baud,
        "window_bytes": greeting.window,
        "loadable": bool(greeting.loadable),
    }


def _commands(place: Path, built: Path, bitstream: str, board: Board, baud: int) -> Report:
    network = shlex.quote(str(built / "network.macsim"))
    rate = f" --baud {baud}" * (baud != DEFAULT_BAUD)
    return {
        "bitstream": str(place / bitstream),
        "flash": f"{board.flash} {shlex.quote(str(place / bitstream))}",
        "run": f"macsim run {network} --data DATA --port {board.port}{rate}",
    }
