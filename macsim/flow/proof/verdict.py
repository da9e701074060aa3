"""What one method found."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["proved", "not proved", "refuted"]
Method: TypeAlias = Literal["algebra", "simulation", "sat"]
#: The Verilog's text, the Amaranth design that it is written from, or the graph behind both.
Subject: TypeAlias = Literal["verilog", "amaranth", "graph"]


@dataclass(frozen=True)
class Verdict:
    """`detail` says what a proof covers, why there is none, or what is wrong.

    `counterexample` is a row of input codes, of the layer or network that was checked.
    """

    status: Status
    method: Method
    covers: Subject
    detail: str
    counterexample: list[int] | None = None


class Undecided(Exception):
    """The reasoning cannot go on. The message says why."""


class Refuted(Exception):
    """The circuit is wrong on the input codes `row`, where the algebra's inputs are `words`."""

    def __init__(self, detail: str, row: list[int], words: list[int]) -> None:
        super().__init__(detail)
        self.row, self.words = row, words
