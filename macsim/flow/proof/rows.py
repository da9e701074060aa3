"""A layer's inputs, as unknowns for the algebra and as rows to try."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.flow.proof.forms import Algebra, Form
from macsim.flow.proof.intervals import Evaluator
from macsim.flow.proof.values import Value

#: `[row][word]`, for the algebra's inputs.
Rows: TypeAlias = NDArray[np.int64]

#: Where algebra fails, every row is tried if there are at most so many, with so many codes.
MOST_ROWS = 2**16
MOST_CODES = 2**21
_SEEDED_ROWS = 128


@dataclass(frozen=True)
class Inputs:
    """The layer's input `codes`, each affine in the algebra's words, which are independent."""

    algebra: Algebra
    codes: Sequence[Value]

    def evaluate(self, forms: Sequence[Form], rows: Rows) -> list[list[int]]:
        """`[row][form]`."""
        values: list[list[int]] = np.stack(Evaluator(self.algebra, forms).on_rows(rows), 1).tolist()
        return values

    def codes_on(self, rows: Rows) -> list[list[int]]:
        return self.evaluate([x.form for x in self.codes], rows)

    def every_row(self, forms: Iterable[Form]) -> Rows | None:
        """All rows that `forms` can tell apart, if they are few enough."""
        atoms = (self.algebra.atoms[index] for index in self.algebra.cone(forms))
        read = {atom.numbers[0] for atom in atoms if atom.kind == "bit"}
        ends = [(w.low, w.high if i in read else w.low) for i, w in enumerate(self.algebra.words)]
        count = math.prod(high - low + 1 for low, high in ends)
        if count > MOST_ROWS or count * len(self.codes) > MOST_CODES:
            return None
        columns = (range(low, high + 1) for low, high in ends)
        return np.array(list(itertools.product(*columns)), np.int64)

    def some_rows(self) -> Rows:
        """Seeded rows, of which half are at the ends of the words' ranges."""
        rng, shape = np.random.default_rng(0), (_SEEDED_ROWS // 2, len(self.algebra.words))
        low, high = self._ends
        ends = np.where(rng.random(shape) < np.linspace(0, 1, shape[0])[:, None], high, low)
        return np.concatenate([ends, rng.integers(low, high, shape, endpoint=True)])

    def extremes(self, total: Form) -> Rows:
        """The rows on which the affine `total` is least and greatest."""
        rising, (low, high) = np.array([w > 0 for w in self._weights(total)], bool), self._ends
        return np.stack([np.where(rising, low, high), np.where(rising, high, low)])

    def rows_near(self, total: Form, target: int) -> Rows:
        """Seeded rows, moved word by word towards those on which `total` is `target`."""
        weights, rows = self._weights(total), self.some_rows().astype(object)
        missing: NDArray[Any] = target - total.constant - rows @ np.array(weights, object)
        for index, weight in sorted(enumerate(weights), key=lambda pair: -abs(pair[1])):
            if weight:
                word = self.algebra.words[index]
                wanted = rows[:, index] + (2 * missing + weight) // (2 * weight)
                moved = np.minimum(np.maximum(wanted, word.low), word.high)
                missing -= (moved - rows[:, index]) * weight
                rows[:, index] = moved
        return rows.astype(np.int64)

    @property
    def _ends(self) -> Rows:
        return np.array([(w.low, w.high) for w in self.algebra.words], np.int64).reshape(-1, 2).T

    def _weights(self, total: Form) -> list[int]:
        lowest = (next(iter(word.form.terms.items()), (-1, 1)) for word in self.algebra.words)
        return [total.terms.get(atom, 0) // place for atom, place in lowest]
