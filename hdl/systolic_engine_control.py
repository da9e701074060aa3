"""The systolic engine's sequencer, which feeds the array its folds."""

from collections.abc import Callable
from typing import NamedTuple

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.contents import Columns
from macsim.arch.systolic_engine import SystolicSchedule
from macsim.hdl.codes import shape_of
from macsim.hdl.loading import Loader
from macsim.hdl.pipeline import choose, index_signal
from macsim.hdl.walk import Walker, read_padding


class _Place(NamedTuple):
    """A fold: its layer, and whether it ends its pass, and its layer."""

    layer: Value
    last_fold: Value
    final: Value


class FoldSequencer(wiring.Component):
    """Walks a batch through the schedule's layers, passes and folds, from the clock after `start`.

    Ports:
        free: a batch may start on this clock.
        start, input_half: a batch starts, with its rows in that half of the input banks.
        odd: which of the two batches under way this is.
        reading: the lanes read `address`, in their inputs if `from_input`, else their activations.
        padding, fill: from a clock after a read, that it lay in the padding, and the code for that.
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
    padding: Signal
    fill: Signal
    release: Signal
    opening: Signal
    rows: Signal
    first: Signal
    last: Signal
    rule: Signal
    next_bias: Signal

    def __init__(self, schedule: SystolicSchedule, fills: Columns, loader: Loader | None) -> None:
        self._schedule, self._fills, self._loader = schedule, fills, loader
        flags = "free reading from_input padding release opening first last next_bias".split()  # noqa: SIM905
        super().__init__(
            {
                "start": In(1),
                "input_half": In(1),
                "odd": Out(1, init=1),
                **{flag: Out(1) for flag in flags},
                "address": Out(range(max(schedule.activation_words, 2 * schedule.flow.beats))),
                "fill": Out(shape_of(schedule.datapath.x)),
                "rows": Out(range(schedule.arch.rows + 1)),
                "rule": Out(range(max(len(schedule.datapath.rules), 2))),
            }
        )
        self.running = Signal(name="running")
        self.layer = index_signal(len(schedule.plans), "layer")

    def _folds(self, m: Module, fold_ends: Value) -> tuple[_Place, _Place]:
        """Step through the folds. Returns the present one, all in registers, and the next."""
        plans, layer = self._schedule.plans, self.layer
        last_fold = Signal(name="last_fold", init=plans[0].folds == 1)
        last_pass = Signal(name="last_pass", init=plans[0].passes == 1)
        final = Signal(name="final_fold", init=last_fold.init & last_pass.init)
        fold = index_signal(max(p.folds for p in plans), "fold")
        passes = index_signal(max(p.passes for p in plans), "passes")
        next_layer = Mux(final, Mux(layer == len(plans) - 1, 0, layer + 1), layer)

        def is_last(count: Value, restarts: Value, totals: list[int]) -> Value:
            alone = choose(next_layer, [int(total == 1) for total in totals])
            return Mux(restarts, alone, count == choose(layer, [total - 2 for total in totals]))

        ends_pass = is_last(fold, last_fold, [p.folds for p in plans])
        ends_layer = Mux(last_fold, is_last(passes, final, [p.passes for p in plans]), last_pass)
        with m.If(fold_ends):
            m.d.sync += [
                fold.eq(Mux(last_fold, 0, fold + 1)),
                passes.eq(Mux(final, 0, passes + last_fold)),
                layer.eq(next_layer),
                last_fold.eq(ends_pass),
                last_pass.eq(ends_layer),
                final.eq(ends_pass & ends_layer),
            ]
        return _Place(layer, last_fold, final), _Place(
            next_layer, ends_pass, ends_pass & ends_layer
        )

    def _addresses(self, m: Module, half: Value, pass_ends: Value) -> None:
        """Follow the reads. Dense layers need no more than a counter for that."""
        schedule, walks = self._schedule, self._schedule.walks
        inputs = Mux(half, schedule.flow.beats, 0)
        if not any(layer.dense.patches for layer in schedule.layers):
            element = index_signal(max(p.folds * p.inputs for p in schedule.plans) + 1, "element")
            m.d.sync += element.eq(Mux(pass_ends, 0, element + self.reading))
            bases = [inputs, *(walk.start.address for walk in walks[1:])]
            m.d.comb += self.address.eq(choose(self.layer, bases) + element)
            return
        m.submodules.walker = walker = Walker(walks, 1 << len(self.address))
        m.d.comb += [
            walker.advance.eq(self.reading),
            self.address.eq(Mux(self.from_input, inputs, 0) + walker.address),
        ]
        if fetched := read_padding(m, walker, self._fills, self._loader):
            m.d.comb += [self.padding.eq(fetched[0]), self.fill.eq(fetched[1][0])]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        schedule, plans, running = self._schedule, self._schedule.plans, self.running
        beat = index_signal(max(max(p.period, p.last_period) for p in plans), "beat")
        half, fold_ends = Signal(name="half", reset_less=True), Signal(name="fold_ends")
        now, coming = self._folds(m, fold_ends)
        self._addresses(m, half, fold_ends & now.last_fold)

        # Each comparison is made a clock ahead, so that none stands before `start` or an enable.
        def on_beat(name: str, flag: str, usual: list[int], flagged: list[int]) -> Signal:
            """High on the last of so many beats: `flagged` in a fold with that flag of `_Place`."""

            def pick(place: _Place, of: Callable[[int], int]) -> Value:
                sides = (choose(place.layer, [*map(of, counts)]) for counts in (flagged, usual))
                return Mux(getattr(place, flag), *sides)

            first = (flagged if getattr(now, flag).init else usual)[0]
            signal = Signal(name=name, init=first == 1)
            with m.If(fold_ends):
                m.d.sync += signal.eq(pick(coming, lambda count: int(count == 1)))
            with m.Elif(running):
                m.d.sync += signal.eq(beat == pick(now, lambda count: count - 2))
            return signal

        def until(name: str, last: Value) -> Value:
            """High from a fold's first beat to the one with `last`."""
            signal = Signal(name=name, init=1)
            m.d.sync += signal.eq(fold_ends | signal & ~(running & last))
            return running & signal

        def each(name: str) -> list[int]:
            return [getattr(plan, name) for plan in plans]

        last_beat = on_beat("last_beat", "final", each("period"), each("last_period"))
        last_read = on_beat("last_read", "last_fold", each("inputs"), each("last_inputs"))
        last_step = on_beat("last_step", "final", each("steps"), each("steps"))
        issue, opening = until("issuing", last_step), until("on_first_beat", Const(1))
        first_fold = Signal(name="first_fold", init=1)
        if schedule.array.keeps_sums:
            rows, first, last = schedule.arch.rows, opening, last_step
        else:
            inputs = (choose(now.layer, each(name)) for name in ("last_inputs", "inputs"))
            rows, first, last = Mux(now.last_fold, *inputs), first_fold, now.last_fold
        m.d.comb += [
            fold_ends.eq(running & last_beat),
            self.free.eq(~running | (last_beat & now.final & (now.layer == len(plans) - 1))),
            self.reading.eq(until("reads", last_read)),
            self.from_input.eq(now.layer == 0),
            self.release.eq(running & self.from_input & now.final & last_read),
            self.opening.eq(opening),
            self.rows.eq(Mux(issue, rows, 0)),
            self.first.eq(issue & first),
            self.last.eq(issue & last),
            self.rule.eq(Mux(issue, choose(now.layer, each("rule")), 0)),
            self.next_bias.eq(self.first & last_step if schedule.skew else self.first),
        ]
        m.d.sync += [
            running.eq(self.start | ~self.free),
            beat.eq(Mux(fold_ends, 0, beat + running)),
        ]
        with m.If(self.start):
            m.d.sync += [half.eq(self.input_half), self.odd.eq(~self.odd)]
        with m.If(fold_ends):
            m.d.sync += first_fold.eq(now.last_fold)
        return m
