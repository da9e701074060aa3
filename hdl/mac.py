"""Multiply-accumulate hardware: a bank of lanes, and the single cell that is one such lane."""

from amaranth.hdl import EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.contents import Span
from macsim.arch.datapath import Datapath
from macsim.fixed import Mac
from macsim.hdl.codes import fit, from_port, rescale, shape_holding, shape_of
from macsim.hdl.multipliers import product
from macsim.hdl.pipeline import choose, delay, register


def accumulate(
    m: Module,
    datapath: Datapath,
    x: list[Value],
    w: list[list[Value]],
    biases: list[Value],
    accumulators: list[Signal],
    *,
    valid: Value,
    first: Value,
    rule: Value,
    products: Span,
) -> None:
    """Lanes that each add `x · w[lane]` to an accumulator, `datapath.latency` clocks later.

    `first` starts a sum at the bias. The biases are used in the clock before the accumulators
    change, so they come `datapath.latency - 1` clocks after the operands. `products` holds every
    product but 0.
    """
    rules, before_sum = datapath.rules, datapath.latency - 1
    valid = delay(m, valid, before_sum, "mac_valid", reset=True)
    first = delay(m, first, before_sum, "mac_first")
    product_rule = sum_rule = rule
    if len(rules) > 1:
        product_rule = delay(m, rule, 2, "product_rule")
        sum_rule = delay(m, product_rule, before_sum - 2, "sum_rule")

    products = Span.covering([products, Span(0, 0)])
    x = [register(m, code, f"x{k}", shape_of(datapath.x)) for k, code in enumerate(x)]
    for lane, (weights, bias, acc) in enumerate(zip(w, biases, accumulators, strict=True)):
        terms = []
        for k, (code, weight) in enumerate(zip(x, weights, strict=True)):
            weight = register(m, weight, f"lane{lane}_w{k}", shape_of(datapath.w))
            term = product(code, weight, products)
            term = register(m, term, f"lane{lane}_product{k}", shape_holding(products))
            if datapath.rescales:
                rounded = [rescale(term, one.shift, one.rounding) for one in rules]
                term = register(m, choose(product_rule, rounded), f"lane{lane}_rounded{k}")
            terms.append(term)
        for level in range((datapath.width - 1).bit_length()):
            sums = products.times(Span(0, 2 << level))
            shape = None if datapath.rescales else shape_holding(sums)
            pairs = (sum(terms[k + 1 : k + 2], terms[k]) for k in range(0, len(terms), 2))
            terms = [
                register(m, pair, f"lane{lane}_tree{level}_{k}", shape)
                for k, pair in enumerate(pairs)
            ]
        total = Mux(first, bias, acc) + terms[0]
        kept = [fit(total, one.limit, one.overflow) if one.limit else total for one in rules]
        with m.If(valid):
            m.d.sync += acc.eq(choose(sum_rule, kept))


class MacCell(wiring.Component):
    """One multiply-accumulate a clock, exactly as `mac` specifies.

    A `Mac` with no `acc` needs `depth`, the most products in one sum. Its accumulator then holds
    any such sum together with a bias that is no larger.

    Ports, all codes:
        x, w: the operands, taken on a clock where `valid` is high.
        first: with `valid`, this product starts a new sum at `bias`.
        bias: in the accumulator's format, taken with `first`.
        acc: includes a product `latency` clocks after its operands were taken.
        en: low freezes the cell. It is high if left unconnected in Amaranth.
    """

    x: Signal
    w: Signal
    bias: Signal
    valid: Signal
    first: Signal
    en: Signal
    acc: Signal

    def __init__(self, mac: Mac, depth: int | None = None) -> None:
        self.mac = mac
        self._datapath = Datapath.of(mac, depth, "MacCell")
        self.format = self._datapath.acc
        super().__init__(
            {
                "x": In(shape_of(mac.x)),
                "w": In(shape_of(mac.w)),
                "bias": In(shape_of(self.format)),
                "valid": In(1),
                "first": In(1),
                "en": In(1, init=1),
                "acc": Out(shape_of(self.format)),
            }
        )

    @property
    def latency(self) -> int:
        """3 clocks, or 4 if products are rounded or shifted."""
        return self._datapath.latency

    def elaborate(self, platform: object) -> Module:
        m = Module()
        acc = Signal.like(self.acc, name="sum", reset_less=True)
        accumulate(
            m,
            self._datapath,
            [from_port(self.x, self.mac.x)],
            [[from_port(self.w, self.mac.w)]],
            [delay(m, self.bias, self.latency - 1, "bias")],
            [acc],
            valid=self.valid,
            first=self.first,
            rule=Value.cast(0),
            products=Span(*self.mac.product_range),
        )
        m.d.comb += self.acc.eq(acc)
        return EnableInserter(self.en)(m)
