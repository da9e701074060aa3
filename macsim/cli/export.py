"""The command that exports a network for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from macsim.cli import options


def export(
    network: Annotated[
        Path, Argument(metavar="NET", help="A .macsim file, or a model that is already quantized.")
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="OUT", help="A .npz, .h or .onnx file, or a .hex folder."),
    ],
    format: Annotated[
        str | None,
        Option(metavar="KIND", help="npz, hex, c, qonnx or image. By default, OUT's suffix says."),
    ] = None,
    built: Annotated[
        Path | None,
        Option("--for", metavar="DIR", help="A loadable design, to write the image that it loads."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Export a network as npz, hex, C or QONNX.

    Example: macsim export net.macsim -o net.h
    """
    from macsim.cli.output import conclude
    from macsim.flow.export import export_file

    report = export_file(network, output, format, built)
    where = f"{output}, a folder" if output.is_dir() else output
    conclude(report, json, tuple, [f"Exported as {report['format']}: {where}"])
