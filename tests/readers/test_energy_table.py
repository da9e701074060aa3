import pytest

from macsim.arch.energy import EnergyTable
from macsim.errors import MacsimError
from macsim.readers.energy import read_energy_table


@pytest.mark.parametrize(
    "text",
    [
        "dram = 640\nsram_8kb = 2.5",
        "\ufeff# 7 nm\r\n\r\nDRAM=6.4e2  # HBM\r\n\t'sram_8kB' = 2.5\r\n",
    ],
)
def test_named_entries_replace_the_defaults(tmp_path, text):
    (path := tmp_path / "table.toml").write_bytes(text.encode())
    assert read_energy_table(path) == EnergyTable(dram=640, sram_8kb=2.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# mult = 1\n\nmult = 1", "line 3: unknown entry 'mult'; use multiply_8, .*, leakage"),
        (b"add_8 = 1\ndram = -1", "line 2: dram must be a number of picojoules"),
        (b'dram = "640 pJ"', "line 1: dram must be a number"),
        (b"dram = nan", "line 1: dram must be a number"),
        (b"dram = 1\nDRAM = 2", "line 2: dram is given twice"),
        (b"\n[energy]\ndram = 1", r"line 2: the table has no sections; remove \[energy\]"),
        (b"add_8 = 1\ndram,640", "it is not TOML: .*line 2.*such as dram = 640"),
        (b"# nothing", "it has no entries"),
        ("dram = 1".encode("utf-16"), "this is not UTF-8"),
        pytest.param(b"#" * 2_000_000, "it is over 1 MiB", id="large"),
    ],
)
def test_faults_get_the_file_and_the_place(tmp_path, content, message):
    (path := tmp_path / "table.toml").write_bytes(content)
    with pytest.raises(MacsimError, match=f"table.toml: {message}"):
        read_energy_table(path)
