"""The commands that convert and run a network."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from macsim.cli import options
from macsim.cli.conversion import Conversion, converting
from macsim.errors import MacsimError


@converting
def convert(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="NET.macsim", help="Where to save.")],
    data: options.Data = None,
    *,
    conversion: Conversion,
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
    from macsim.report.terminal import progress_on_stderr
    from macsim.writers.figures import check_figure, write_figure
    from macsim.writers.network import check_network

    check_network(output)
    if plot:
        check_figure(plot)
        if plot.resolve() == output.resolve():
            raise MacsimError(f"-o and --plot both name {plot}; give each a file of its own")
    with progress_on_stderr() as progress:
        workload = Request(model, data, **conversion).open(progress)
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


@converting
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
    *,
    conversion: Conversion,
    json: options.Json = False,
) -> None:
    """Run rows through a network, bit for bit as hardware would.

    Example: macsim run net.macsim --data rows.csv -o outputs.csv
    """
    from macsim.arch import parse_arch
    from macsim.cli.output import finish
    from macsim.flow.request import Request
    from macsim.report.terminal import progress_on_stderr
    from macsim.report.wording import first_outputs
    from macsim.writers.outputs import check_outputs, write_outputs

    unit = parse_arch(arch)
    if output:
        check_outputs(output, data)
        check_outputs(output, conversion["calibration"])
    with progress_on_stderr() as progress:
        workload = Request(model, data, **conversion).open(progress)
        progress(f"Running the {engine} engine")
        report, outputs, labels = workload.run(engine, unit, output is not None, progress)
        if output:
            progress("Writing the outputs")
            write_outputs(output, outputs, labels)
    if output:
        finish(report, json, [f"Outputs: {output}"])
    else:
        finish(report, json, more=[first_outputs(outputs, labels)])
