"""The commands that convert and run a network."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from macsim.cli import options
from macsim.cli.groups import Keywords, grouped
from macsim.errors import MacsimError


@grouped
def convert(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="NET.macsim", help="Where to save.")],
    data: options.Data = None,
    arch: Annotated[
        str,
        Option("--arch", metavar="ARCH", help="If unrolled, --minimize trades weights for area."),
    ] = options.ARCH,
    device: options.Device = None,
    *,
    conversion: Keywords,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw each layer's diagnosis: .png, .svg or .pdf."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Choose formats for a float model, and save the integer network.

    Example: macsim convert model.onnx --data rows.csv -o net.macsim
    """
    from macsim.cli.output import finish
    from macsim.flow.request import Request
    from macsim.flow.target import Target
    from macsim.report.terminal import progress_on_stderr
    from macsim.writers.figures import check_figure, write_figure
    from macsim.writers.network import check_network

    unrolled = Target.of(arch, device).unrolled
    check_network(output)
    if plot:
        check_figure(plot)
        if plot.resolve() == output.resolve():
            raise MacsimError(f"-o and --plot both name {plot}; give each a file of its own")
    with progress_on_stderr() as progress:
        workload = Request(model, data, **conversion, unrolled=unrolled).open(progress)
        report, written = workload.report(diagnose=True), [f"Network: {output}"]
        if plot:
            from macsim.report import diagnosis_plot

            if not report["diagnosis"]:
                raise MacsimError(
                    "--plot needs a float model and --data; give both, or leave it out"
                )
            write_figure(plot, diagnosis_plot.plot(report))
            written.append(f"Plot:    {plot}")
        workload.network.save(output)
    finish(report, json, written, budget=True)


@grouped
def run(
    model: options.Model,
    data: options.RequiredData,
    engine: Annotated[
        Literal["kernel", "golden", "cycle", "rtl"],
        Option(help="All four give the same bits. `kernel` is by far the fastest."),
    ] = "kernel",
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Save outputs and labels: .npz or .csv."),
    ] = None,
    arch: options.Arch = options.ARCH,
    port: Annotated[
        str | None,
        Option(metavar="DEVICE", help="Run on the board at this serial port, and check it."),
    ] = None,
    baud: options.Baud = None,
    built: Annotated[
        Path | None,
        Option(metavar="DIR", help="A loadable board's build folder, to load another network."),
    ] = None,
    *,
    conversion: Keywords,
    json: options.Json = False,
) -> None:
    """Run rows through a network, bit for bit as hardware would.

    Example: macsim run net.macsim --data rows.csv -o outputs.csv
    """
    from macsim.arch import parse_arch
    from macsim.cli.output import finish
    from macsim.flow.request import Request
    from macsim.flow.target import Target
    from macsim.report.terminal import progress_on_stderr
    from macsim.report.wording import first_outputs
    from macsim.writers.outputs import check_outputs, write_outputs

    unit = parse_arch(arch)
    if port is None and (baud is not None or built is not None):
        raise MacsimError("--baud and --built are for a board; give --port too")
    if port is not None and engine != "kernel":
        raise MacsimError(f"--port runs a board, not the {engine} engine; give one or the other")
    if output:
        check_outputs(output, data)
        check_outputs(output, conversion["calibration"])
    with progress_on_stderr() as progress:
        workload = Request(model, data, **conversion, unrolled=Target(unit).unrolled).open(progress)
        if port is None:
            progress(f"Running the {engine} engine")
            report, outputs, labels = workload.run(engine, unit, output is not None, progress)
        else:
            report, outputs, labels = workload.run_on_port(port, baud, built, progress)
        if output:
            progress("Writing the outputs")
            write_outputs(output, outputs, labels)
    lines = [f"Every output from {port} equals the kernels'."] * (port is not None)
    if output:
        finish(report, json, [*lines, f"Outputs: {output}"])
    else:
        finish(report, json, lines, more=[first_outputs(outputs, labels)])
