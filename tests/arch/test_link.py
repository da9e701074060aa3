import numpy as np
import pytest

from macsim.arch.link import Frame, Greeting, Kind, Packing, Transcript, digest_of
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.flow.vectors import Words
from macsim.readers.network import read_network
from macsim.writers.network import save_network
from tests import networks


@pytest.mark.parametrize("name", ["bipolar", "ternary", "u1.0", "s5.0", "u8.0", "s21.0", "s64.0"])
@pytest.mark.parametrize("width", [1, 3, 7])
def test_rows_are_packed_as_on_the_ports_and_come_back(name, width, rng):
    format = Format.parse(name)
    rows = rng.integers(format.min, format.max, (5, 7), endpoint=True) | format.bipolar
    rows[0], rows[1] = format.min, format.max
    packing = Packing(format, 7, width)
    data = packing.pack(rows)
    assert len(data) == 5 * packing.row_bytes
    first = Words.of(rows[2:3, :width], format).integers()[0]
    assert data[2 * packing.row_bytes :].startswith(first.to_bytes(packing.beat_bytes, "little"))
    assert np.array_equal(packing.unpack(data), rows)


def test_a_digest_outlives_saving_and_tells_networks_apart(tmp_path):
    digests = set()
    for name in networks.CHAINS:
        network = networks.network(name)
        save_network(network, tmp_path / "n.macsim")
        assert digest_of(read_network(tmp_path / "n.macsim")) == digest_of(network)
        digests.add(digest_of(network))
    assert len(digests) == len(networks.CHAINS)


def test_a_greeting_comes_back_unless_its_version_is_another():
    greeting = Greeting.of(networks.network("relu"), "systolic:256x256:ws:p8", 16, loadable=True)
    assert greeting.window == 64  # Two frames of one row of 23 bytes.
    assert Greeting.parse(bytes(greeting)) == greeting
    with pytest.raises(MacsimError, match="version 9 of the protocol"):
        Greeting.parse(bytes(greeting).replace(b"macsim\1", b"macsim\x09"))


def test_a_reply_passes_once_and_only_unchanged():
    # Both sums are CRC-32's published check value, that of "123456789".
    frame = Frame(ord("1"), ord("2"), b"3456789", 9)
    reply, transcript = b"123456789" + 2 * bytes.fromhex("2639f4cb"), Transcript()
    for place in range(len(reply)):
        damaged = bytearray(reply)
        damaged[place] ^= 4
        assert transcript.accept(frame, bytes(damaged)) is None
    assert transcript.accept(frame, reply) == b"123456789"
    assert transcript.accept(frame, reply) is None


def test_a_frame_cannot_hold_a_restart():
    assert Frame(Kind.LOAD, 2, b"\xa5\x5a").escaped == b"L\x02\xa5\x00\x5a"
