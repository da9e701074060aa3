# amaranth: UnusedElaboratable=no
"""The perceptron that learns as hardware: its component, its vectors, and the checks on them."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Value

from macsim.arch.learning import Learner, Phase
from macsim.cycle.learning import LearningRun, Script, run_learner
from macsim.cycle.learning_step import A_READY, A_VALID, LOAD, READ, REPLY, ROW
from macsim.cycle.traffic import M_READY, M_VALID, RESET, S_READY, S_VALID, Traffic
from macsim.errors import MacsimError
from macsim.flow.designs import Hardware
from macsim.flow.learning_lessons import Lessons
from macsim.flow.vectors import Vectors, Words
from macsim.hdl import AxiLearner, LearningPerceptron

_FIELD = 32  # Each part of an access or a reply has this many bits in its file.
_WRITE, _CLEAR = 1, 2


def _traffic(learner: Learner, script: Script) -> Traffic:
    """Random stalls, and three resets: in mid-row, in mid-update, and with an answer on offer."""
    traffic = Traffic.random(0, learner.latency)
    first_row = int(np.argmax(script.steps[:, 0] == ROW))
    opening = replace(script, steps=script.steps[: first_row + 1])
    for phase in (Phase.SUM, Phase.UPDATE, None):
        run = run_learner(learner, opening, traffic, pins=True)
        clocks = np.flatnonzero(run.pins & M_VALID if phase is None else run.phases == phase)
        clocks = clocks[clocks > max(traffic.resets, default=0)]
        traffic = replace(
            traffic, resets=(*traffic.resets, *clocks[len(clocks) // 2 :][:1].tolist())
        )
    return traffic


class LearnerDesign(Hardware):
    clocked = True
    testbench = "learning_tb.v"
    multipliers = 8  # It has one, but its memories and second port slow a simulator as well.

    def __init__(self, learner: Learner, name: str) -> None:
        super().__init__(name)
        self.learner, self.clocks_per_row = learner, learner.cycles_per_row
        engine = LearningPerceptron(learner.rule, learner.inputs, error_bits=learner.error_bits)
        self.top = AxiLearner(engine)
        if name in self.ports:
            raise MacsimError(f"{name!r} is a port; name the module {name}_top instead")

    @property
    def summary(self) -> str:
        learner, rule = self.learner, self.learner.rule
        return (
            "A perceptron that learns by Rosenblatt's rule, with AXI4-Stream ports.\n"
            f"In: {learner.inputs} beats a row, {rule.x}. The last beat's tuser is "
            "{classify only, target}.\n"
            f"Out: one beat. Bit 0 is z {'>' if rule.strict else '>='} 0, and bit 1 a mistake.\n"
            f"Weights and bias are {rule.w}, and the rate is {rule.rate * rule.w.step:g}. "
            f"A row takes {learner.cycles_per_row} clocks, and an update "
            f"{learner.cycles_per_update} more.\n"
            "The reset is synchronous and active high, and zeroes the weights."
        )

    @property
    def interface(self) -> dict[str, Any]:
        return super().interface | {"in_beats": self.learner.inputs}

    def vectors(self, lessons: Lessons) -> tuple[Vectors, LearningRun]:
        """The golden model's vectors, and the cycle model's run that gave their clocks."""
        script, rule = lessons.script, self.learner.rule
        run = run_learner(self.learner, script, _traffic(self.learner, script), pins=True)
        bits, weight_mask = self.ports["s_axis_tdata"], 2**rule.w.bits - 1
        _, rows, flags = script.of_kind(ROW).T
        codes = Words.of(script.codes[rows], rule.x).elements & 2**rule.x.bits - 1
        beats = codes | flags[:, None] << bits
        # Only a row's last beat counts, so the others carry the wrong flags on purpose.
        beats[:, :-1] ^= 3 << bits
        kinds, addresses, operands = script.of_kind(READ, LOAD).T
        actions = np.where(kinds == LOAD, _WRITE, _CLEAR * operands)
        accesses = np.column_stack([operands & weight_mask, addresses, actions])
        vectors = Vectors(
            Words(beats.reshape(-1, 1), bits + 8),
            Words(np.array(lessons.answers)[:, None], 8),
            run.pins,
            others={
                "accesses": Words(accesses, _FIELD),
                "replies": Words(lessons.replies & [weight_mask, -1], _FIELD),
            },
        )
        return vectors, run

    async def checks(self, context: Any, vectors: Vectors, reset: Value) -> AsyncIterator[str]:
        assert vectors.pins is not None
        top, ports = self.top, self.ports
        beats, answers = [*vectors.inputs.integers(), 0], vectors.expected.integers()
        accesses = [*vectors.others["accesses"].elements.tolist(), [0, 0, 0]]
        replies = vectors.others["replies"].elements.tolist()
        row_port = Cat(
            top.s_axis_tvalid, top.m_axis_tready, reset, top.s_axis_tdata, top.s_axis_tuser
        )
        access_port = Cat(
            top.access_valid,
            top.clear_errors,
            top.access_write,
            top.access_code,
            top.access_address,
        )
        driven = Cat(access_port, row_port)
        edge = context.tick().sample(
            Cat(top.s_axis_tready, top.m_axis_tvalid, 0, top.access_ready, top.reply_valid),
            Cat(top.m_axis_tdata, ~top.m_axis_tlast),
            top.reply_code,
            top.errors,
        )
        sent = received = asked = replied = 0
        for clock, pins in enumerate(vectors.pins.tolist()):
            code, address, action = accesses[asked]
            beat, access = (
                beats[sent],
                action & _WRITE | (code | address << ports["access_code"]) << 1,
            )
            passes = pins & (A_VALID | A_READY) == A_VALID | A_READY
            # What is not valid is wrong on purpose.
            access = (access if pins & A_VALID else ~access) << 2 & 2 ** len(access_port) - 1
            access |= bool(pins & A_VALID) | action & _CLEAR * passes
            row = pins & 7 | (beat if pins & S_VALID else ~beat) << 3
            context.set(driven, access | row << len(access_port))
            _, _, shown, answer, *reply = await edge
            if shown * S_READY != pins & (S_READY | M_VALID | A_READY | REPLY):
                yield f"clock {clock}: the handshakes differ from the cycle model's"
            elif pins & M_VALID and answer != answers[received]:
                yield f"clock {clock}: row {received} gives {answer}, expected {answers[received]}"
            elif pins & REPLY and reply != replies[replied]:
                yield (
                    f"clock {clock}: after {received} rows, a read gives the code and errors "
                    f"{reply}, expected {replies[replied]}"
                )
            else:
                yield ""
            sent += pins & (S_VALID | S_READY) == S_VALID | S_READY
            received += pins & (M_VALID | M_READY) == M_VALID | M_READY
            asked, replied = asked + passes, replied + bool(pins & REPLY)
            if pins & RESET:
                sent = received = asked = replied = 0
