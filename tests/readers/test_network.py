import contextlib
import io
import json
import typing
import zipfile
from pathlib import Path

import pytest

from macsim.errors import MacsimError
from macsim.network import IntegerNetwork, Stage, golden, layout
from macsim.readers import network as reader
from macsim.readers.network import read_network
from macsim.writers.network import network_bytes, save_network
from tests.networks import CHAINS, network

# Written by release 0.1. Never write it again: it stands for the files that users keep.
SAVED = Path(__file__).with_name("version1.macsim")


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "net.macsim").write_bytes(content)
        return read_network(tmp_path / "net.macsim")

    return read


def members():
    with zipfile.ZipFile(SAVED) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return file.getvalue()


def edited(old, new, member=layout.MANIFEST):
    contents = members()
    assert old in contents[member]
    return zipped({**contents, member: contents[member].replace(old, new, 1)})


@pytest.mark.parametrize("name", CHAINS)
def test_round_trip(tmp_path, name):
    save_network(network(name), tmp_path / "net.macsim")
    loaded = read_network(tmp_path / "net.macsim")
    assert loaded == network(name)
    assert network_bytes(loaded) == (tmp_path / "net.macsim").read_bytes()


@pytest.mark.parametrize(
    "classes", [(False, True), (-1, 2**62), (1.0, 0.1), ("1", "grün"), ("array", "kind")]
)
def test_names_survive(read, classes):
    plain = network("one_weight")
    named = IntegerNetwork(plain.input, plain.stages, classes, ['a "b"\n\N{GREEK SMALL LETTER MU}'])
    loaded = read(network_bytes(named))
    assert loaded == named
    assert list(map(type, loaded.classes)) == list(map(type, classes))


def test_every_stage_has_a_kind():
    assert set(typing.get_args(Stage)) <= set(layout.KINDS.values())


def test_a_file_of_version_1_still_runs():
    saved = read_network(SAVED)
    assert (saved.classes, saved.features) == (("low", "mid", "high"), ("a", "b", "c", "d"))
    codes = golden.run(
        saved, golden.encode(saved.input, [[1.5, -4, 9, 0.5], [-3, 2, -7, 1], [0, 6, 1, -1.5]])
    )
    assert codes.tolist() == [[-17, 2, -24], [14, 35, -55], [-4, -6, 9]]
    assert saved.output.decode(codes)[0].tolist() == [-8.5, 0.5, -48.0]


def test_a_file_that_was_zipped_again_opens(read):
    assert read(zipped(members())) == read_network(SAVED)


WEIGHTS = "network/stages/0/weights.npy"
BAD = {
    "newer macsim .*version is 2": lambda: edited(b'"version": 1', b'"version": 2'),
    "newer macsim .*'pooling'": lambda: edited(b'"thresholds",', b'"pooling",'),
    "newer macsim .*'stride'": lambda: edited(b'"name"', b'"stride"'),
    "truncated or damaged": lambda: SAVED.read_bytes()[:-200],
    "Bad CRC": lambda: SAVED.read_bytes().replace(b'"low"', b'"law"'),
    "not a .macsim file": lambda: b"a,b\n1,2\n",
    "holds no macsim.json": lambda: zipped({"x.npy": b""}),
    "lacks a version": lambda: zipped({layout.MANIFEST: b"[]"}),
    "recursion": lambda: zipped({layout.MANIFEST: b"[" * 100_000}),
    "is missing": lambda: edited(b"stages/0/scale.npy", b"stages/0/bias.npy"),
    "declares .* bytes and holds": lambda: edited(
        b"), }" + b" " * 12, b"0" * 12 + b"), }", WEIGHTS
    ),
    "damaged .*bits": lambda: edited(b'"bits": 6', b'"bits": 600'),
    "other than deflate": lambda: zipped(members(), zipfile.ZIP_BZIP2),
    "is empty": lambda: b"",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_gets_one_message(read, message):
    with pytest.raises(MacsimError, match=f"net.macsim: .*{message}"):
        read(BAD[message]())


def test_a_zip_bomb_is_refused_unopened(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_GROWTH", 2**20)
    with pytest.raises(MacsimError, match=r"claim to unpack .* limit is 1 MiB"):
        read(zipped({**members(), WEIGHTS: bytes(2**21)}))


def test_changed_bytes_never_change_the_network(read, rng):
    sound, expected = SAVED.read_bytes(), read_network(SAVED)
    for _ in range(300):
        content = bytearray(sound)
        content[rng.integers(len(content))] = rng.integers(256)
        with contextlib.suppress(MacsimError):
            assert read(content) == expected


def test_fuzzed_manifests_give_a_network_or_a_message(read, rng):
    def places(item):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield item, key
            if isinstance(item[key], dict | list):
                yield from places(item[key])

    contents = members()
    odd = [None, True, -1, 10**30, 0.5, "", "s8.0", [], [[1]], {}, {"kind": "format", "bits": 4}]
    for _ in range(300):
        manifest = json.loads(contents[layout.MANIFEST])
        everywhere = list(places(manifest))
        item, key = everywhere[rng.integers(len(everywhere))]
        item[key] = odd[rng.integers(len(odd))]
        with contextlib.suppress(MacsimError):
            loaded = read(zipped({**contents, layout.MANIFEST: json.dumps(manifest)}))
            golden.run(loaded, [loaded.input.format.max] * loaded.inputs)
