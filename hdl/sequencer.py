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
        layer: its layer.
        first, last: it starts, or ends, its fold.
        last_fold: its fold ends its layer.
        address: the activation word that it reads, in any layer but the first.
    """

    input_available: Signal
    issue: Signal
    layer: Signal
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
                "first": Out(1, init=1),
                "last": Out(1),
                "last_fold": Out(1),
                "address": Out(range(max(schedule.activation_words, 2))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plans, layer = self._plans, self.layer
        following = plans[1:] + plans[:1]
        # These count down, so that each end is a comparison with zero.
        beats_left = index_signal(max(p.beats for p in plans), "beats_left", plans[0].beats - 1)
        folds_left = index_signal(max(p.folds for p in plans), "folds_left", plans[0].folds - 1)
        idle = index_signal(max(max(p.lead, p.gap) for p in plans) + 1, "idle")

        m.d.comb += [
            self.issue.eq((idle == 0) & (self.input_available | (layer != 0))),
            self.last.eq(beats_left == 0),
            self.last_fold.eq(folds_left == 0),
        ]
        with m.If(idle != 0):
            m.d.sync += idle.eq(idle - 1)
        with m.If(self.issue):
            m.d.sync += self.first.eq(self.last)
            with m.If(~self.last):
                m.d.sync += [beats_left.eq(beats_left - 1), self.address.eq(self.address + 1)]
            with m.Elif(~self.last_fold):
                m.d.sync += [
                    folds_left.eq(folds_left - 1),
                    beats_left.eq(choose(layer, [plan.beats - 1 for plan in plans])),
                    self.address.eq(choose(layer, [plan.reads for plan in plans])),
                    idle.eq(choose(layer, [plan.gap for plan in plans])),
                ]
            with m.Else():
                m.d.sync += [
                    layer.eq(Mux(layer == len(plans) - 1, 0, layer + 1)),
                    folds_left.eq(choose(layer, [plan.folds - 1 for plan in following])),
                    beats_left.eq(choose(layer, [plan.beats - 1 for plan in following])),
                    self.address.eq(choose(layer, [plan.reads for plan in following])),
                    idle.eq(choose(layer, [plan.lead for plan in following])),
                ]
        return m
