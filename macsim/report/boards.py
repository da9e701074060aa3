"""A board's report in sentences. Its tables are those of any synthesis."""

from typing import Any


def board_lines(report: dict[str, Any], folder: object) -> list[str]:
    """Where the results are, and how to use them."""
    lines = [f"Top level, pins and logs: {folder}", "The figures include the serial bridge."]
    if report["bitstream"]:
        lines += [
            f"Rows a second is an upper bound, from the board's clock and {report['baud']:,} baud.",
            f"Flash: {report['flash']}",
            f"Run:   {report['run']}",
        ]
    return [*lines, "macsim's bitstreams have been tried on no physical board."]
