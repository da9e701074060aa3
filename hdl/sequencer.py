"""The vector engine's control: it walks the schedule's layers, folds and beats."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch import VectorSchedule
from macsim.hdl.pipeline import choose, index_signal


class Sequencer(wiring.Component):
    """Issues one beat a clock, apart from the schedule's waits.

    Ports:
        input_available: the first layer's next input word has arrived.
        issue: a beat is issued on this clock. The other outputs describe it.
        layer, from_input: its layer, and whether that is the first.
        first, last: it starts, or ends, its fold.
        last_fold: its fold ends its layer.
        address: the activation word that it reads, in any layer but the first.
    """

    input_available: Signal
    issue: Signal
    layer: Signal
    from_input: Signal
    first: Signal
    last: Signal
    last_fold: Signal
    address: Signal

    def __init__(self, schedule: VectorSchedule) -> None:
        self._plans = schedule.plans
        super().__init__(
            {
                "input_available": In(1),
                "issue": Out(1),
                "layer": Out(range(max(len(self._plans), 2))),
                "from_input": Out(1, init=1),
                "first": Out(1, init=1),
                "last": Out(1, init=self._plans[0].beats == 1),
                "last_fold": Out(1, init=self._plans[0].folds == 1),
                "address": Out(range(max(schedule.activation_words, 2))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plans, layer = self._plans, self.layer
        following = plans[1:] + plans[:1]
        beats_left = index_signal(max(p.beats for p in plans), "beats_left", plans[0].beats - 1)
        folds_left = index_signal(max(p.folds for p in plans), "folds_left", plans[0].folds - 1)
        idle = index_signal(max(max(p.lead, p.gap) for p in plans) + 1, "idle")
        ready = Signal(name="ready", init=1)

        # Each count has a register that says it is 0, so that no comparison stands before `issue`.
        def step(count: Signal, ended: Signal) -> None:
            m.d.sync += [count.eq(count - 1), ended.eq(count == 1)]

        def start(count: Signal, ended: Signal, by_layer: list[int]) -> None:
            m.d.sync += count.eq(choose(layer, by_layer))
            m.d.sync += ended.eq(choose(layer, [int(number == 0) for number in by_layer]))

        m.d.comb += self.issue.eq(ready & (self.input_available | ~self.from_input))
        with m.If(~ready):
            step(idle, ready)
        with m.If(self.issue):
            m.d.sync += self.first.eq(self.last)
            with m.If(~self.last):
                step(beats_left, self.last)
                m.d.sync += self.address.eq(self.address + 1)
            with m.Elif(~self.last_fold):
                step(folds_left, self.last_fold)
                start(beats_left, self.last, [plan.beats - 1 for plan in plans])
                start(idle, ready, [plan.gap for plan in plans])
                m.d.sync += self.address.eq(choose(layer, [plan.reads for plan in plans]))
            with m.Else():
                start(folds_left, self.last_fold, [plan.folds - 1 for plan in following])
                start(beats_left, self.last, [plan.beats - 1 for plan in following])
                start(idle, ready, [plan.lead for plan in following])
                m.d.sync += [
                    layer.eq(Mux(layer == len(plans) - 1, 0, layer + 1)),
                    self.from_input.eq(layer == len(plans) - 1),
                    self.address.eq(choose(layer, [plan.reads for plan in following])),
                ]
        return m
