# amaranth: UnusedElaboratable=no
import subprocess

import pytest

from macsim import MacsimError
from macsim.hdl import AxiLearner, LearningPerceptron, to_verilog
from macsim.network.learning import LearningRule
from tests.hdl.simulation import simulate
from tests.hdl.test_verilog import cells

RULE = LearningRule.of("u2.0", "s8.0", 1, strict=True)


async def send(context, port, **payload):
    """Offer one beat until it passes."""
    context.set(port.payload, payload)
    context.set(port.valid, 1)
    await context.tick().until(port.ready)
    context.set(port.valid, 0)


async def teach(context, dut, row, target, classify=0):
    for code in row:
        await send(context, dut.i, code=code, target=target, classify=classify)


async def answer(context, dut):
    context.set(dut.o.ready, 1)
    (payload,) = await context.tick().sample(dut.o.payload).until(dut.o.valid)
    context.set(dut.o.ready, 0)
    return payload.fired, payload.mistake


async def read(context, dut):
    codes = []
    for address in range(dut.learner.inputs + 1):
        await send(context, dut.access, address=address)
        assert context.get(dut.reply.valid)
        codes.append(context.get(dut.reply.payload))
    return codes


def test_the_worked_update_then_classifying_and_a_reset():
    dut = LearningPerceptron(RULE, 2)

    async def testbench(context, reset):
        await teach(context, dut, (1, 2), 1)
        assert await answer(context, dut) == (0, 1)
        assert await read(context, dut) == [1, 2, 1]
        await teach(context, dut, (1, 2), 0, classify=1)
        assert await answer(context, dut) == (1, 1)
        assert (await read(context, dut), context.get(dut.errors)) == ([1, 2, 1], 2)
        context.set(reset, 1)
        await context.tick()
        context.set(reset, 0)
        assert (await read(context, dut), context.get(dut.errors)) == ([0, 0, 0], 0)

    simulate(dut, testbench)


@pytest.mark.parametrize("inputs", [1, 2, 7])
@pytest.mark.parametrize("target", [0, 1])
def test_latency_and_throughput(inputs, target):
    dut = LearningPerceptron(LearningRule.of("u1.0", "s8.0", 1, strict=True), inputs)

    async def testbench(context, reset):
        context.set(dut.i.payload, {"target": target})
        context.set(dut.i.valid, 1)
        context.set(dut.o.ready, 1)
        beats, answers = [], []
        for clock in range(6 * dut.latency):
            _, _, ready, valid = await context.tick().sample(dut.i.ready, dut.o.valid)
            beats += [clock] * ready
            answers += [clock] * valid
        assert beats[0] == inputs + 1
        assert answers[0] - beats[0] + 1 == dut.latency == inputs + 5
        assert beats[inputs] - beats[0] == dut.cycles_per_row + target * dut.cycles_per_update

    simulate(dut, testbench)
    assert (dut.cycles_per_row, dut.cycles_per_update) == (inputs + 5, inputs + 4)


def test_an_access_waits_for_the_row_under_way_and_goes_before_the_next():
    dut = LearningPerceptron(RULE, 2)

    async def testbench(context, reset):
        await send(context, dut.i, code=1, target=1)
        context.set(dut.access.payload, {"address": 2, "write": 1, "code": -100})
        context.set(dut.access.valid, 1)
        for _ in range(20):
            await context.tick()
            assert not context.get(dut.access.ready)
        await send(context, dut.i, code=2, target=1)
        context.set(dut.i.valid, 1)
        await context.tick().until(dut.access.ready)
        context.set(dut.access.valid, 0)
        await teach(context, dut, (3, 3), 0)
        assert [await answer(context, dut) for _ in range(2)] == [(0, 1), (0, 0)]
        assert await read(context, dut) == [1, 2, -100]

    simulate(dut, testbench)


def test_the_count_of_errors_saturates_and_clearing_loses_no_mistake():
    dut = LearningPerceptron(RULE, 1, error_bits=2)

    async def testbench(context, reset):
        for expected in (1, 2, 3, 3):
            await teach(context, dut, [0], 1, classify=1)
            await answer(context, dut)
            assert context.get(dut.errors) == expected
        context.set(dut.clear_errors, 1)
        await teach(context, dut, [0], 1, classify=1)
        assert context.get(dut.errors) == 0
        assert await context.tick().sample(dut.errors).until(dut.o.valid) == (1,)

    simulate(dut, testbench)


def test_loading_the_code_that_a_narrow_format_lacks_saturates():
    dut = LearningPerceptron(LearningRule.of("u1.0", "s4.0n", 1), 1)

    async def testbench(context, reset):
        for address in (0, 1):
            await send(context, dut.access, address=address, write=1, code=-8)
        assert await read(context, dut) == [-7, -7]

    simulate(dut, testbench)


@pytest.mark.parametrize(
    ("wrap", "x", "w", "inputs"),
    [(AxiLearner, "u8.8", "s16.8", 400), (None, "bipolar", "s2.0n", 1), (None, "s4.-2", "s8.0", 4)],
)
def test_it_is_clean_verilog_2005(tmp_path, tool, wrap, x, w, inputs):
    dut = LearningPerceptron(LearningRule.of(x, w, 1), inputs)
    verilog = to_verilog(wrap(dut) if wrap else dut)
    (tmp_path / "top.v").write_text(verilog)
    for command in ([tool("verilator"), "--lint-only", "-Wall"], [tool("iverilog"), "-g2005"]):
        done = subprocess.run([*command, "top.v"], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert "always @*" not in verilog


def test_400_weights_and_their_row_go_in_block_ram(tmp_path):
    dut = LearningPerceptron(LearningRule.of("u8.8", "s16.8", 0.25), 400)
    counts = cells(tmp_path, AxiLearner(dut), "-dsp")
    assert (counts["SB_RAM40_4K"], counts["SB_MAC16"]) == (3, 1)
    assert counts["SB_LUT4"] < 500


@pytest.mark.parametrize(
    ("rule", "inputs", "bits", "cause"),
    [
        (RULE, 0, 8, "inputs must be"),
        (RULE, 2.0, 8, "inputs must be"),
        (RULE, 2, 33, "error_bits must be"),
        ("s8.4", 2, 8, "not a LearningRule"),
    ],
)
def test_bad_parameters(rule, inputs, bits, cause):
    with pytest.raises(MacsimError, match=cause):
        LearningPerceptron(rule, inputs, error_bits=bits)
