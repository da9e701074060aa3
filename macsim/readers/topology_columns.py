"""Which column of a topology holds which size, by the header's names or else by a row's shape."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from macsim.errors import MacsimError
from macsim.readers.cells import is_number

PRODUCT = ("M", "N", "K")
CONVOLUTION = (
    *("input height", "input width", "filter height", "filter width"),
    *("channels", "filters", "stride"),
)
#: Columns that some files add, with the one value of each that changes nothing.
NEUTRAL = {"batch size": 1, "group count": 1, "dilation": 1, "padding": 0}

_NUMBER_OF = "(num(ber)?(of)?)?"
_SPELLINGS = {
    "name": "(layer|op)?(name)?|layerid",
    "M": "m",
    "N": "n",
    "K": "k",
    "input height": "(ifmap|input)?h(eight)?",
    "input width": "(ifmap|input)?w(idth)?",
    "filter height": "(filter|kernel|f|k)h(eight)?",
    "filter width": "(filter|kernel|f|k)w(idth)?",
    "channels": f"{_NUMBER_OF}(in|input)?channels?",
    "filters": f"{_NUMBER_OF}(filters?|out(put)?channels?)",
    "stride": "strides?(h|height)?",
    "second stride": "strides?w(idth)?",
    "sparsity": "sparsity(ratio)?",
    "batch size": "batch(size)?",
    "group count": "groups?",
    "dilation": "dilations?",
    "padding": "pad(ding)?",
}
_PATTERNS = {field: re.compile(spelling) for field, spelling in _SPELLINGS.items()}
_FORMS = "name,M,N,K or name,height,width,filter height,filter width,channels,filters,stride"


@lru_cache(maxsize=1024)
def _field(cell: str) -> str | None:
    word = re.sub(r"[\W_]", "", re.sub(r"\([^()]*\)", "", cell)).casefold()
    return next((f for f, pattern in _PATTERNS.items() if word and pattern.fullmatch(word)), None)


def _places(header: list[str]) -> dict[str, int]:
    """The column of each field that the header names once."""
    fields = [_field(cell) for cell in header]
    counts = Counter(fields)
    return {field: place for place, field in enumerate(fields) if field and counts[field] == 1}


@dataclass(frozen=True)
class Columns:
    """The `sizes` that a row must have, and the column of those and of any other field."""

    sizes: tuple[str, ...]
    places: dict[str, int]
    header: list[str]

    @staticmethod
    def is_header(cells: list[str]) -> bool:
        if any(cell.isdigit() for cell in cells):
            return False
        named = _places(cells).keys()
        if cells[0].startswith("#"):
            return named >= set(PRODUCT) or named >= set(CONVOLUTION)
        return len(named & {"name", *PRODUCT, *CONVOLUTION}) > 1

    @classmethod
    def named(cls, header: list[str]) -> "Columns":
        """The columns under `header`. With no `places`, they wait for the first row's shape."""
        places = _places(header)
        for sizes in CONVOLUTION, PRODUCT:
            if places.keys() >= set(sizes):
                if 0 not in places.values():
                    places.setdefault("name", 0)
                return cls(sizes, _with_second_stride(places, header), header)
        return cls((), {}, header)

    @classmethod
    def shaped(cls, cells: list[str], above: "Columns | None") -> "Columns":
        """The usual order for a table whose first row is `cells`, if the header `above` agrees."""
        header = above.header if above else []
        start = int(len(cells) not in (len(PRODUCT), len(CONVOLUTION)) or not is_number(cells[0]))
        count = sum(map(is_number, cells[start : start + len(CONVOLUTION)]))
        if count < len(PRODUCT):
            raise MacsimError(f"this row has too few sizes; write {_FORMS}, with one separator")
        sizes = PRODUCT if count == len(PRODUCT) else CONVOLUTION
        usual = {field: place for place, field in enumerate(("name",) * start + sizes)}
        named = _places(header)
        for field, place in named.items():
            if usual.get(field, place) != place:
                raise MacsimError(
                    f"the header has {field} out of its usual place, but does not name every "
                    f"size; name the columns {_FORMS}, in any order"
                )
        return cls(sizes, _with_second_stride(named | usual, header), header)

    def fields(self, cells: list[str]) -> dict[str, str]:
        """The text of each field that the row reaches."""
        spare = enumerate(cells[: len(CONVOLUTION) + 1])
        if self.sizes == PRODUCT and any(
            place > len(PRODUCT) and is_number(cell) and not _heading(self.header, place)
            for place, cell in spare
        ):
            raise MacsimError(
                "this row has more sizes than M, N and K; name the other columns in the header "
                "or, for a convolution, put a convolution's header above it"
            )
        found = {field: cells[place] for field, place in self.places.items() if place < len(cells)}
        # The unnamed column after the stride may as well hold a ratio or a note.
        second = self.places.get("second stride", 0)
        if not _heading(self.header, second) and not is_number(found.get("second stride", "")):
            found.pop("second stride", None)
        return found


def _heading(header: list[str], place: int) -> str:
    return header[place] if place < len(header) else ""


def _with_second_stride(places: dict[str, int], header: list[str]) -> dict[str, int]:
    """A number in an unnamed column after the stride is the stride across."""
    if "stride" not in places:
        return places
    after = places["stride"] + 1
    heading = _heading(header, after)
    return places if heading and _field(heading) != "stride" else {"second stride": after} | places
