from amaranth.hdl import ClockDomain, Module
from amaranth.sim import Simulator


def simulate(component, testbench):
    """Run `testbench(context, reset)` on a clock."""
    m = Module()
    m.submodules.dut = component
    m.domains.sync = domain = ClockDomain()
    simulator = Simulator(m)
    simulator.add_clock(1e-8)

    async def run(context):
        await testbench(context, domain.rst)

    simulator.add_testbench(run)
    simulator.run()


def on_port(code, format):
    return max(int(code), 0) if format.bipolar else int(code)
