"""The command that learns from labelled rows."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from macsim.cli import options


def train(
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A gate (and, or, nand, nor, not, xor), or labelled rows: CSV, TSV, .npz or idx.",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL.onnx", help="Save the model.")
    ] = None,
    label: options.Label = None,
    rate: Annotated[
        float | None, Option(metavar="R", help="The learning rate. For a perceptron, 0.1.")
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="The most epochs to run. For a perceptron, 100.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="FORMAT",
            help="float32 (the default), float64, or fixed-point weights such as s16.8.",
        ),
    ] = None,
    input: Annotated[
        str | None,
        Option(metavar="FORMAT", help="In fixed point, take the rows unscaled in this format."),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fire at z > 0, not at z >= 0.")] = False,
    keep: Annotated[
        Literal["last", "pocket", "average"] | None,
        Option(
            help="The weights to keep. For a gate the last; for data, the better of the others."
        ),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="For the held-out rows, shuffling and first weights.")
    ] = 0,
    holdout: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Rows kept for measuring. From 40 rows up, 0.2."),
    ] = None,
    scale: Annotated[
        bool | None, Option(help="Standardize the features. By default, unless all are 0 or 1.")
    ] = None,
    shuffle: Annotated[
        bool | None, Option(help="Visit the rows in random order. By default, from 40 rows up.")
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="N,N,...", help="Train a network with these hidden layers.")
    ] = None,
    activation: Annotated[
        str | None,
        Option(metavar="NAME", help="For --hidden: tanh (the default), relu or sigmoid."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a picture: .png, .svg or .pdf.")
    ] = None,
    hardware: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write and verify Verilog that learns this on the chip."),
    ] = None,
    name: options.Name = options.NAME,
    simulator: options.Simulator = "auto",
    verify_rows: options.VerifyRows = None,
    json: options.Json = False,
) -> None:
    """Train a perceptron, or a small network, on a logic gate or on your data.

    Examples: macsim train and -o and.onnx; macsim train xor --hidden 4 --plot xor.png
    """
    from macsim.cli.output import conclude
    from macsim.flow import train as flow
    from macsim.flow.train_request import Request
    from macsim.report.terminal import progress_on_stderr
    from macsim.report.train import outcome, sections
    from macsim.writers.figures import check_figure

    request = Request(
        data, label, rate, epochs, format, input, strict, keep, seed, holdout, scale, shuffle,
        hidden, activation, hardware is not None,
    )  # fmt: skip
    written = []
    if output:
        from macsim.writers.onnx import check_onnx, save_onnx

        check_onnx(output)
    if plot:
        check_figure(plot)
    if hardware:
        from macsim.flow.build import Settings
        from macsim.report.learning import pages

        settings = Settings(hardware, name, simulator, verify_rows)
    with progress_on_stderr() as progress:
        training = flow.train(request, progress)
        if output:
            scaling = training.examples.scaling
            double = scaling is not None and scaling.outruns_float32
            save_onnx(training.model, output, double=double)
            why = " (it takes float64, since float32 is too coarse for these features)" * double
            written.append(f"Model:   {output}{why}")
        if plot:
            progress("Drawing the plot")
            from macsim.report.train_plot import save_plot

            save_plot(training, plot)
            written.append(f"Plot:    {plot}")
        if hardware:
            training = flow.with_hardware(training, settings, pages, progress)
            written.append(f"Verilog: {hardware / training.report['verilog']}")
            written.append(f"Report:  {hardware / 'report.html'}")
    report = training.report
    conclude(report, json, lambda: (*sections(report), *outcome(report)), written)
