"""What the text of a table's cell stands for."""

import math
import re
from dataclasses import dataclass

from macsim.errors import MacsimError

TRUTHS = {"false": 0.0, "true": 1.0}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
#: How R, databases, spreadsheets and the UCI sets spell a missing value.
MISSING = re.compile(r"n/?a|<na>|null|none|[-?.]|#[a-z/0]+[!?]?", re.IGNORECASE)

_MINUS = "\N{MINUS SIGN}"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _grammar(mark: str, spacers: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?P<spacer>[{spacers}])[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return re.compile(rf"[-+{_MINUS}]?(?:{digits})(?:[eE][-+{_MINUS}]?[0-9]+)?")


_GRAMMARS = {".": _grammar(".", "," + _SPACERS), ",": _grammar(",", "." + _SPACERS)}


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which `cell` is a number: one for 1,5, and both for 15 or 1,500."""
    return [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(cell)]


def is_number(cell: str) -> bool:
    """Whether `cell` belongs in a column of numbers, even if its value is unusable."""
    return bool(marks_of(cell) or cell.lower() in TRUTHS or NOT_FINITE.fullmatch(cell))


def is_name(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and not MISSING.fullmatch(cell)


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}...")


@dataclass(frozen=True)
class Notation:
    """A file's decimal mark, and whether any number in the file proves it."""

    mark: str
    proven: bool

    def value(self, cell: str) -> float:
        """The finite number in `cell`."""
        if cell.lower() in TRUTHS:
            return TRUTHS[cell.lower()]
        if match := _GRAMMARS[self.mark].fullmatch(cell):
            if match["spacer"] in (".", ",") and not self.proven:
                raise MacsimError(
                    f"{quoted(cell)} may have a decimal mark or a thousands separator; "
                    "save the table with decimal points, and commas between cells only"
                )
            digits = re.sub(r"[^-+0-9eE" + self.mark + "]", "", cell.replace(_MINUS, "-"))
            if math.isfinite(value := float(digits.replace(",", "."))):
                return value
        if not cell:
            raise MacsimError("the cell is empty; fill it in, or delete the row")
        if match or NOT_FINITE.fullmatch(cell) or MISSING.fullmatch(cell):
            raise MacsimError(
                f"{quoted(cell)} is not a finite number; fill one in, or delete the row"
            )
        if marks_of(cell):
            raise MacsimError(
                f"{quoted(cell)} lacks the decimal mark {self.mark!r} of the other numbers; "
                "use one mark throughout"
            )
        raise MacsimError(
            f"{quoted(cell)} is not a number; correct it or, if this column holds the labels, "
            "name it with --label"
        )
