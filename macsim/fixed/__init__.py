"""Formats, encodings, the reference cast and the MAC's specification."""

from macsim.fixed.encoding import Encoding
from macsim.fixed.formats import BIPOLAR, TERNARY, Format
from macsim.fixed.mac import Mac
from macsim.fixed.modes import OVERFLOWS, ROUNDINGS, Overflow, Rounding

__all__ = [
    "BIPOLAR",
    "OVERFLOWS",
    "ROUNDINGS",
    "TERNARY",
    "Encoding",
    "Format",
    "Mac",
    "Overflow",
    "Rounding",
]
