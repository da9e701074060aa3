"""The host's end of the serial line: a port, and one checked conversation on it."""

import errno
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from macsim.arch.link import (
    CHECK_BYTES,
    ESCAPE,
    GREETING_BYTES,
    MAGIC,
    RESTART,
    Frame,
    Greeting,
    Kind,
    Transcript,
)
from macsim.errors import CheckFailed, MacsimError

#: Replies that may be on their way at once. A serial driver's buffer holds this many bytes.
REPLY_BYTES = 4000
_NONCE_BYTES = 4


class Fault(Exception):
    """The conversation broke down, and a new one may succeed."""


class Silence(Fault):
    """Nothing at all came back."""


def _cannot_open(name: str, error: Exception) -> str:
    from serial.tools.list_ports import comports  # type: ignore[import-untyped, unused-ignore]

    number = getattr(error, "errno", None)
    if number == errno.ENOENT or "FileNotFoundError" in str(error):
        found = ", ".join(sorted(port.device for port in comports() if port.vid))
        remedy = f"the USB serial ports here are {found}" if found else "plug the board in"
        return f"there is no port {name}; {remedy}"
    if number in (errno.EACCES, errno.EPERM):
        return (
            f"you have no permission to use {name}; join the group that owns it "
            "(on Debian: sudo usermod -aG dialout $USER), then log in again"
        )
    if number in (errno.EBUSY, errno.EAGAIN):
        return f"another program is using {name}; close that first"
    return f"cannot use {name} as a serial port ({error}); give a board's, such as /dev/ttyUSB1"


@contextmanager
def open_port(name: str, baud: int, timeout: float) -> Iterator[Any]:
    """The pyserial port `name`, on which a read gives up after `timeout` seconds."""
    try:
        import serial  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise MacsimError("a serial port needs pyserial: pip install 'macsim[fpga]'") from None
    try:
        port = serial.Serial(name, baud, timeout=timeout, write_timeout=timeout, exclusive=True)
    except (OSError, ValueError) as error:
        raise MacsimError(_cannot_open(name, error)) from None
    with port:
        # Without this, an FTDI chip holds a short reply back for 16 ms. Only Linux offers it.
        with suppress(AttributeError, NotImplementedError, ValueError):
            port.set_low_latency_mode(True)
        try:
            yield port
        except OSError as error:
            raise CheckFailed(
                f"lost the port {name} ({error}); check that the board is still plugged in, "
                "and run again"
            ) from None


class Conversation:
    """Restarts the board on `port` and takes its `greeting`. Any flaw after that is a `Fault`."""

    def __init__(self, port: Any) -> None:
        self._port, self._transcript, self._heard = port, Transcript(), bytearray()
        # Random bytes enter every later check, so no reply to an earlier host can pass.
        hello = Frame(Kind.HELLO, _NONCE_BYTES, os.urandom(_NONCE_BYTES), GREETING_BYTES)
        port.write(bytes((ESCAPE, RESTART)) + hello.escaped)
        size, start = GREETING_BYTES + CHECK_BYTES, 0
        # Replies to an earlier host may come first, and some other device may never fall silent.
        deadline = time.monotonic() + 2 * port.timeout + 20 * size / port.baudrate
        while time.monotonic() < deadline and self._listen():
            while 0 <= (at := self._heard.find(MAGIC, start)) <= len(self._heard) - size:
                if answer := self._transcript.accept(hello, bytes(self._heard[at : at + size])):
                    self.greeting = Greeting.parse(answer)
                    del self._heard[: at + size]
                    return
                start = at + 1
        if not self._heard:
            raise Silence("nothing answers")
        raise Fault("what comes back is not a macsim board's greeting")

    def _listen(self) -> bool:
        """Take in what has arrived, or wait for a byte. False if none comes in time."""
        data = self._port.read(self._port.in_waiting or 1)
        self._heard += data
        return bool(data)

    def exchange(self, frames: Iterable[Frame]) -> Iterator[bytes]:
        """Each frame's answer. Frames are sent ahead for as long as both sides have room."""
        waiting: deque[Frame] = deque()
        sent = due = 0
        for frame in frames:
            sent, due = sent + len(frame), due + frame.answer_bytes + CHECK_BYTES
            while waiting and (sent > self.greeting.window or due > REPLY_BYTES):
                oldest = waiting.popleft()
                sent, due = sent - len(oldest), due - oldest.answer_bytes - CHECK_BYTES
                yield self._answer(oldest)
            self._port.write(frame.escaped)
            waiting.append(frame)
        yield from map(self._answer, waiting)

    def _answer(self, frame: Frame) -> bytes:
        size = frame.answer_bytes + CHECK_BYTES
        while len(self._heard) < size:
            if not self._listen():
                raise Fault("the board stops answering")
        answer = self._transcript.accept(frame, bytes(self._heard[:size]))
        if answer is None:
            raise Fault("bytes are lost or damaged on the way")
        del self._heard[:size]
        return answer
