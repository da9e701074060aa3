"""The vector engine's control: it walks the schedule's layers, folds and beats."""

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch import VectorSchedule
from macsim.hdl.pipeline import choose, index_signal
from macsim.hdl.walk import Walker


class Sequencer(wiring.Component):
    """Issues one beat a clock, apart from the schedule's waits.

    Ports:
        input_available: the first layer's next input word has arrived.
        issue: a beat is issued on this clock. `walker` and the other outputs describe it.
        from_input: its layer is the first.
        first: it starts its fold.
    """

    input_available: Signal
    issue: Signal
    from_input: Signal
    first: Signal

    def __init__(self, schedule: VectorSchedule) -> None:
        self._plans = schedule.plans
        words = max(schedule.activation_words, schedule.input_beats * schedule.whole_rows)
        self.walker = Walker(schedule.walks, words, schedule.width)
        super().__init__(
            {
                "input_available": In(1),
                "issue": Out(1),
                "from_input": Out(1, init=1),
                "first": Out(1, init=1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.walker = beat = self.walker
        plans = self._plans
        idle = index_signal(max(max(p.lead, p.gap) for p in plans) + 1, "idle")
        # A register says that the count is 0, so that no comparison stands before `issue`.
        ready = Signal(name="ready", init=1)

        def wait(by_layer: list[int]) -> None:
            m.d.sync += idle.eq(choose(beat.layer, by_layer))
            m.d.sync += ready.eq(choose(beat.layer, [int(clocks == 0) for clocks in by_layer]))

        m.d.comb += [
            self.issue.eq(ready & (self.input_available | ~self.from_input)),
            beat.advance.eq(self.issue),
        ]
        with m.If(~ready):
            m.d.sync += [idle.eq(idle - 1), ready.eq(idle == 1)]
        with m.If(self.issue):
            m.d.sync += self.first.eq(beat.last)
            with m.If(beat.last & ~beat.final_fold):
                wait([plan.gap for plan in plans])
            with m.Elif(beat.last):
                wait([plan.lead for plan in plans[1:] + plans[:1]])
                m.d.sync += self.from_input.eq(beat.layer == len(plans) - 1)
        return m
