"""Shows that a form depends on the inputs through one sum alone, by rewriting it in that sum."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.flow.proof.forms import Algebra, Form, combine
from macsim.flow.proof.verdict import Undecided


@dataclass(frozen=True)
class Curve:
    """`form`, in which the only unknown is atom 0 of `algebra`. That counts through `sums`."""

    algebra: Algebra
    form: Form
    sums: range


@dataclass(frozen=True)
class _Basis:
    """A form in the input bits, and the same number in terms of the unknown."""

    bits: Form
    rewritten: Form

    @property
    def pivot(self) -> int:
        return min(atom for atom, coefficient in self.bits.terms.items() if coefficient % 2)


def rewrite(algebra: Algebra, form: Form, total: Form) -> Curve:
    """`form` as a function of `total`, which is affine in the input bits."""
    low, high = algebra.bounds(total)
    sums = range(low, high + 1, total.stride)
    count = total.offset(-low).over(total.stride)

    def attempt(with_quotients: bool) -> Curve:
        target = Algebra()
        unknown = target.atom("variable", (), (), (0, max((high - low) // sums.step, 1)))
        bases = [_Basis(Form(count.terms), unknown.offset(-count.constant))] if count.terms else []
        if bases and with_quotients:
            bases += _quotients(algebra, target, bases[0])
        return Curve(target, _Rewriter(algebra, target, bases).run(form), sums)

    try:
        return attempt(False)
    except Undecided:
        return attempt(True)


def _quotients(algebra: Algebra, target: Algebra, whole: _Basis) -> list[_Basis]:
    """The sum's high parts that are affine themselves, since its low terms can never carry."""
    found = []
    for shift in range(1, max(map(abs, whole.bits.terms.values())).bit_length()):
        high, low = whole.bits.split(shift)
        least, most = algebra.bounds(low)
        if most - least < 1 << shift and high.terms and high.stride % 2:
            found.append(_Basis(high, _floor(target, whole.rewritten.offset(-least), shift)))
    return found


def _floor(target: Algebra, form: Form, shift: int) -> Form:
    # Unlike `Algebra.floor`, this keeps the form whole, which gives tighter intervals.
    low, high = target.bounds(form)
    return target.atom("floor", [form], [shift], (low >> shift, high >> shift))


class _Rewriter:
    """Writes each atom as a form in the unknown, plus a rest that is affine in the input bits."""

    def __init__(self, algebra: Algebra, target: Algebra, bases: Sequence[_Basis]) -> None:
        self.algebra, self.target, self.bases = algebra, target, bases
        self.parts: dict[int, tuple[Form, Form]] = {}

    def run(self, form: Form) -> Form:
        for index in self.algebra.cone([form]):
            atom = self.algebra.atoms[index]
            if atom.kind == "bit":
                self.parts[index] = Form(), Form({index: 1})
            elif atom.kind == "floor":
                [operand], [shift] = atom.args, atom.numbers
                known, rest = self._absorb(operand, 1 << shift)
                self.parts[index] = _floor(self.target, known, shift), rest.over(1 << shift)
            else:
                args = [self._absorb(arg, 0)[0] for arg in atom.args]
                within = self.algebra.ranges[index]
                self.parts[index] = self.target.atom(atom.kind, args, atom.numbers, within), Form()
        return self._absorb(form, 0)[0]

    def _absorb(self, form: Form, modulus: int) -> tuple[Form, Form]:
        """`form` as a part in the unknown, and a rest that `modulus` divides (or none, if 0)."""
        terms = form.terms.items()
        known = combine(((self.parts[atom][0], c) for atom, c in terms), form.constant)
        rest = combine((self.parts[atom][1], c) for atom, c in terms)
        for basis in self.bases:
            pivot = basis.pivot
            wanted, unit = rest.terms.get(pivot, 0), basis.bits.terms[pivot]
            # Any factor is sound. A true quotient, where there is one, keeps numbers small.
            inexact = modulus and wanted % unit
            factor = wanted * pow(unit, -1, modulus) % modulus if inexact else wanted // unit
            known, rest = known.plus(basis.rewritten, factor), rest.plus(basis.bits, -factor)
        if any(not modulus or c % modulus for c in rest.terms.values()):
            raise Undecided("it could not be written as a function of the specified sum")
        return known, rest
