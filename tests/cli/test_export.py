from pathlib import Path

import pytest

import macsim as ms
from tests import networks


@pytest.fixture(autouse=True)
def saved(tmp_path):
    ms.Network.of(networks.network("relu")).save(tmp_path / "net.macsim")


@pytest.mark.parametrize(
    ("options", "format"),
    [
        ("net.npz", "npz"),
        ("net.H", "c"),
        ("net.onnx", "qonnx"),
        ("net.hex", "hex"),
        ("deep/roms --format hex", "hex"),
        ("net.inc --format C", "c"),
    ],
)
def test_the_suffix_or_the_option_gives_the_format(macsim, options, format):
    assert f"Exported as {format}" in macsim(f"export net.macsim -o {options}").out
    report = macsim(f"export net.macsim -o {options} --json").json
    assert report["format"] == format
    assert {Path(file).is_file() for file in report["files"]} == {True}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("model.onnx -o net.h", "macsim convert model.onnx"),
        ("net.macsim -o net.txt", "give --format"),
        ("net.macsim -o net.h --format vhdl", "use one of npz, hex, c, qonnx"),
        ("net.macsim -o model.onnx", "move it away"),
        ("net.macsim -o net.macsim --format npz", "move it away"),
        ("absent.macsim -o net.h", "absent.macsim"),
    ],
)
def test_bad_input_gets_a_message(macsim, files, line, words):
    result = macsim(f"export {line}")
    assert result.status == 2
    assert words in result.err
