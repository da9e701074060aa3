"""Whole integer networks as one program, and their encodings and stages one at a time."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from macsim.fixed import Encoding
from macsim.fixed.arrays import Codes, Values, finite, integers, numbers
from macsim.kernels import lowering
from macsim.kernels.pool import check_threads
from macsim.kernels.products import matmul
from macsim.kernels.program import Product, Program
from macsim.kernels.reductions import reduction
from macsim.kernels.step import Op
from macsim.kernels.strategy import Chooser, Strategy
from macsim.kernels.vectors import Lane
from macsim.network import ChannelStage, IntegerNetwork, MacStage, Pool, Reduction, Stage
from macsim.network.interface import as_rows, count_rows

_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
_explain_values = partial(finite, name="x")


def encode(encoding: Encoding, values: ArrayLike) -> Codes:
    """The codes `[rows][channels]` for rows of real values, in the format's dtype."""
    x, channels = numbers(values, "x"), encoding.channels
    ops = lowering.encode(encoding, x.dtype)
    program = Program(ops, x.dtype, channels, encoding.format.dtype, _explain_values)
    return program(x, count_rows(x, channels))


def apply(stage: Stage, codes: ArrayLike) -> Codes:
    """One stage's output for `codes[rows][channels]`: as `matmul` gives it, or else as int64."""
    x = integers(codes, "x")
    if isinstance(stage, ChannelStage) and x.ndim == 2 and x.shape[1] > stage.inputs:
        if x.shape[1] % stage.inputs == 0:
            return apply(stage, x.reshape(-1, stage.inputs)).reshape(x.shape)
    x = as_rows(x, stage.inputs)
    if isinstance(stage, Pool):
        fill = 0 if stage.reduce == "sum" else np.iinfo(np.int64).min
        under = stage.patches.gather(x.astype(np.int64), fill)
        pooled = under.sum(axis=2) if stage.reduce == "sum" else under.max(axis=2)
        return pooled.reshape(len(x), stage.patches.positions * stage.patches.channels)
    if isinstance(stage, MacStage) and stage.patches:
        from dataclasses import replace

        from macsim.fixed import Format

        mac = stage.mac
        mac.x.check(x, "x")
        if mac.x.bipolar:
            mac = replace(mac, x=Format(2, mac.x.frac))
        each, parts = stage.output.channels // stage.groups, []
        for g, part in enumerate(
            stage.patches.grouped(x.astype(np.int64), stage.groups, stage.fill)
        ):
            own = slice(g * each, (g + 1) * each)
            parts.append(matmul(part, stage.weights[:, own], mac, stage.bias[own]))
        return np.hstack(parts).reshape(len(x), stage.positions * stage.output.channels)
    if isinstance(stage, MacStage):
        return matmul(x, stage.weights, stage.mac, stage.bias)
    if isinstance(stage, Reduction):
        return Program([reduction(stage)], x.dtype, stage.inputs, _INT64)(x, len(x))
    ops = lowering.channel_stage(stage, int(x.min(initial=0)), int(x.max(initial=0)))
    return Program(ops, x.dtype, stage.inputs, _INT64)(x, len(x))


class CompiledNetwork:
    """A network with its weights packed. Each block of rows passes every stage while in cache.

    `strategies` holds the kernel of each MAC stage. Any number of threads may run it at once.
    """

    def __init__(self, network: IntegerNetwork, threads: int | None = None) -> None:
        check_threads(threads)
        self.network, self._threads = network, threads
        self.strategies: tuple[Strategy, ...] = ()
        self._parts: list[Op | Product] = []
        format = network.input.format
        self._maps = any(getattr(stage, "patches", None) for stage in network.stages)
        for stage in network.stages:
            if isinstance(stage, Pool):
                pass
            elif isinstance(stage, MacStage):
                choice = Chooser(stage.weights, stage.mac, stage.bias).choose()
                self.strategies += (choice.strategy,)
                self._parts.append(choice.build())
            elif isinstance(stage, Reduction):
                self._parts.append(reduction(stage))
            else:
                self._parts += lowering.channel_stage(stage, format.min, format.max)
            format = stage.output.format
        self._inputs, self._row = network.inputs, (network.inputs,)
        self._on_codes: dict[np.dtype[Any], Program] = {}
        self._on_values: dict[np.dtype[Any], Program] = {}

    def run_codes(self, codes: ArrayLike) -> Codes:
        """The output codes `[rows][outputs]`, as int64, for rows of input codes."""
        x = integers(codes, "x")
        if self._maps:
            x = as_rows(self.network.input.format.check(x, "x"), self._inputs)
            pieces = []
            for piece in np.array_split(x, len(x) // 64 + 1):
                for stage in self.network.stages:
                    piece = apply(stage, piece)
                pieces.append(piece.astype(np.int64))
            return np.concatenate(pieces)
        if (program := self._on_codes.get(x.dtype)) is None:
            format = self.network.input.format
            parts = [*lowering.check_codes(format, Lane.of(x.dtype)), *self._parts]
            program = Program(
                parts, x.dtype, self._inputs, _INT64, partial(format.check, name="x"), self._threads
            )
            self._on_codes[x.dtype] = program
        return program(x, count_rows(x, self._inputs))

    def run(self, values: ArrayLike) -> Values:
        """The outputs `[rows][outputs]` as real values, for rows of real values."""
        # A call for one row is mostly this Python, so a usual array goes straight to its program.
        if (
            type(values) is np.ndarray
            and values.shape[1:] == self._row
            and (program := self._on_values.get(values.dtype))
        ):
            return program(values, len(values))
        x = numbers(values, "x")
        if self._maps:
            return self.network.output.decode(self.run_codes(encode(self.network.input, x)))
        if (program := self._on_values.get(x.dtype)) is None:
            first, last = (
                lowering.encode(self.network.input, x.dtype),
                lowering.decode(self.network.output),
            )
            parts = [*first, *self._parts, *last]
            program = Program(
                parts, x.dtype, self._inputs, _FLOAT64, _explain_values, self._threads
            )
            self._on_values[x.dtype] = program
        return program(x, count_rows(x, self._inputs))
