"""AXI4-Stream ports around an engine."""

from amaranth.hdl import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


def padded(bits: int) -> int:
    """`bits`, rounded up to whole bytes."""
    return -(-bits // 8) * 8


class AxiStream(wiring.Component):
    """Gives an engine's `i` and `o` streams the names and widths of AXI4-Stream. It adds no clock.

    `s_axis_tdata` holds a beat's elements from bit 0 up, and its padding is ignored. The engine
    counts beats, so it does not depend on `s_axis_tlast`. `m_axis_tdata` is the output code,
    sign-extended if signed, or an unrolled engine's whole row. `m_axis_tlast` marks a row's last.
    A loadable engine's `w` becomes `w_axis_tdata`, `w_axis_tvalid` and `w_axis_tready`.
    """

    s_axis_tdata: Signal
    s_axis_tvalid: Signal
    s_axis_tready: Signal
    s_axis_tlast: Signal
    m_axis_tdata: Signal
    m_axis_tvalid: Signal
    m_axis_tready: Signal
    m_axis_tlast: Signal
    w_axis_tdata: Signal
    w_axis_tvalid: Signal
    w_axis_tready: Signal

    def __init__(self, engine: wiring.Component) -> None:
        self.engine, self.loadable = engine, "w" in engine.signature.members
        image = {"w_axis_tdata": In(8), "w_axis_tvalid": In(1), "w_axis_tready": Out(1)}
        super().__init__(
            {
                "s_axis_tdata": In(padded(len(Value.cast(engine.i.payload)))),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "s_axis_tlast": In(1),
                "m_axis_tdata": Out(padded(len(Value.cast(engine.o.payload.code)))),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "m_axis_tlast": Out(1),
                **(image if self.loadable else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.u_engine = engine = self.engine
        m.d.comb += [
            Value.cast(engine.i.payload).eq(self.s_axis_tdata),
            engine.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(engine.i.ready),
            self.m_axis_tdata.eq(engine.o.payload.code),
            self.m_axis_tlast.eq(engine.o.payload.last),
            self.m_axis_tvalid.eq(engine.o.valid),
            engine.o.ready.eq(self.m_axis_tready),
        ]
        if self.loadable:
            m.d.comb += [
                engine.w.payload.eq(self.w_axis_tdata),
                engine.w.valid.eq(self.w_axis_tvalid),
                self.w_axis_tready.eq(engine.w.ready),
            ]
        return m
