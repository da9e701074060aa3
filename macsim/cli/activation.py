"""The command that shows one activation."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from macsim.cli import options


def activation(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="step, strict_step, sign, relu, clipped_relu, leaky_relu, sigmoid, tanh, softmax",
        ),
    ],
    bits: Annotated[int, Option(metavar="N", help="The output's width, from 2 to 16.")] = 8,
    input: Annotated[
        str | None, Option(metavar="FORMAT", help="The sums' format. By default, -16 to 16.")
    ] = None,
    parameter: Annotated[
        float | None, Option(metavar="P", help="A leaky ReLU's slope, or a clipped one's ceiling.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw both curves: .png, .svg or .pdf.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="NET.macsim", help="Save it, for `macsim build`."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare an activation with its fixed-point form.

    Example: macsim activation sigmoid --bits 6 --plot sigmoid.png
    """
    from macsim.cli.output import finish
    from macsim.flow.activation import Curve
    from macsim.network import Function
    from macsim.writers.figures import check_figure, write_figure
    from macsim.writers.network import check_network

    kind: Any = name.lower().replace("-", "_")
    function, written = Function(kind, parameter), []
    if plot:
        check_figure(plot)
    if output:
        check_network(output)
    curve = Curve.of(function, bits, input)
    if plot:
        from macsim.report import activation_plot

        write_figure(plot, activation_plot.plot(curve))
        written.append(f"Plot: {plot}")
    if output:
        curve.network.save(output)
        written.append(f"Network: {output}")
    finish(curve.report(), json, written)
