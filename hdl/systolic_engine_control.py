"""The systolic engine's control: one part feeds the array its folds, one collects their sums."""

from collections.abc import Callable
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.systolic_engine import FoldPlan, SystolicSchedule
from macsim.hdl.codes import shape_of
from macsim.hdl.output import neuron_signature
from macsim.hdl.pipeline import choose, counter, index_signal, staggered, wire


class FoldSequencer(wiring.Component):
    """Walks a batch through the schedule's layers, passes and folds, from the clock after `start`.

    Ports:
        free: a batch may start on this clock.
        start, input_half: a batch starts, with its rows in that half of the input banks.
        odd: which of the two batches under way this is.
        reading: the lanes read `address`, in their inputs if `from_input`, else their activations.
        release: this read is the batch's last of its inputs.
        opening: a fold starts.
        rows, first, last, rule: a beat, as the array takes it, or all 0.
        next_bias: that beat is the last to use its biases.

    Where codes stay in the array, the beats are for the user to delay until those are loaded.
    """

    free: Signal
    start: Signal
    input_half: Signal
    odd: Signal
    reading: Signal
    from_input: Signal
    address: Signal
    release: Signal
    opening: Signal
    rows: Signal
    first: Signal
    last: Signal
    rule: Signal
    next_bias: Signal

    def __init__(self, schedule: SystolicSchedule) -> None:
        self._schedule = schedule
        flags = "free reading from_input release opening first last next_bias".split()  # noqa: SIM905
        super().__init__(
            {
                "start": In(1),
                "input_half": In(1),
                "odd": Out(1, init=1),
                **{flag: Out(1) for flag in flags},
                "address": Out(range(max(schedule.activation_words, 2 * schedule.flow.beats))),
                "rows": Out(range(schedule.arch.rows + 1)),
                "rule": Out(range(max(len(schedule.datapath.rules), 2))),
            }
        )
        self.running = Signal(name="running")
        self.layer = index_signal(len(schedule.plans), "layer")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, plans = self._schedule, self._schedule.plans
        running, layer = self.running, self.layer

        def now(of: Callable[[FoldPlan], int]) -> Value:
            return choose(layer, [of(plan) for plan in plans])

        beat = index_signal(max(max(p.period, p.last_period) for p in plans), "beat")
        fold = index_signal(max(p.folds for p in plans), "fold")
        passes = index_signal(max(p.passes for p in plans), "passes")
        element = index_signal(max(p.folds * p.inputs for p in plans) + 1, "element")
        half = Signal(name="half", reset_less=True)

        last_fold = wire(m, fold == now(lambda p: p.folds - 1), "last_fold")
        final = wire(m, last_fold & (passes == now(lambda p: p.passes - 1)), "final_fold")
        end = Mux(final, now(lambda p: p.last_period - 1), now(lambda p: p.period - 1))
        fold_ends = wire(m, running & (beat == end), "fold_ends")
        last_layer = layer == len(plans) - 1
        inputs = Mux(last_fold, now(lambda p: p.last_inputs), now(lambda p: p.inputs))
        inputs = wire(m, inputs, "inputs")
        issue = wire(m, running & (beat < now(lambda p: p.steps)), "issue")
        last_step = beat == now(lambda p: p.steps - 1)
        base = choose(layer, [Mux(half, schedule.flow.beats, 0), *(p.reads for p in plans[1:])])
        if schedule.array.keeps_sums:
            rows, first, last = schedule.arch.rows, beat == 0, last_step
        else:
            rows, first, last = inputs, fold == 0, last_fold
        m.d.comb += [
            self.free.eq(~running | (fold_ends & final & last_layer)),
            self.reading.eq(running & (beat < inputs)),
            self.from_input.eq(layer == 0),
            self.address.eq(base + element),
            self.release.eq(running & self.from_input & final & (beat == inputs - 1)),
            self.opening.eq(running & (beat == 0)),
            self.rows.eq(Mux(issue, rows, 0)),
            self.first.eq(issue & first),
            self.last.eq(issue & last),
            self.rule.eq(Mux(issue, now(lambda p: p.rule), 0)),
            self.next_bias.eq(self.first & last_step if schedule.skew else self.first),
        ]
        m.d.sync += [
            running.eq(self.start | ~self.free),
            beat.eq(Mux(fold_ends, 0, beat + running)),
            element.eq(Mux(fold_ends & last_fold, 0, element + self.reading)),
        ]
        with m.If(self.start):
            m.d.sync += [half.eq(self.input_half), self.odd.eq(~self.odd)]
        with m.If(fold_ends):
            m.d.sync += fold.eq(Mux(last_fold, 0, fold + 1))
            m.d.sync += passes.eq(Mux(final, 0, passes + last_fold))
        with m.If(fold_ends & final):
            m.d.sync += layer.eq(Mux(last_layer, 0, layer + 1))
        return m


class Collector(wiring.Component):
    """Turns the array's sums into one neuron a clock for each lane, in the network's order.

    It counts the sums to know whose they are, and drops those that only fill a ragged pass.

    Ports: the array's `y` and `y_valid`, and `o[lane]`, as in `neuron_signature`.
    """

    y: data.View
    y_valid: Signal
    o: Any

    def __init__(self, schedule: SystolicSchedule) -> None:
        self._schedule, acc = schedule, schedule.datapath.acc
        super().__init__(
            {
                "y": In(data.ArrayLayout(shape_of(acc), schedule.array.outputs)),
                "y_valid": In(1),
                "o": Out(neuron_signature(acc, len(schedule.plans))).array(schedule.batch),
            }
        )

    def _drains(self, m: Module, loads: list[Value]) -> list[Value]:
        """For each lane, a shift register that takes its row's sums and hands on one a clock."""
        heads = []
        for lane, load in enumerate(loads):
            codes = [
                Signal(code.shape(), name=f"lane{lane}_drain{c}", reset_less=True)
                for c, code in enumerate(self.y)
            ]
            for code, given, above in zip(codes, self.y, [*codes[1:], None], strict=True):
                m.d.sync += code.eq(given if above is None else Mux(load, given, above))
            heads.append(codes[0])
        return heads

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, plans, lanes = self._schedule, self._schedule.plans, self._schedule.batch
        giving = Signal(name="giving")
        burst_ends = counter(m, schedule.burst, giving, "column") == schedule.burst - 1
        if schedule.skew:
            opens = wire(m, self.y_valid & (counter(m, lanes, self.y_valid, "row") == 0), "opens")
            codes = self._drains(m, staggered(m, opens, lanes, 1, "load", reset=True))
            m.d.sync += giving.eq(opens | (giving & ~burst_ends))
        else:
            codes = list(self.y)
            m.d.comb += giving.eq(self.y_valid)

        filling = Signal(name="filling")
        neuron = index_signal(max(plan.neurons for plan in plans), "neuron")
        valid, last = wire(m, giving & ~filling, "valid"), Signal(name="last")
        layer = counter(m, len(plans), valid & last, "layer")
        m.d.comb += last.eq(neuron == choose(layer, [plan.neurons - 1 for plan in plans]))
        with m.If(valid):
            m.d.sync += neuron.eq(Mux(last, 0, neuron + 1))
        with m.If(giving):
            m.d.sync += filling.eq((filling | last) & ~burst_ends)

        m.d.comb += [out.code.eq(code) for out, code in zip(self.o, codes, strict=True)]
        for name, value in (("valid", valid), ("layer", layer), ("last", last)):
            values = staggered(m, value, lanes, schedule.skew, name, reset=name == "valid")
            m.d.comb += [getattr(out, name).eq(v) for out, v in zip(self.o, values, strict=True)]
        return m
