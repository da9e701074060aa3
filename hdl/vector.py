"""The vector engine: a whole network on one bank of MAC lanes.

i -> input ring ----+-> lanes -> drain -> output stage -+-> skid -> o
                    |     ^                             |
   activations -----+  weights, biases                  |
        ^-----------------------------------------------+
"""

import itertools
from typing import Any

from amaranth.hdl import EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, wiring

from macsim.arch import DEFAULT_ARCH, Vector, VectorSchedule
from macsim.arch.contents import Span
from macsim.arch.datapath import covering
from macsim.arch.fitting import widened
from macsim.hdl.buffers import InputRing, SkidBuffer
from macsim.hdl.codes import from_port, shape_of
from macsim.hdl.engine import Engine
from macsim.hdl.loading import Loader
from macsim.hdl.mac import accumulate
from macsim.hdl.memories import ram
from macsim.hdl.output import OutputUnit, neuron_signature
from macsim.hdl.pipeline import choose, delay, index_signal, named, register, wire
from macsim.hdl.rom import read_in_turn, read_weights
from macsim.hdl.sequencer import Sequencer
from macsim.network import IntegerNetwork

#: A memory of more words is block RAM in every family.
_LOGIC_WORDS = 32


class VectorEngine(Engine):
    """Runs `network` on `arch`, with every layer sharing the lanes and the weights in block RAM.

    Ports, both `amaranth.lib.stream`s:
        i: WIDTH input codes a beat. A row takes `ceil(inputs / WIDTH)` beats, and the spare
            elements of its last beat are ignored.
        o: one output `code` a beat, with `last` on a row's last.
        w: only if `loadable`. The bytes of `macsim.arch.loading.image`, as `Loader` describes.

    No input reaches an output without passing a register. A reset drops the rows under way.
    For simulations to watch, `accumulators` hold a fold's sums on the clock when `summed` is high.
    """

    def __init__(
        self, network: IntegerNetwork, arch: Vector | str = DEFAULT_ARCH, loadable: bool = False
    ) -> None:
        self.schedule = schedule = VectorSchedule(widened(network) if loadable else network, arch)
        weights = sum(plan.busy for plan in schedule.plans) * schedule.arch.multipliers
        super().__init__(schedule, weights, "fewer lanes", loadable)
        self.accumulators = [
            Signal(shape_of(schedule.datapath.acc), name=f"lane{lane}_acc", reset_less=True)
            for lane in range(schedule.arch.lanes)
        ]
        self._advance, self._fold_done = Signal(name="advance"), Signal(name="fold_done")
        self.summed = self._advance & self._fold_done

    def _body(self, m: Module, rows: Any, loader: Loader | None) -> None:
        schedule = self.schedule
        m.submodules.ring = ring = InputRing(self.i.payload.shape(), schedule.input_words)
        m.submodules.skid = skid = SkidBuffer(self.o.payload.shape())
        wiring.connect(m, rows, ring.i)
        wiring.connect(m, skid.o, wiring.flipped(self.o))

        # Everything between the two buffers stands still while the output is blocked.
        advance = self._advance
        m.d.comb += advance.eq(skid.i.ready)
        core = Module()
        m.submodules.core = EnableInserter(advance)(core)
        core.submodules.sequencer = beat = Sequencer(schedule)
        m.d.comb += [
            beat.input_available.eq(ring.available),
            ring.read.eq(advance & beat.issue & beat.from_input),
            ring.consume.eq(beat.last_fold),
            ring.rewind.eq(beat.last & ~beat.last_fold),
        ]

        layers = len(schedule.plans)
        formats = [layer.formats[-1] for layer in schedule.layers]
        result = neuron_signature(covering(formats), layers).create(path=("result",))
        x = [from_port(code, schedule.network.input.format) for code in ring.word]
        if layers > 1:
            hidden = self._activations(core, beat.address, result)
            from_input = register(core, beat.from_input, "from_input")
            x = [Mux(from_input, *pair) for pair in zip(x, hidden, strict=True)]
        self._lanes(core, beat, x, loader)

        neurons = self._drain(core, beat)
        for number, unit in enumerate(schedule.units):
            name = f"{unit.kind.__name__.lower()}{number}"
            core.submodules[name] = stage = OutputUnit(unit, self.memories.units[number], loader)
            wiring.connect(core, neurons, stage.i)
            neurons = stage.o
        wiring.connect(core, neurons, wiring.flipped(result))
        final = result.valid & (result.layer == layers - 1)
        self._send(core, skid.i, result.code, final, result.last, loader)

    def _activations(self, m: Module, address: Value, result: Any) -> list[Value]:
        """The hidden layers' outputs: written an element at a time, read a word at a time."""
        schedule, width = self.schedule, self.schedule.arch.width
        shape = shape_of(covering(layer.formats[-1] for layer in schedule.layers[:-1]))
        words = max(schedule.activation_words, 2)
        memory = ram(m, "activations", shape.width * width, words)
        write = named(memory.write_port(granularity=shape.width), "write")
        read = named(memory.read_port(), "read")

        word = index_signal(words, "write_word")
        element = Signal(width, name="write_element", init=1)
        hidden = result.valid & (result.layer != len(schedule.plans) - 1)
        m.d.comb += [
            write.addr.eq(word),
            write.data.eq(wire(m, result.code, "activation", shape).replicate(width)),
            write.en.eq(Mux(hidden, element, 0)),
            read.addr.eq(address),
        ]
        starts = [plan.writes for plan in schedule.plans[1:-1]]
        with m.If(hidden & result.last):
            m.d.sync += [word.eq(choose(result.layer, [*starts, 0])), element.eq(1)]
        with m.Elif(hidden):
            m.d.sync += [word.eq(word + element[-1]), element.eq(element.rotate_left(1))]
        return list(data.View(data.ArrayLayout(shape, width), read.data))

    def _lanes(self, m: Module, beat: Sequencer, x: list[Value], loader: Loader | None) -> None:
        """The weight and bias memories and the lanes. `x` comes one clock after its beat."""
        schedule, datapath = self.schedule, self.schedule.datapath
        lanes, memories = schedule.arch.lanes, self.memories
        w = read_weights(m, memories.weights, beat.issue, beat.layer, loader)

        # A fold's biases are there in the clock before its first products are added. Block RAM
        # answers too late in a clock to feed an adder, so it is read a clock sooner.
        early = int(memories.biases.depth > _LOGIC_WORDS)
        clocks = datapath.latency - 1 - early
        starting = delay(m, beat.issue & beat.first, clocks, "starting", reset=True)
        biases = read_in_turn(m, memories.biases, starting, loader)
        biases = [delay(m, bias, early, f"lane{lane}_bias") for lane, bias in enumerate(biases)]
        rule = choose(beat.layer, [plan.rule for plan in schedule.plans])
        accumulate(
            m,
            datapath,
            x,
            [w[lane::lanes] for lane in range(lanes)],
            biases,
            self.accumulators,
            valid=register(m, beat.issue, "fetched", reset=True),
            first=register(m, beat.first, "fetched_first"),
            products=Span.covering(Span(*one.dense.mac.product_range) for one in schedule.layers),
            rule=register(m, rule, "fetched_rule") if len(datapath.rules) > 1 else rule,
        )

    def _drain(self, m: Module, beat: Sequencer) -> Any:
        """A shift register that takes a finished fold at once and hands on one neuron a clock."""
        schedule, lanes = self.schedule, self.schedule.arch.lanes
        clocks = 1 + schedule.datapath.latency
        ending = delay(m, beat.issue & beat.last, clocks - 1, "fold_ending", reset=True)
        m.d.sync += self._fold_done.eq(ending)
        layer = delay(m, beat.layer, clocks, "fold_layer")
        last_fold = delay(m, beat.last_fold, clocks, "fold_last")

        out = neuron_signature(schedule.datapath.acc, len(schedule.plans)).create(path=("drain",))
        codes = [Signal.like(acc, name=f"drain{k}") for k, acc in enumerate(self.accumulators)]
        left = index_signal(lanes, "drain_left")
        ends_layer = Signal(name="drain_ends_layer")
        m.d.comb += [out.code.eq(codes[0]), out.last.eq(ends_layer & (left == 0))]
        with m.If(self._fold_done):
            last_lanes = choose(layer, [plan.last_lanes - 1 for plan in schedule.plans])
            m.d.sync += [code.eq(acc) for code, acc in zip(codes, self.accumulators, strict=True)]
            m.d.sync += [
                out.valid.eq(1),
                out.layer.eq(layer),
                ends_layer.eq(last_fold),
                left.eq(Mux(last_fold, last_lanes, lanes - 1)),
            ]
        with m.Elif(out.valid):
            m.d.sync += [code.eq(above) for code, above in itertools.pairwise(codes)]
            m.d.sync += [out.valid.eq(left != 0), left.eq(left - 1)]
        return out
