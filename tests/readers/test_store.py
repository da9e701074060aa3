import tempfile
import tracemalloc

import numpy as np
import pytest

import macsim
from macsim.errors import MacsimError
from macsim.readers import store, table
from macsim.readers.data import read_data


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a few rows as if they were very many."""
    monkeypatch.setattr(store, "MOST_IN_MEMORY", 3)
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 1)

    def read(text):
        (tmp_path / "big.csv").write_text(text)
        return read_data(tmp_path / "big.csv")

    return read


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 255, 3], np.uint8),
        ([0, 127, -128], np.int8),
        ([255, 0, -1], np.int16),
        ([1, 256, 65535], np.uint16),
        ([65535, 0, -1], np.int32),
        ([1, -300, 2**24 + 1], np.int32),
        ([255, 70000, 0.5], np.float32),
        ([2**24 + 1, 0, 0.5], np.float64),
        ([1, 300, -1, 0.5, 0.1, 2], np.float64),
        ([1, 1e300, 1e-300], np.float64),
    ],
)
def test_a_large_table_keeps_its_values_in_the_narrowest_dtype(read, values, dtype):
    x = read("a,b\n" + "".join(f"{value},7\n" for value in values)).x
    assert (x.tolist(), x.dtype) == ([[value, 7] for value in values], dtype)


def test_labels_are_judged_over_all_blocks(read):
    assert read("a,label\n1,1.0\n1,NA\n1,cat\n1,1.0").y.tolist() == ["1.0", "NA", "cat", "1.0"]
    assert read("a,label\n1,True\n1,2").y.tolist() == [1, 2]
    with pytest.raises(MacsimError, match="line 5, column 'label': the cell is empty"):
        read("a,label\n1,0\n1,1\n1,1\n1,\n")


@pytest.mark.parametrize("last", [9, -9, 300, -300, 70000, 0.5, 0.1])
def test_a_network_runs_a_large_table_as_it_runs_float64(read, last):
    x = read(f"a,b\n1,2\n3,100\n{last},5").x
    model = macsim.Model([macsim.Dense([[0.5, -0.25], [1.0, 0.125]], [0.0, 1.0])])
    network = macsim.convert(model, x, max_drop=100)
    assert network == macsim.convert(model, x.astype(float), max_drop=100)
    assert np.array_equal(network.run(x), network.run(x.astype(float), "golden"))


def test_a_large_table_is_not_held_in_memory(read, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 2**15)
    read("a,b\n1,2")
    text = ("0.1," * 99 + "1\n") * 10_000
    tracemalloc.start()
    try:
        x = read(text).x
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < x.nbytes / 8


def test_no_room_for_the_temporary_file(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(MacsimError, match=r"big\.csv: .*temporary file.*set TMPDIR"):
        read("a,b\n1,2\n3,4")
