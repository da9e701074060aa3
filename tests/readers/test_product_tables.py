import numpy as np
import pandas as pd
import pytest

from macsim import MacsimError
from macsim.readers.products import read_defects, read_products

X, W = np.arange(16), np.arange(-4, 4)
TABLE = np.outer(X & ~1, W)
ROWS = pd.DataFrame([(x, w, TABLE[x, w + 4]) for x in X for w in W], columns=["x", "w", "product"])
LABELLED = pd.DataFrame(TABLE, X, W)

SAVERS = {
    "t.npy": lambda path: np.save(path, TABLE),
    "t.npz": lambda path: np.savez(path, lut=TABLE),
    "several.npz": lambda path: np.savez(path, area=3, products=TABLE),
    "plain.csv": lambda path: np.savetxt(path, TABLE, "%d", ","),
    "floats.txt": lambda path: np.savetxt(path, TABLE, header="my multiplier"),
    "numbered.csv": lambda path: pd.DataFrame(TABLE).to_csv(path, index=False),
    "codes_on_the_edges.csv": LABELLED.to_csv,
    "named_corner.csv": lambda path: LABELLED.to_csv(path, index_label="x\\w", sep=";"),
    "empty_column.csv": lambda path: np.savetxt(path, ROWS, "%d,,%d,%d"),
    "rows.csv": lambda path: ROWS.to_csv(path, index=False),
    "bare_rows.tsv": lambda path: ROWS.to_csv(path, index=False, header=False, sep="\t"),
    "reordered.csv": lambda path: (
        ROWS[["product", "w", "x"]].rename(columns=str.upper).to_csv(path)
    ),
    "other_names.csv": lambda path: ROWS.to_csv(path, header=["a", "b", "out"]),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_form_gives_the_same_table(tmp_path, name):
    SAVERS[name](tmp_path / name)
    found = read_products(tmp_path / name)
    assert (str(found.x), str(found.w)) == ("u4.0", "s3.0")
    assert np.array_equal(found.products, TABLE)


@pytest.mark.parametrize("signed", [False, True])
def test_raw_tables(tmp_path, signed):
    codes = np.arange(256).astype(np.int8 if signed else np.uint8).astype(int)
    np.outer(codes & ~3, codes).astype("<u2").tofile(tmp_path / "mul8.BIN")
    found = read_defects(tmp_path / "mul8.BIN", "0,0:x:1=1").products
    assert found.x.signed == found.w.signed == signed
    assert np.array_equal(found.products, np.outer(np.sort(codes) & ~3, np.sort(codes)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.bin", b"\0" * 65536, "a raw table has 131,072"),
        ("t.bin", np.outer(range(256), range(256)).astype(">u2").tobytes(), "cannot tell how"),
        ("t.npy", b"nonsense", "not a .npy file"),
        ("t.csv", b"x,w,product\n0,0,0\n0,1,0x1f\n", "line 3, column 3: '0x1f' is not a whole"),
        ("t.csv", b"x,w,product\n0,0,0\n0,1,0\n1,0\n", "line 4 has 2 cell"),
        ("t.csv", b"0,0\n0,1.5\n", "line 2, column 2"),
        ("t.csv", b",0,0,0\n0,1,2,3\n0,2,4,6\n0,3,6,9\n", "line 1, column 1"),
    ],
    ids=range(7),
)
def test_bad_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MacsimError, match=f"{name}: .*{cause}"):
        read_products(tmp_path / name)
