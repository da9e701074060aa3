"""Small text files that people type: their text, their line numbers and their whole numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from macsim.arch.gemm import MAX_SIZE
from macsim.errors import MacsimError, whole
from macsim.readers.cells import Notation, marks_of, quoted


def read_text(file: BinaryIO, limit: int, kind: str) -> str:
    """All of `file`, which is `kind` of file and has `limit` bytes at most."""
    content = file.read(limit + 1)
    if len(content) > limit:
        raise MacsimError(f"it is over {limit >> 20} MiB, too large for {kind}; check the path")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MacsimError(f"this is not UTF-8 text; save {kind} as UTF-8") from None


@contextmanager
def at_line(number: int) -> Iterator[None]:
    """Errors inside gain the line's number as a prefix."""
    try:
        yield
    except MacsimError as error:
        raise MacsimError(f"line {number}: {error}") from None


def whole_number(text: str, name: str, low: int = 1, high: int = MAX_SIZE) -> int:
    """The number in `text`, which must mean the same under either decimal mark."""
    if not text:
        raise MacsimError(f"{name} is missing; give a whole number")
    marks = marks_of(text)
    if "e" in text.lower():  # 1.024E+03 has no thousands.
        marks = [mark for mark in marks if mark in text] or marks
    try:
        (value,) = {Notation(mark, proven=True).value(text) for mark in marks}
    except ValueError:
        raise MacsimError(
            f"{name} is {quoted(text)}; write a whole number, in digits only"
        ) from None
    return whole(int(value) if value.is_integer() else value, name, low, high)
