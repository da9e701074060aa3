"""The real host code, against the simulated bridge and design, through a pseudo-terminal."""

import errno
import os
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from macsim.arch.link import ESCAPE, RESTART, Frame, Kind
from macsim.errors import CheckFailed, MacsimError
from macsim.flow.host import run_on_port
from macsim.flow.virtual_board import virtual_board
from macsim.network import golden
from macsim.writers.network import save_network
from tests import networks
from tests.conftest import missing

#: Long enough for a simulator on a busy machine. Only tests of silence wait for it.
PATIENT = 60


@pytest.fixture(autouse=True)
def serial():
    try:
        import serial
    except ImportError:
        missing("pyserial")
    return serial


def small(seed=0):
    return networks.Chain(seed, 3, "u8.0").dense(3).requantize("u8.0").dense(2).network()


def check(network, port, count=6, timeout=PATIENT, **options):
    """Run rows on the port, compare them with the golden model, and return the steps shown."""
    rows, steps = networks.rows_for(network, count), set()
    if network.input.format.max >= ESCAPE:
        rows[-1, :3] = ESCAPE, RESTART, ESCAPE
    options["progress"] = lambda step, fraction=None: steps.add(step)
    outputs = run_on_port(network, rows, port, timeout=timeout, **options)
    assert np.array_equal(outputs, golden.run(network, rows))
    return " ".join(steps)


def at_byte(place, change):
    """Noise that puts `change(byte)` for the byte at `place`."""
    seen = 0

    def noise(data):
        nonlocal seen
        at, seen = place - seen, seen + len(data)
        return data[:at] + change(data[at]) + data[at + 1 :] if 0 <= at < len(data) else data

    return noise


def flipped(byte):
    return bytes([byte ^ 0x10])


@contextmanager
def terminal():
    ours, theirs = os.openpty()
    try:
        yield ours, os.ttyname(theirs)
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("arch", ["vector:2", "systolic:2x2:ws", "unrolled:2", "unrolled:0"])
def test_each_kind_of_design_bit_by_bit_on_the_line(arch):
    with virtual_board(small(), arch, divisor=4) as port:
        assert "retry" not in check(small(), port, 4)


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("bipolar", "vector:4x5"),
        ("wide", "vector:3"),
        ("softmax_and_class", "vector:2"),
        ("argmax", "systolic:2x3:os"),
        ("steps", "unrolled"),
        ("one_weight", "unrolled:0"),
    ],
)
def test_formats_and_widths(name, arch):
    with virtual_board(networks.network(name), arch) as port:
        assert "retry" not in check(networks.network(name), port)


def test_a_design_slower_than_the_line_fills_the_window_but_never_overruns_it():
    network = networks.Chain(1, 3, "u8.0").dense(12).requantize("u8.0").dense(1).network()
    with virtual_board(network, "vector:1", window=32) as port:
        assert "retry" not in check(network, port, 40)


def test_frames_are_sent_ahead_of_their_answers(serial, monkeypatch):
    calls = []

    def noting(call):
        return lambda *arguments: calls.append(call.__name__[0]) or call(*arguments)

    for name in ("read", "write"):
        monkeypatch.setattr(serial.Serial, name, noting(getattr(serial.Serial, name)))
    with virtual_board(small(), "vector:2", window=32) as port:
        check(small(), port, 12)
    assert "rwwwwr" in "".join(calls)


def test_no_rows():
    with virtual_board(small(), "vector:2") as port:
        assert run_on_port(small(), np.zeros((0, 3), int), port, timeout=PATIENT).shape == (0, 2)


@pytest.mark.parametrize(
    ("way", "place", "change"),
    [
        ("to_board", 20, flipped),
        ("to_board", 20, lambda byte: b""),
        ("to_board", 20, lambda byte: bytes([byte, byte])),
        ("to_board", 20, lambda byte: bytes([ESCAPE, RESTART])),
        ("to_host", 80, flipped),
        ("to_host", 80, lambda byte: b""),
        ("to_host", 10, flipped),
    ],
)
def test_a_lost_or_damaged_byte_is_retried(way, place, change):
    with virtual_board(small(), "vector:2", window=32, **{way: at_byte(place, change)}) as port:
        assert "retry" in check(small(), port, 12, timeout=1)


