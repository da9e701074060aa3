import io
import zipfile

import pytest

from macsim.errors import MacsimError
from macsim.writers.network import check_network, network_bytes, save_network
from macsim.writers.outputs import write_outputs
from tests.networks import network


def test_the_bytes_depend_on_the_network_alone():
    content = network_bytes(network("mixed"))
    assert content == network_bytes(network("mixed"))
    for member in zipfile.ZipFile(io.BytesIO(content)).infolist():
        assert (member.date_time, member.compress_type) == ((1980, 1, 1, 0, 0, 0), 0)


def test_only_a_saved_network_is_replaced(tmp_path):
    for name in ("relu", "steps"):
        save_network(network(name), tmp_path / "net.macsim")
    assert (tmp_path / "net.macsim").read_bytes() == network_bytes(network("steps"))
    (tmp_path / "model.onnx").write_bytes(b"mine")
    write_outputs(tmp_path / "out.npz", [[1.0]])
    for name in ("model.onnx", "out.npz"):
        with pytest.raises(MacsimError, match=f"{name} exists"):
            check_network(tmp_path / name)
        with pytest.raises(MacsimError, match=f"{name} exists"):
            save_network(network("steps"), tmp_path / name)
