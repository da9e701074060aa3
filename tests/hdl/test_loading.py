# amaranth: UnusedElaboratable=no
import numpy as np
import pytest

from macsim.arch.loading import image
from macsim.hdl import SystolicEngine, VectorEngine
from macsim.network import golden
from tests.hdl.simulation import simulate
from tests.networks import Chain, rows_for


def small(seed):
    return Chain(seed, 5, "u4.0").dense(4, "s4.0").requantize("u4.0").dense(3, "s4.0").network()


FIRST, SECOND = small(1), small(2)
ENGINES = [(VectorEngine, "vector:2"), (SystolicEngine, "systolic:2x2:ws")]


class Bench:
    """Offers what is queued on `i` and `w`, and takes outputs on one clock in three."""

    def __init__(self, engine, context):
        self.engine, self.context = engine, context
        self.codes, self.bytes, self.outputs, self.taken = [], [], [], []

    async def run(self, clocks, until=lambda: False):
        engine, context = self.engine, self.context
        for clock in range(clocks):
            if until():
                return
            context.set(engine.i.valid, bool(self.codes))
            context.set(engine.i.payload, self.codes[:1] or [0])
            context.set(engine.w.valid, bool(self.bytes))
            context.set(engine.w.payload, self.bytes[0] if self.bytes else 0)
            context.set(engine.o.ready, clock % 3 == 0)
            for name, queue, port in (("i", self.codes, engine.i), ("w", self.bytes, engine.w)):
                if queue and context.get(port.ready):
                    queue.pop(0)
                    self.taken.append(name)
            if clock % 3 == 0 and context.get(engine.o.valid):
                self.outputs.append(context.get(engine.o.payload.code))
                self.taken.append("o")
            await context.tick()

    async def reset(self, signal):
        self.context.set(self.engine.w.valid, 0)
        self.context.set(signal, 1)
        await self.context.tick()
        self.context.set(signal, 0)


@pytest.mark.parametrize(("kind", "arch"), ENGINES)
@pytest.mark.parametrize("sent", [9, 10, 11, 12])
def test_a_new_image_comes_between_rows(kind, arch, sent):
    engine, rows = kind(FIRST, arch, loadable=True), rows_for(FIRST, 6)
    first, second = (image(FIRST, one, arch) for one in (FIRST, SECOND))

    async def testbench(context, reset):
        bench = Bench(engine, context)
        bench.codes += rows.ravel().tolist()
        await bench.run(10)
        assert bench.taken == []
        bench.bytes += first
        await bench.run(500, lambda: bench.taken.count("i") == sent)
        bench.bytes += second
        await bench.run(900, lambda: len(bench.outputs) == 18)

        # The engine notices the offer a clock later, by when the third row may have started.
        old = 2 if sent < 10 else 3
        expected = [*golden.run(FIRST, rows[:old]), *golden.run(SECOND, rows[old:])]
        assert np.array_equal(bench.outputs, np.ravel(expected))
        _, before, after = filter(None, ["-", *"".join(bench.taken).split("w")])
        assert (before.count("i"), before.count("o")) == (5 * old, 3 * old)
        assert after.count("o") == 18 - 3 * old

    assert not np.array_equal(golden.run(FIRST, rows[2:3]), golden.run(SECOND, rows[2:3]))
    simulate(engine, testbench)


@pytest.mark.parametrize(("kind", "arch"), ENGINES)
def test_a_reset_keeps_a_whole_image_and_drops_a_part_of_one(kind, arch):
    engine, rows = kind(FIRST, arch, loadable=True), rows_for(FIRST, 3)

    async def testbench(context, reset):
        bench = Bench(engine, context)
        for network in (FIRST, SECOND):
            bench.bytes += image(FIRST, FIRST, arch)[:7]
            await bench.run(20)
            await bench.reset(reset)
            bench.codes, bench.outputs = rows.ravel().tolist(), []
            await bench.run(20)
            assert len(bench.codes) == rows.size

            bench.codes, bench.bytes = [], list(image(FIRST, network, arch))
            await bench.run(200, lambda: not bench.bytes)
            await bench.reset(reset)  # On the clock that stores the last byte.
            bench.codes = rows.ravel().tolist()
            await bench.run(300, lambda: len(bench.outputs) == 9)
            assert np.array_equal(bench.outputs, golden.run(network, rows).ravel())

    simulate(engine, testbench)


def test_only_a_loadable_engine_has_the_port():
    assert list(VectorEngine(FIRST).signature.members) == ["i", "o"]
