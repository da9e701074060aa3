"""Seeded matrix products for the systolic array's tests."""

from macsim import Mac
from macsim.arch import Systolic
from tests.networks import random_codes

DATAFLOWS = ("os", "ws", "is")
MACS = [
    Mac("s8.4", "s8.4"),
    Mac("u8.0", "s3.0"),
    Mac("s5.2", "s4.2", "s6.2"),
    Mac("bipolar", "ternary"),
    Mac("u4.2", "u4.2", "u6.2", "half_up", "wrap"),
    Mac("u32.0", "s20.0"),
    Mac("s4.0", "s4.0", "s10.2", overflow="saturate_symmetric"),
    Mac("s3.3", "s3.3", "s4.-2", "ceil"),
    Mac("s16.0", "s16.0"),
    Mac("u3.0", "bipolar", "s5.0", overflow="wrap"),
]
#: Rows, columns, m, n and k: ragged, a single cell, row or column, k = 1, and past a SIMD group.
SHAPES = [
    (3, 4, 7, 9, 8),
    (1, 1, 2, 3, 3),
    (1, 4, 5, 6, 2),
    (4, 1, 6, 2, 9),
    (2, 3, 5, 7, 1),
    (3, 2, 1, 1, 10),
    (2, 2, 4, 4, 4),
    (2, 18, 20, 19, 5),
]


def operands(rng, mac, m, n, k, groups=()):
    """x, w and a bias, with the extremes among them."""
    x, w = random_codes(rng, mac.x, (*groups, m, k)), random_codes(rng, mac.w, (*groups, k, n))
    x.flat[0], w.flat[0], x.flat[-1], w.flat[-1] = mac.x.min, mac.w.min, mac.x.max, mac.w.min
    low, high = (mac.acc.min, mac.acc.max) if mac.acc else mac.product_range
    return x, w, rng.integers(low, high + 1, (*groups, n))


def case(rng, number, dataflow):
    """Each number pairs another Mac, shape and pipeline depth."""
    mac, (rows, columns, *sizes) = MACS[number % len(MACS)], SHAPES[number % len(SHAPES)]
    arch = Systolic(rows, columns, dataflow, (1, 0, 2, 1, 0, 8)[number % 6])
    return mac, arch, *operands(rng, mac, *sizes)
