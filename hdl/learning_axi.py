"""AXI4-Stream ports around the perceptron that learns."""

from amaranth.hdl import Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.hdl.axi import padded
from macsim.hdl.learning import LearningPerceptron


class AxiLearner(wiring.Component):
    """Gives a `LearningPerceptron` flat ports, with AXI4-Stream for `i` and `o`. It adds no clock.

    `s_axis_tdata` holds one code, and its padding is ignored. Bit 0 of `s_axis_tuser` is `target`
    and bit 1 is `classify`. Beats are counted, so nothing depends on `s_axis_tlast`.
    Bit 0 of `m_axis_tdata` is `fired` and bit 1 is `mistake`. `m_axis_tlast` is always high.
    The other ports are the perceptron's own, field by field.
    """

    def __init__(self, engine: LearningPerceptron) -> None:
        self.engine = engine
        i, o, access, reply = engine.i, engine.o, engine.access, engine.reply
        spare = padded(len(i.payload.code)) - len(i.payload.code)
        padding = [Signal(spare, name="padding")] if spare else []
        #: Each port's direction, and what it is joined to.
        self._joints = {
            "s_axis_tdata": (In, Cat(i.payload.code, *padding)),
            "s_axis_tuser": (In, Cat(i.payload.target, i.payload.classify)),
            "s_axis_tvalid": (In, i.valid),
            "s_axis_tready": (Out, i.ready),
            "s_axis_tlast": (In, Signal(name="unused_last")),
            "m_axis_tdata": (Out, Cat(o.payload.fired, o.payload.mistake, Const(0, 6))),
            "m_axis_tvalid": (Out, o.valid),
            "m_axis_tready": (In, o.ready),
            "m_axis_tlast": (Out, Const(1)),
            "access_address": (In, access.payload.address),
            "access_write": (In, access.payload.write),
            "access_code": (In, access.payload.code),
            "access_valid": (In, access.valid),
            "access_ready": (Out, access.ready),
            "reply_code": (Out, reply.payload),
            "reply_valid": (Out, reply.valid),
            "errors": (Out, engine.errors),
            "clear_errors": (In, engine.clear_errors),
        }
        super().__init__({name: flow(len(inner)) for name, (flow, inner) in self._joints.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.u_engine = self.engine
        for name, (flow, inner) in self._joints.items():
            port = getattr(self, name)
            m.d.comb += inner.eq(port) if flow is In else port.eq(inner)
        return m
