"""Rosenblatt's rule on the chip.

Both passes over a row go through one multiplier:

    stage      1: fetch           2: operands   3: product   4: change
    SUM        the beat, weight   x, weight     -> sum
    UPDATE     the stored beat    x, +-rate     rounded      weight + change -> memory
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from macsim.arch.learning import ERROR_BITS, STAGES, Learner, Phase
from macsim.hdl.codes import fit, from_port, rescale, shape_of
from macsim.hdl.pipeline import counter, delay, named, register, wire
from macsim.network.learning import LearningRule


class LearningPerceptron(wiring.Component):
    """One neuron of `inputs` weights that learns from a stream of rows, exactly as `rule` says.

    Ports, of which the first three are `amaranth.lib.stream`s:
        i: a row is `inputs` beats. `code` is a code of `rule.x`. `target` (it should fire) and
            `classify` (answer, but do not learn) are taken from the row's last beat.
        o: one beat a row, `latency` clocks from its first beat, both included: `fired`, and
            `mistake` if that differs from `target`. While it waits, the next row is summed.
        access: reads, or with `write` loads `code` into, weight `address`. The address `inputs`
            is the bias, and higher ones read as 0. Accesses pass only between rows, after any
            update, and ahead of a waiting row: one a clock, for as long as `valid` stays high.
        reply: `payload` is the code that was read, and `valid` is high, for the one clock after
            its access.
        errors: counts mistakes, those of `classify` rows too, from the clock on which the answer
            is first offered. It has `error_bits` bits, and stays at its highest value.
        clear_errors: zeroes `errors` on the next clock. A mistake on the same clock counts as 1.

    A reset drops the row and the answer under way, and zeroes the weights, the bias and `errors`.
    That takes `inputs` clocks in which nothing is ready, and happens at power-up too.
    No input reaches an output without passing a register.
    """

    i: Any
    o: Any
    access: Any
    reply: Any
    errors: Signal
    clear_errors: Signal

    def __init__(self, rule: LearningRule, inputs: int, *, error_bits: int = ERROR_BITS) -> None:
        self.learner = learner = Learner(rule, inputs, error_bits)
        weight = shape_of(rule.w)
        beat = data.StructLayout({"code": shape_of(rule.x), "target": 1, "classify": 1})
        access = data.StructLayout(
            {"code": weight, "address": range(learner.inputs + 1), "write": 1}
        )
        super().__init__(
            {
                "i": In(stream.Signature(beat)),
                "o": Out(stream.Signature(data.StructLayout({"fired": 1, "mistake": 1}))),
                "access": In(stream.Signature(access)),
                "reply": Out(wiring.Signature({"payload": Out(weight), "valid": Out(1)})),
                "errors": Out(learner.error_bits),
                "clear_errors": In(1),
            }
        )

    @property
    def latency(self) -> int:
        """`inputs + 5` clocks from a row's first beat to its answer, both included."""
        return self.learner.latency

    @property
    def cycles_per_row(self) -> int:
        """`inputs + 5` clocks from one row to the next, if it brings no update."""
        return self.learner.cycles_per_row

    @property
    def cycles_per_update(self) -> int:
        """`inputs + 4` clocks more after a mistake that is learned from."""
        return self.learner.cycles_per_update

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rule, inputs = self.learner.rule, self.learner.inputs
        beat, (product_shift, bias_shift) = self.i.payload, self.learner.shifts
        # A memory of one word would have an address of no bits, which Verilog lacks.
        depth = max(inputs, 2)
        m.submodules.weights = weights = Memory(shape=shape_of(rule.w), depth=depth, init=[])
        m.submodules.row = row = Memory(shape=shape_of(rule.x), depth=depth, init=[])
        read, write = named(weights.read_port(), "weight"), named(weights.write_port(), "store")
        recall, keep = named(row.read_port(), "recall"), named(row.write_port(), "keep")
        bias = Signal(shape_of(rule.w))
        total = Signal(signed(self.learner.sum_bits), name="sum", reset_less=True)
        target, classify = (Signal(name=name, reset_less=True) for name in ("target", "classify"))

        phase = Signal(range(len(Phase)), init=Phase.CLEAR)
        at = {one: wire(m, phase == one.value, f"in_{one.name.lower()}") for one in Phase}
        updating = wire(m, at[Phase.UPDATE] | at[Phase.FINISH], "updating")
        taken = wire(m, at[Phase.SUM] & self.i.valid, "taken")
        issue = wire(m, taken | at[Phase.UPDATE], "issue")
        index = counter(m, inputs, issue | at[Phase.CLEAR], "index")
        valid = [issue]
        for stage in range(1, STAGES + 1):
            valid.append(register(m, valid[-1], f"valid_{stage}", reset=True))

        m.d.comb += [self.i.ready.eq(at[Phase.SUM]), recall.addr.eq(index)]
        m.d.comb += [keep.addr.eq(index), keep.data.eq(beat.code), keep.en.eq(taken)]
        with m.If(taken):
            m.d.sync += [target.eq(beat.target), classify.eq(beat.classify)]

        # Only a mistake is learned from, so the target alone gives the error's sign.
        rate = wire(m, Mux(target, rule.rate, -rule.rate), "rate", shape_of(rule.w))
        x = register(m, Mux(updating, recall.data, register(m, beat.code, "beat")), "x")
        factor = register(m, Mux(updating, rate, read.data), "factor")
        product = register(m, from_port(x, rule.x) * factor, "product")
        change = register(m, rescale(product, rule.x.frac, rule.rounding), "change")
        with m.If(at[Phase.IDLE]):
            m.d.sync += total.eq(bias.shift_left(bias_shift))
        with m.Elif(valid[3] & ~updating):
            m.d.sync += total.eq(total + product.shift_left(product_shift))

        # An update fetches its weight late, so that it arrives together with its change.
        fetched = delay(m, index, STAGES - 1, "index")
        learned = wire(m, read.data + change, "learned")
        granted, address = at[Phase.ACCESS], self.access.payload.address
        code, loading = self._serve(m, granted, read.data, bias)
        own = wire(m, Mux(granted, address, index), "address", index.shape())
        m.d.comb += [
            read.addr.eq(Mux(updating, fetched, own)),
            write.addr.eq(Mux(updating, register(m, fetched, "store_at"), own)),
            write.data.eq(Mux(updating, fit(learned, rule.w, "saturate"), Mux(granted, code, 0))),
            write.en.eq(at[Phase.CLEAR] | loading | updating & valid[STAGES]),
        ]
        finished = wire(m, at[Phase.FINISH] & ~Cat(valid[1:STAGES]).any(), "finished")
        with m.If(finished):
            m.d.sync += bias.eq(fit(bias + rate, rule.w, "saturate"))

        decided = wire(m, at[Phase.DECIDE] & ~self.o.valid, "decided")
        mistake = self._answer(m, decided, total > 0 if rule.strict else total >= 0, target)

        last = wire(m, index == inputs - 1, "last")
        # Of the moves whose conditions hold, the last is taken.
        for condition, following in (
            (at[Phase.CLEAR] & last, Phase.IDLE),
            (at[Phase.IDLE] & self.i.valid, Phase.SUM),
            (at[Phase.IDLE] & self.access.valid, Phase.ACCESS),
            (at[Phase.ACCESS] & ~self.access.valid, Phase.IDLE),
            (taken & last, Phase.SETTLE),
            (at[Phase.SETTLE] & ~valid[1] & ~valid[2], Phase.DECIDE),
            (decided, Phase.IDLE),
            (decided & mistake & ~classify, Phase.UPDATE),
            (at[Phase.UPDATE] & last, Phase.FINISH),
            (finished, Phase.IDLE),
        ):
            with m.If(condition):
                m.d.sync += phase.eq(following.value)
        return m

    def _answer(self, m: Module, decided: Value, fires: Value, target: Value) -> Value:
        """Drive `o` and `errors`, and return whether the answer is a mistake."""
        fired = wire(m, fires, "fired")
        mistake = wire(m, fired != target, "mistake")
        with m.If(decided):
            m.d.sync += [self.o.valid.eq(1), Value.cast(self.o.payload).eq(Cat(fired, mistake))]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.clear_errors):
            m.d.sync += self.errors.eq(decided & mistake)
        with m.Elif(decided & mistake & ~self.errors.all()):
            m.d.sync += self.errors.eq(self.errors + 1)
        return mistake

    def _serve(self, m: Module, granted: Value, weight: Value, bias: Signal) -> tuple[Value, Value]:
        """Drive `access` and `reply`. Return the code to load, and whether a weight takes it."""
        access, format = self.access.payload, self.learner.rule.w
        is_weight = wire(m, access.address < self.learner.inputs, "is_weight")
        is_bias = wire(m, access.address == self.learner.inputs, "is_bias")
        loading = wire(m, granted & self.access.valid & access.write, "loading")
        # The port can carry one code that a narrow format lacks.
        code = fit(access.code, format, "saturate") if format.narrow else access.code
        with m.If(loading & is_bias):
            m.d.sync += bias.eq(code)
        other = Mux(register(m, is_bias, "was_bias"), bias, 0)
        m.d.comb += [
            self.access.ready.eq(granted),
            self.reply.payload.eq(Mux(register(m, is_weight, "was_weight"), weight, other)),
        ]
        m.d.sync += self.reply.valid.eq(granted & self.access.valid & ~access.write)
        return code, loading & is_weight
