"""Writes a network as a C header: its constants, and functions that run it."""

import re
import textwrap
from importlib import resources
from pathlib import Path

import jinja2

from macsim.errors import MacsimError
from macsim.fixed.modes import OVERFLOWS, ROUNDINGS
from macsim.network import IntegerNetwork, MacStage
from macsim.writers.files import write_file
from macsim.writers.parts import Array, about, parts, quoted

_MARK = b"/* Written by macsim export."
#: The most codes of a map that the header's function keeps on the stack.
_STACK_CODES = 2**14


def write_header(network: IntegerNetwork, path: Path) -> list[Path]:
    name = re.sub(r"[^a-z0-9]+", "_", path.stem.lower()).strip("_")
    name = name if name[:1].isalpha() else f"net_{name}".rstrip("_")
    environment = jinja2.Environment(
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        quoted=quoted, integer=_integer, string=_string, type=_type, initializer=_initializer
    )
    source = resources.files("macsim.writers").joinpath("header.h.jinja").read_text("utf-8")
    found = parts(network)
    maps = max(int(part.settings.get("elements", 0)) for part in found)
    text = environment.from_string(source).render(
        mark=_MARK.decode(),
        net=name,
        NET=name.upper(),
        about=about(network),
        parts=found,
        modes=("none", *OVERFLOWS, *ROUNDINGS),
        wide=_sum_bits(network) > 64,
        widest=max(maps, *(stage.output.channels for stage in network.stages)),
        static=maps > _STACK_CODES,
    )
    write_file(path, text.encode(), _is_ours)
    return [path]


def _sum_bits(network: IntegerNetwork) -> int:
    """A width that holds each step of the MAC stages whose accumulators round or overflow."""
    most = 0
    for stage in network.stages:
        if isinstance(stage, MacStage) and (acc := stage.mac.acc):
            shift = stage.mac.shift
            product = max(map(abs, stage.mac.product_range)).bit_length()
            most = max(most, max(product + max(-shift, 0), shift, acc.bits) + 3)
            if most > 128:
                raise MacsimError(
                    f"layer {stage.name!r} needs {most}-bit sums, and C has at most 128; give its "
                    "accumulator a fraction nearer to its products', or export as npz or hex"
                )
    return most


def _integer(number: int) -> str:
    if number == -(2**63):
        return "INT64_MIN"
    return str(number) if number >= 0 else f"({number})"


def _string(text: object) -> str:
    """A C string of UTF-8, with nothing in it that the preprocessor acts on."""
    content = str(text).encode(errors="backslashreplace")
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\?' else f"\\{c:03o}" for c in content)
    return f'"{"".join(plain)}"'


def _type(array: Array) -> str:
    return f"{array.values.dtype}_t" if array.format else "double"


def _initializer(array: Array) -> str:
    rows = []
    for row in array.values.reshape(-1, array.values.shape[-1]).tolist():
        text = ", ".join(map(repr, row)).replace(str(-(2**63)), "INT64_MIN")
        text = f"{{{text}}}," if array.values.ndim == 2 else text
        rows += re.findall(r"(\S.{0,92})(?: |$)", text)
    return textwrap.indent("\n".join(rows), "    ")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK
