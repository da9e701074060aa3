"""The registers of a systolic cell, under the names that the Verilog and the traces share."""

from dataclasses import dataclass

from macsim.arch.datapath import Datapath
from macsim.arch.spec import Systolic
from macsim.fixed import Format
from macsim.fixed.formats import MAX_BITS

FLAG = Format(1, signed=False)


@dataclass(frozen=True)
class CellPlan:
    """One cell of `arch`. Every cell of an array is alike."""

    arch: Systolic
    datapath: Datapath

    @property
    def left(self) -> str:
        """The operand that enters at the left edge and travels along the rows."""
        return "w" if self.arch.dataflow == "is" else "x"

    @property
    def top(self) -> str:
        """The operand that enters at the top."""
        return "x" if self.arch.dataflow == "is" else "w"

    @property
    def operands(self) -> dict[str, Format]:
        return {"x": self.datapath.x, "w": self.datapath.w}

    @property
    def product(self) -> Format:
        """What the multiplier gives."""
        x, w = self.datapath.x, self.datapath.w
        return Format(min(x.bits + w.bits, MAX_BITS), 0, x.signed or w.signed)

    @property
    def rule(self) -> Format:
        return Format.covering(0, len(self.datapath.rules) - 1)

    @property
    def registers(self) -> dict[str, Format]:
        """Every register and its format, in the order that a product passes through them."""
        datapath, top = self.datapath, self.operands[self.top]
        registers = self.operands
        if self.arch.dataflow != "os":
            registers |= {f"{self.top}_pass": top, f"{self.top}_shadow": top}
            registers |= {"load": FLAG, "swap": FLAG}
        registers |= {f"product{k + 1}": self.product for k in range(self.arch.pipeline)}
        if datapath.rescales:
            # The extra bit holds a product that rounds up.
            bits = self.product.bits - min(rule.shift for rule in datapath.rules) + 1
            registers["rounded"] = Format(min(max(bits, 2), MAX_BITS), 0, self.product.signed)
        registers["valid"] = FLAG
        if len(datapath.rules) > 1:
            registers["rule"] = self.rule
        if self.arch.dataflow != "os":
            return registers | {"acc": datapath.acc}
        sums = dict.fromkeys(("bias", "acc", "result", "handoff"), datapath.acc)
        return registers | {"first": FLAG, "last": FLAG} | sums
