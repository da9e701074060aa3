from pathlib import Path

import pytest

from macsim.arch.memory import Memory
from macsim.arch.spec import Systolic
from macsim.errors import MacsimError
from macsim.readers.scalesim import Config, read_config

TEXT = """[general]
run_name = trial
[architecture_presets]
ArrayHeight: 12
ArrayWidth: 20
IfmapSramSzkB: 1
FilterSramSzkB: 2
OfmapSramSzkB: 3
Dataflow: is
Bandwidth: 7
[run_presets]
InterfaceBandwidth: USER
"""
EXPECTED = Config(Systolic(12, 20, "is"), Memory(1024, 2048, 3072, 7), "trial")
INERT = """[layout]
IfmapCustomLayout: False
FilterSRAMBankNum: 10
[sparsity]
SparsitySupport : false
SparseRep : ellpack_block
OptimizedMapping : true
BlockSize : 8
[architecture_presets]
MemoryBanks: 1
IfmapOffset: 0
ReadRequestBuffer: 32
TimeLinearModel: None
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.cfg").write_bytes(text.encode())
        return read_config(tmp_path / "a.cfg")

    return read


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT + INERT,
        TEXT.upper().replace("TRIAL", "trial"),
        TEXT.lower(),
        "\ufeff# note\n; note\n" + TEXT.replace("\n", "  # note\r\n\t"),
        TEXT.replace(": ", "\xa0= "),
        TEXT.replace("SzkB", "Sz").replace("trial", '"trial"').split("[run_presets]")[0],
    ],
)
def test_configs_as_people_save_them(read, text):
    assert read(text) == EXPECTED


def test_calc_is_unlimited(read):
    assert read(TEXT.replace("USER", "CALC")).memory == Memory(1024, 2048, 3072, None)


def test_the_topology_it_names(read):
    text = TEXT + '[network_presets]\nTopologyCsvLoc = "nets/a b.csv"'
    assert read(text).topology == Path("nets/a b.csv")


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("SparsitySupport: TRUE", "N:M sparsity"),
        ("IfmapCustomLayout: True", "a custom layout"),
        ("FilterCustomLayout: yes", "a custom layout"),
        ("UseRamulatorTrace: true", "Ramulator"),
        ("MemoryBanks: 2", "memory bank"),
        ("OnChipMemoryBanks: 4", "memory bank"),
        ("TimeLinearModel: TPUv4", "TPU"),
    ],
)
def test_what_is_not_modelled_is_refused_when_on(read, line, what):
    key = line.split(":")[0]
    with pytest.raises(MacsimError, match=f"a.cfg: line 13: {key} .*{what}.* is not modelled"):
        read(TEXT + line)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ArrayWidth", "ArayWidth", "line 5: .*'ArayWidth'.*did you mean ArrayWidth"),
        ("run_name", "Voltage", "line 2: .*'Voltage' is unknown.*remove it"),
        ("ArrayWidth", "arrayheight", "line 5: ArrayHeight is already set on line 4"),
        ("ArrayWidth: 20", "", "ArrayWidth is missing"),
        ("ArrayWidth:", "ArrayWidth", "line 5: 'ArrayWidth 20' is no setting"),
        ("20", "512", "line 5: ArrayWidth must be a whole number from 1 to 256"),
        ("20", "8,64", "line 5: .*a sweep"),
        ("kB: 2", "kB: 2kB", "line 7: FilterSramSzkB is '2kB'"),
        (": is", ": rs", "line 9: Dataflow is 'rs'; write os or ws or is"),
        (": 7", ": 0", "line 10: Bandwidth must be"),
        ("Bandwidth: 7", "", "Bandwidth is missing"),
        ("USER", "AUTO", "line 12: InterfaceBandwidth is 'AUTO'"),
        ("USER", "USER\nIfmapOffset: low", "line 13: IfmapOffset is 'low'"),
    ],
)
def test_a_bad_key_is_named_with_its_line(read, old, new, message):
    with pytest.raises(MacsimError, match=f"a.cfg: {message}"):
        read(TEXT.replace(old, new))


def test_scalesims_own_configs(corpus):
    configs = {path.stem: read_config(path) for path in (corpus / "arrays").glob("*.cfg")}
    assert {name: (str(c.arch), c.memory.bandwidth) for name, c in configs.items()} == {
        "eyeriss": ("systolic:12x14:ws", None),
        "google": ("systolic:256x256:os", 10),
        "scale": ("systolic:32x32:ws", None),
    }
