"""Proves an argmax by cases, one for each score that might win, and a softmax by exhaustion."""

import itertools
from collections.abc import Sequence

import numpy as np

from macsim.flow.proof.forms import Algebra, Form, combine
from macsim.flow.proof.rows import Inputs, Rows
from macsim.flow.proof.verdict import Refuted, Undecided
from macsim.network import Reduction, golden


class _Case:
    """What is known where `winner` is the first largest score.

    A form's `options` are forms, of which it equals at least one on each such row.
    """

    def __init__(self, algebra: Algebra, scores: Sequence[Form], winner: int) -> None:
        self.algebra = algebra
        #: Forms that are never negative: the winner's lead over each score, less 1 if earlier.
        self.leads = [
            scores[winner].plus(a, -1).offset(-(i < winner)) for i, a in enumerate(scores)
        ]
        self._least: dict[Form, int] = {}
        for lead in self.leads:
            key = Form(lead.terms)
            self._least[key] = max(-lead.constant, self._least.get(key, -lead.constant))
        self._options: dict[int, set[Form]] = {}
        self._most = 2 * len(scores) + 2

    def possible(self) -> bool:
        return all(self.algebra.bounds(lead)[1] >= 0 for lead in self.leads)

    def run(self, output: Form) -> set[Form] | None:
        for index in self.algebra.cone([output]):
            atom = self.algebra.atoms[index]
            if atom.kind == "reaches" and (flags := self._flags(atom.args[0])) != {0, 1}:
                self._options[index] = {Form({}, flag) for flag in flags}
            elif atom.kind == "select":
                flag, a, b = map(self.options, atom.args)
                if flag in ({Form({}, 1)}, {Form()}):
                    b = a = b if flag == {Form()} else a
                if a and b:
                    self._options[index] = a | b
        return self.options(output)

    def options(self, form: Form) -> set[Form] | None:
        known = [atom for atom in form.terms if atom in self._options]
        rest = Form({a: c for a, c in form.terms.items() if a not in known}, form.constant)
        factors, found = [form.terms[atom] for atom in known], set()
        for count, picks in enumerate(itertools.product(*(self._options[a] for a in known))):
            if count > self._most**2:
                return None
            found.add(combine([(rest, 1), *zip(picks, factors, strict=True)]))
        return found

    def _flags(self, gap: Form) -> set[int]:
        """The values that `gap >= 0` may have."""
        flags: set[int] = set()
        for form in self.options(gap) or [gap]:
            if self._holds(form):
                flags.add(1)
            elif self._holds(form.times(-1).offset(-1)):
                flags.add(0)
            else:
                return {0, 1}
        return flags

    def _holds(self, form: Form) -> bool:
        least = self._least.get(Form(form.terms))
        return (least is not None and least + form.constant >= 0) or self.algebra.bounds(form)[
            0
        ] >= 0


def follows_winner(
    algebra: Algebra, scores: Sequence[Form], output: Form, prizes: Sequence[Form]
) -> bool:
    """True only if `output` is always the first largest score's entry in `prizes`."""
    cases = (_Case(algebra, scores, winner) for winner in range(len(scores)))
    return all(
        not case.possible() or case.run(output) == {prizes[winner]}
        for winner, case in enumerate(cases)
    )


def try_rows(
    stage: Reduction, inputs: Inputs, scores: Sequence[Form], outputs: Sequence[Form], rows: Rows
) -> None:
    """Raise `Refuted` if `outputs` differ from the golden model's on any of `rows`."""
    expected = golden.apply(stage, np.array(inputs.evaluate(scores, rows))).tolist()
    given = inputs.evaluate(outputs, rows)
    for index, (codes, right) in enumerate(zip(given, expected, strict=True)):
        if codes != right:
            [row], words = inputs.codes_on(rows[[index]]), rows[index].tolist()
            raise Refuted(f"it gives {codes}, and should give {right}", row, words)


def too_large(stage: Reduction) -> Undecided:
    name = type(stage).__name__.lower()
    return Undecided(f"its {name} was not proved by reasoning, and has too many inputs to exhaust")
