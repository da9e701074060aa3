"""What an engine's memories hold, bit for bit. The hardware and the loadable image share it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.fixed.formats import bits_needed

#: A layer's weights get a memory of their own width if that saves this much: a small block RAM.
_WORTH_BITS = 4096
#: The bits in a word of an 18 kbit block RAM, by its depth.
_BLOCK_WIDTHS = {1024: 18, 2048: 9, 4096: 4, 8192: 2, 16384: 1}
_MOST_BANKS = 16


class Span(NamedTuple):
    """The integers that a field or a register holds. A bipolar field is one bit, 1 for +1."""

    low: int
    high: int
    bipolar: bool = False

    @classmethod
    def of(cls, format: Format) -> "Span":
        return cls(format.min, format.max, format.bipolar)

    @classmethod
    def covering(cls, spans: Iterable["Span"]) -> "Span":
        lows, highs, bipolar = zip(*spans, strict=True)
        return cls(min(lows), max(highs), all(bipolar))

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        return 1 if self.bipolar else bits_needed(self.low, self.high, self.signed)

    def times(self, other: "Span") -> "Span":
        corners = [a * b for a in self[:2] for b in other[:2]]
        return Span(min(corners), max(corners))


@dataclass(frozen=True)
class Contents:
    """A memory. `words` is `[word][field]`, and field 0 is in a word's low bits."""

    name: str
    fields: tuple[Span, ...]
    words: NDArray[Any]

    @classmethod
    def uniform(cls, name: str, field: Span, words: Codes) -> "Contents":
        flat = words.reshape(len(words), -1)
        return cls(name, (field,) * flat.shape[1], flat)

    @property
    def depth(self) -> int:
        return len(self.words)

    @property
    def width(self) -> int:
        return sum(field.bits for field in self.fields)

    @property
    def word_bytes(self) -> int:
        return -(-self.width // 8)

    def banks(self) -> list["Contents"]:
        """Its words in runs, each as deep as the shape of block RAM that wastes least on them."""

        def blocks(depth: int) -> int:
            return -(-self.depth // depth) * -(-self.width // _BLOCK_WIDTHS[depth])

        depths = [depth for depth in _BLOCK_WIDTHS if self.depth <= _MOST_BANKS * depth]
        depth = min(depths, key=blocks, default=self.depth)
        if self.depth <= depth:
            return [self]
        return [
            Contents(f"{self.name}_bank{k}", self.fields, self.words[first : first + depth])
            for k, first in enumerate(range(0, self.depth, depth))
        ]

    def packed(self) -> NDArray[np.uint8]:
        """`[word][byte]`, with the low byte first and zeros to fill the last."""
        bits = []
        for field, column in zip(self.fields, self.words.T, strict=True):
            codes = column if column.dtype == object else column.astype(np.int64)
            codes = np.maximum(codes, 0) if field.bipolar else codes
            bits.append((codes[:, None] >> np.arange(field.bits, dtype=codes.dtype) & 1) != 0)
        return np.packbits(np.hstack(bits), axis=1, bitorder="little")


@dataclass(frozen=True)
class Columns:
    """A table with named columns. One whose span is a single number takes no memory."""

    name: str
    spans: Mapping[str, Span]
    entries: Mapping[str, Sequence[int]]

    @classmethod
    def exact(cls, name: str, entries: Mapping[str, Sequence[int]]) -> "Columns":
        """With no room for other entries."""
        return cls(name, {key: Span(min(one), max(one)) for key, one in entries.items()}, entries)

    @property
    def stored(self) -> list[str]:
        return [key for key, span in self.spans.items() if span.low != span.high]

    @property
    def contents(self) -> Contents | None:
        if not (keys := self.stored):
            return None
        words = np.array([self.entries[key] for key in keys], object).T
        return Contents(self.name, tuple(self.spans[key] for key in keys), words)


class WeightMemories(NamedTuple):
    memories: tuple[Contents, ...]
    homes: tuple[int, ...]  #: for each layer, an index into `memories`
    depths: tuple[int, ...]  #: for each layer, its words there


def weight_memories(formats: Sequence[Format], layers: Sequence[Codes]) -> WeightMemories:
    """Each layer's words, in order, in a memory that is shared by the layers of its width."""
    # The zeros that fill ragged words are no bipolar codes.
    spans = [
        Span(format.min, format.max, format.bipolar and bool(words.all()))
        for format, words in zip(formats, layers, strict=True)
    ]
    widest, saved = Span.covering(spans).bits, dict.fromkeys(spans, 0)
    for span, words in zip(spans, layers, strict=True):
        saved[span] += (widest - span.bits) * words.size
    keys = [span if saved[span] >= _WORTH_BITS else None for span in spans]
    groups = list(dict.fromkeys(keys))
    memories = []
    for number, group in enumerate(groups):
        members = [k for k, key in enumerate(keys) if key == group]
        name = f"weights{number}" if len(groups) > 1 else "weights"
        words = np.concatenate([layers[k] for k in members])
        memories.append(Contents.uniform(name, Span.covering(spans[k] for k in members), words))
    return WeightMemories(tuple(memories), tuple(map(groups.index, keys)), tuple(map(len, layers)))
