# amaranth: UnusedElaboratable=no
import numpy as np
import pytest
from amaranth.hdl import Cat
from amaranth.sim import Simulator

from macsim.arch.schedule import place_maps
from macsim.arch.walk import fill_table, plan_walks, visit_sums
from macsim.cycle import walk as model
from macsim.hdl.walk import Walker
from macsim.network import golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution

NETWORKS = {name: lambda build=build: build().network() for name, build in CONVOLUTIONS.items()}
NETWORKS |= {f"seed{seed}": lambda seed=seed: random_convolution(seed) for seed in range(12)}
NETWORKS["dense"] = lambda: Maps((1, 5), 1, "s4.0").dense(7).requantize("s4.0").dense(2).network()
NETWORKS["one_beat"] = lambda: Maps((1, 1), 1, "s4.0").conv(1, stride=3, padding=1).network()


@pytest.fixture(params=NETWORKS)
def network(request):
    return NETWORKS[request.param]()


def test_the_listing_reads_what_each_visit_multiplies(network):
    format = network.input.format
    steps = np.random.default_rng(0).integers(0, format.levels, (1, network.inputs))
    codes = format.min + format.spacing * steps
    walks = plan_walks(network.layers, 1, [0] * len(network.layers))
    fills = np.append(fill_table(walks), 0)
    for layer, walk in zip(network.layers, walks, strict=True):
        address, padding, fill = walk.listing()
        x = np.where(padding, fills[fill], codes[0, np.where(padding, 0, address)])
        stage, sums = layer.dense, golden.apply(layer.dense, codes)
        visits = x.reshape(walk.visits, layer.neurons, stage.depth).tolist()
        filters = list(zip(stage.weights.T.tolist(), stage.bias.tolist(), strict=True))
        assert visit_sums(layer, codes, sums, golden.apply)[0].tolist() == [
            golden.dot(read, w, stage.mac, bias)
            for visit in visits
            for read, (w, bias) in zip(visit, filters, strict=True)
        ]
        for codes_stage in layer.after:
            sums = golden.apply(codes_stage, sums)
        codes = sums


@pytest.mark.parametrize("width", [1, 6])
def test_the_hardware_and_the_model_follow_the_listing(network, width):
    bases, words = place_maps([-(-layer.dense.inputs // width) for layer in network.layers])
    walks = plan_walks(network.layers, 3, bases, width)
    beats = []
    for number, walk in enumerate(walks):
        for step, beat in enumerate(zip(*(one.tolist() for one in walk.listing()), strict=True)):
            fold = step // walk.beats + 1
            last_fold = fold % (walk.folds // walk.groups) == 0
            final = fold == walk.visits * walk.folds
            flags = ((step + 1) % walk.beats == 0) + 2 * last_fold + 4 * final
            beats.append((*beat, number, flags))
    beats = (beats * 2)[: min(len(beats) + 20, 700)]

    state = model.walker(walks)
    for address, padding, fill, _, _ in beats:
        assert (state[model.ADDRESS], state[model.FILL]) == (address, fill)
        assert model.in_padding(state) == padding
        model.advance(state)

    dut = Walker(walks, words, width)
    seen = dut.address, dut.element, dut.padding, dut.fill, dut.layer
    flags = Cat(dut.last, dut.last_fold, dut.final_fold)

    async def testbench(context):
        for step, (address, padding, *rest) in enumerate(beats):
            if step % 7 == 0:
                context.set(dut.advance, 0)
                await context.tick()
                context.set(dut.advance, 1)
            _, _, word, element, *others = await context.tick().sample(*seen, flags)
            assert others == [padding, *rest], step
            assert padding or word * width + element == address, step

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(testbench)
    simulator.run()