def test_a_line_that_always_damages_rows_gives_no_outputs():
    def noise(data):
        return data.replace(b"\xff\xff", b"\xff\xfe")

    with virtual_board(small(), "vector:2", to_board=noise) as port:
        with pytest.raises(CheckFailed, match="after 0 rows and 3 tries: bytes are lost or dam"):
            check(small(), port)


@pytest.mark.parametrize("ending", [b"", bytes([ESCAPE])])
def test_the_board_recovers_from_a_host_that_stopped_in_a_row(ending, serial):
    with virtual_board(small(), "vector:2") as port:
        with serial.Serial(port) as line:
            line.write(Frame(Kind.RUN, 9, bytes(range(14))).escaped + ending)
        assert "retry" not in check(small(), port)


def test_another_network_is_refused_and_the_board_still_serves_its_own():
    with virtual_board(small(), "vector:2") as port:
        for built in (None, small()):
            with pytest.raises(MacsimError, match="holds another network"):
                check(small(1), port, built=built)
        check(small(), port)


@pytest.mark.parametrize(("arch", "divisor"), [("vector:2", 4), ("systolic:2x2:os", None)])
def test_a_loadable_board_takes_its_own_weights_and_any_that_fit(arch, divisor, tmp_path):
    save_network(small(), tmp_path / "network.macsim")
    with virtual_board(small(), arch, loadable=True, divisor=divisor) as port:
        assert "Loading" in check(small(), port, 3)
        check(small(1), port, 3, built=tmp_path)
        with pytest.raises(MacsimError, match=r"built for another network.*--built"):
            check(small(1), port)
        with pytest.raises(MacsimError, match=r"has 1 layer.*hardware was built for 2"):
            check(networks.network("one_layer"), port, built=small())


@pytest.mark.parametrize("change", [flipped, lambda byte: b""])
def test_damaged_weights_are_loaded_again(change):
    noise = at_byte(16, change)
    with virtual_board(small(), "vector:2", loadable=True, window=32, to_board=noise) as port:
        assert "retry" in check(small(1), port, built=small(), timeout=1)


def test_unplugging_midway():
    def unplug(data):
        if Kind.RUN in data[:1]:
            raise ConnectionAbortedError
        return data

    with pytest.raises(ConnectionAbortedError):  # noqa: PT012 - it stops the board's thread
        with virtual_board(small(), "vector:2", to_board=unplug) as port:
            with pytest.raises(CheckFailed, match=r"lost the port.*still plugged in"):
                check(small(), port)


def test_silence():
    with terminal() as (_, port), pytest.raises(MacsimError, match=r"nothing answers.*1000000"):
        check(small(), port, timeout=0.05)


def test_the_garbage_of_a_wrong_baud_rate_even_if_it_never_ends():
    def babble():
        os.read(end, 1)
        while not over.wait(0.02):
            os.write(end, b"\x00\xf8\x80macsim")

    over, babbler = threading.Event(), threading.Thread(target=babble, daemon=True)
    with terminal() as (end, port):
        babbler.start()
        try:
            with pytest.raises(MacsimError, match=r"115200 baud.*not a macsim board.*--baud"):
                check(small(), port, timeout=0.25, baud=115_200)
        finally:
            over.set()
            babbler.join(PATIENT)


def test_ports_that_cannot_be_used(tmp_path, serial, monkeypatch):
    with pytest.raises(MacsimError, match=r"there is no port .*ttyUSB7"):
        check(small(), tmp_path / "ttyUSB7")
    (tmp_path / "file").touch()
    with pytest.raises(MacsimError, match=r"cannot use .* as a serial port"):
        check(small(), tmp_path / "file")
    with terminal() as (_, port), serial.Serial(port, exclusive=True):
        with pytest.raises(MacsimError, match="another program is using"):
            check(small(), port)

    def refuse(self):  # Root may open anything, so a file's mode cannot show this.
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial.Serial, "open", refuse)
    with pytest.raises(MacsimError, match=r"no permission.*dialout"):
        check(small(), tmp_path / "file")
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(MacsimError, match="pip install"):
        check(small(), tmp_path / "file")
