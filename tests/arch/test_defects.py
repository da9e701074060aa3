import itertools

import numpy as np
import pytest

from macsim import Format, MacsimError
from macsim.arch.datapath import Datapath
from macsim.arch.defects import Defects, Fault
from macsim.arch.multiplier import Multiplier
from macsim.arch.spec import parse_arch

U8, S8 = Format(8, signed=False), Format(8)
ORDERS = {
    "unsigned": lambda n: np.arange(n),
    "signed by bit pattern": lambda n: np.r_[0 : n // 2, -n // 2 : 0],
    "signed from the lowest": lambda n: np.arange(-n // 2, n // 2),
}


def lopsided(x, w):
    """Approximate, and different with its operands swapped."""
    return (x & ~1) * w


def grid(x, w):
    return lopsided(*np.ogrid[x.min : x.max + 1, w.min : w.max + 1])


@pytest.mark.parametrize(("x_order", "w_order"), list(itertools.product(ORDERS, ORDERS)))
@pytest.mark.parametrize("shape", [(256, 256), (16, 64)])
@pytest.mark.parametrize("stored", [np.int64, np.uint16, np.int16, float])
def test_the_indexing_is_found(x_order, w_order, shape, stored):
    table = lopsided(ORDERS[x_order](shape[0])[:, None], ORDERS[w_order](shape[1]))
    found = Multiplier.of(table.astype(stored))
    assert found.found.startswith(f"x is {found.x.bits} bits, {x_order};")
    assert found.found.endswith(w_order)
    assert np.array_equal(found.products, grid(found.x, found.w))


@pytest.mark.parametrize("order", ORDERS)
def test_three_columns_in_any_order_of_rows(rng, order):
    x, w = np.meshgrid(np.arange(16), ORDERS[order](16))
    listed = w % 16 if order == "signed by bit pattern" else w
    rows = np.column_stack([x.ravel(), listed.ravel(), lopsided(x, w).ravel()])
    found = Multiplier.of(rng.permutation(rows))
    assert (found.x, found.w) == (Format(4, signed=False), Format(4, signed=order != "unsigned"))
    assert np.array_equal(found.products, grid(found.x, found.w))


def test_an_unclear_matrix_is_refused_and_its_remedy_works(rng):
    for table in (np.zeros((16, 16), int), rng.integers(0, 256, (16, 16))):
        with pytest.raises(MacsimError, match="cannot tell how"):
            Multiplier.of(table)
        rows = [(x, w, table[x, w]) for x, w in np.ndindex(16, 16)]
        assert np.array_equal(Multiplier.of(rows).products, table)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.ones((5, 4)), "powers of two"),
        (np.ones((512, 2)), "powers of two"),
        ([[0, 0], [0, 0.5]], r"table\[1, 1\] is 0.5"),
        ([[0, 0, 0], [0, 1, 0], [1, 1, 1]], "x = 1, w = 0 has no product"),
        ([[0, 0, 0], [0, 0, 1]], "two different products"),
        ([[0, 0, 0], [300, 0, 1]], "x runs from 0 to 300"),
        (np.zeros((0, 3)), "fits no multiplier"),
    ],
)
def test_bad_tables(table, cause):
    with pytest.raises(MacsimError, match=cause):
        Defects.of(table)


def test_signs_go_round_an_unsigned_table():
    defects = Defects.of(grid(U8, U8))
    table = defects.table(S8, S8)
    for x, w, product in [(3, 5, 10), (-3, 5, -10), (3, -128, -256), (-3, -5, 10)]:
        assert table[x + 128, w + 128] == product
    assert defects.found(U8, S8).endswith("sign and magnitude for w")
    assert "magnitude" not in defects.found(U8, U8)


def test_narrower_codes_index_a_signed_table():
    x, w = Format(7, signed=False), Format(3)
    assert np.array_equal(Defects.of(grid(S8, S8)).table(x, w), grid(x, w))
    assert np.array_equal(Defects.of(lopsided).table(x, w), grid(x, w))
    assert np.array_equal(Defects(grid(x, w)).table(x, w), grid(x, w))


@pytest.mark.parametrize(
    ("multiplier", "x", "cause"),
    [
        (grid(S8, S8), U8, "all=7:8"),
        (grid(U8, U8), Format(9), "all=8:8"),
        (lopsided, Format(16), "at most 20 bits"),
        (lambda x, w: 0, U8, "one for each pair"),
        (lambda x, w: x * w / 2, U8, "whole numbers"),
    ],
)
def test_misfits(multiplier, x, cause):
    with pytest.raises(MacsimError, match=cause):
        Defects.of(multiplier).table(x, S8)


def test_error_figures():
    u2 = Format(2, signed=False)
    table = np.outer(range(4), range(4))
    table[3, 3] = 7
    assert Defects.of(table).errors(u2, u2) == (2 / 16, 2, 1 / 16)


def test_the_product_register_holds_every_product():
    path = Datapath(U8, S8, Format(20))
    assert Defects().registers(path)["product"] == Format(16)
    assert Defects.of(lambda x, w: x * w - 200).registers(path)["product"] == Format(17)


def test_faults_are_read_and_listed_alone():
    defects = Defects.of(lopsided, [" 3, 5:ACC:12 = 1", Fault(3, 5, "acc", 12, 1), "0,0:x:0=0"])
    assert list(defects.alone()) == ["multiplier", "3,5:acc:12=1", "0,0:x:0=0"]
    assert defects.alone()["0,0:x:0=0"].faults == (Fault(0, 0, "x", 0, 0),)
    assert defects
    assert not Defects.of()


@pytest.mark.parametrize(
    ("arch", "faults", "cause"),
    [
        ("vector:8", "3:acc:1=1", "ROW,COLUMN"),
        ("vector:8", "0,0:sum:1=1", "names no register"),
        ("vector:8", "0,0:x:1=2", "value of the fault"),
        ("vector:8", "1,0:x:1=1", r"from 0 to 0 and a column \(a lane\) from 0 to 7"),
        ("systolic:4x2:ws", "3,2:x:1=1", "from 0 to 3 and a column from 0 to 1"),
        ("systolic:4x2:ws", "3,1:acc:20=1", "acc has 20 bits"),
        ("systolic:4x2:ws", "3,1:product:16=1", "product has 16 bits"),
        ("vector:8x2", ["0,1:acc:3=1", "1,1:acc:3=0"], "both 0 and 1"),
    ],
)
def test_bad_faults(arch, faults, cause):
    with pytest.raises(MacsimError, match=cause):
        Defects.of(faults=faults).check(parse_arch(arch), Datapath(U8, S8, Format(20)))
