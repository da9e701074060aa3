"""8-bit pools and means as stages, with the arithmetic of LiteRT's reference kernels."""

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.network import Patches, Pool, Requantize, Stage
from macsim.readers.tflite.path import Step
from macsim.readers.tflite.rounding import clamped, encoding, q31, rounding_twice


def pool_stages(step: Step, patches: Patches, scores: bool) -> list[Stage]:
    given, own = (encoding(tensor, patches.channels) for tensor in (step.x, step.y))
    if step.name == "MEAN":
        return _mean(step, patches, given, scores)
    if given.format != own.format or not (
        np.allclose(given.scale, own.scale, 0, 1e-6) and given.zero_point[0] == own.zero_point[0]
    ):
        raise MacsimError("its input and output are quantized differently; convert the model again")
    if step.name == "AVERAGE_POOL_2D":
        # The codes are averaged as they are, with their zero point, and ties go away from code 0.
        pool, counts = _sum(patches, given), (patches.pixels >= 0).sum(axis=1)
        counts = np.repeat(counts if patches.padded else counts[0], patches.channels)
        # This multiplier is too large by too little to carry any quotient across a tie.
        shift = (512 * patches.taps**2).bit_length()
        multiplier = -(-(2**shift) // counts)
    else:
        pool, shift = Pool("max", patches, own), 0
        multiplier = np.ones(patches.channels, np.int64)
        if step.fused == "NONE" and not scores:
            return [pool]
    output, low, high = clamped(step, len(multiplier), scores)
    # A requantizing stage adds its zero point, which these codes have already.
    bare = Encoding("s9", output.scale, -own.zero_point[0])
    return [
        pool,
        Requantize(multiplier, shift, bare, "half_away"),
        Requantize(1, 0, output, low=low, high=high),
    ]


def _sum(patches: Patches, given: Encoding) -> Pool:
    format = Pool.format_for("sum", patches, given.format)
    return Pool("sum", patches, Encoding(format, given.scale, given.zero_point * patches.taps))


def _mean(step: Step, patches: Patches, given: Encoding, scores: bool) -> list[Stage]:
    output, low, high = clamped(step, patches.channels, scores)
    pool, count = _sum(patches, given), patches.taps
    bare = Encoding(
        Format.covering(-255 * count, 255 * count), given.scale, -pool.output.zero_point
    )
    multiplier, shift = q31(given.scale / output.scale)
    extra = np.minimum(count.bit_length() - 1, 62 - shift)
    scaling = rounding_twice(bare, (multiplier << extra) // count, shift + extra, output, low, high)
    return [pool, Requantize(1, 0, bare), *scaling]
