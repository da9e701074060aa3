"""The serial protocol between a host and a board's bridge. Both sides take it from here.

    host:   ESCAPE RESTART   kind count payload   kind count payload   ...
    board:                   answer check         answer check         ...

A check is two CRC-32s: of all that the board has heard since the restart, and of all its answers
since then. So it vouches for the whole conversation, and only the host judges it.
"""

import hashlib
import json
import struct
import zlib
from dataclasses import astuple, dataclass
from enum import IntEnum

import numpy as np

from macsim.arch.loading import output_format
from macsim.arch.spec import AnyArch, Unrolled, Vector, parse_arch
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork, layout

#: A whole number of clocks a bit on both boards, and a rate that their FTDI chips make exactly.
DEFAULT_BAUD = 1_000_000

#: `ESCAPE RESTART` resets the bridge and the design, whatever came before. Within a frame, the
#: byte `ESCAPE` is sent as `ESCAPE LITERAL`.
ESCAPE, RESTART, LITERAL = 0xA5, 0x5A, 0x00

MAGIC = b"macsim"
VERSION = 1
MOST_COUNT = 255
HEADER_BYTES = 2
DIGEST_BYTES = 8

_CHECK = struct.Struct("<II")
_GREETING = struct.Struct(f"<{len(MAGIC)}sBIII{DIGEST_BYTES}s24s")
CHECK_BYTES, GREETING_BYTES = _CHECK.size, _GREETING.size


class Kind(IntEnum):
    """What a frame asks for. The bridge takes any other byte as `HELLO`."""

    HELLO = ord("H")  #: `count` bytes that only enter the check; answered by the greeting
    LOAD = ord("L")  #: `count` bytes of a weight image; answered by nothing
    RUN = ord("R")  #: `count` rows of input; answered by as many rows of output


@dataclass(frozen=True)
class Packing:
    """A row of `codes` as bytes: beats of `width` codes, lowest first, each padded to bytes."""

    format: Format
    codes: int
    width: int

    @property
    def beats(self) -> int:
        return -(-self.codes // self.width)

    @property
    def beat_bytes(self) -> int:
        return -(-self.width * self.format.bits // 8)

    @property
    def row_bytes(self) -> int:
        return self.beats * self.beat_bytes

    def pack(self, rows: Codes) -> bytes:
        """
        >>> Packing(Format(4), codes=3, width=2).pack(np.array([[1, -2, 3]])).hex(" ")
        'e1 33'
        """
        rows = np.pad(rows, ((0, 0), (0, -self.codes % self.width)), mode="edge")
        wide = np.ascontiguousarray(rows > 0 if self.format.bipolar else rows, "<i8")
        bits = np.unpackbits(wide[..., None].view(np.uint8), 2, self.format.bits, "little")
        beats = bits.reshape(-1, self.width * self.format.bits)
        return np.packbits(beats, 1, "little").tobytes()

    def unpack(self, data: bytes) -> Codes:
        size = self.format.bits
        beats = np.frombuffer(data, np.uint8).reshape(-1, self.beat_bytes)
        bits = np.unpackbits(beats, 1, self.width * size, "little")
        bits = bits.reshape(-1, self.beats * self.width, size)[:, : self.codes]
        if self.format.bipolar:
            return 2 * bits[..., 0].astype(np.int64) - 1
        extension = "edge" if self.format.signed else "constant"
        wide = np.pad(bits, ((0, 0), (0, 0), (0, 64 - size)), mode=extension)  # type: ignore[call-overload]
        codes: Codes = np.packbits(wide, 2, "little").view("<i8")[..., 0].astype(np.int64)
        return codes


@dataclass(frozen=True)
class Greeting:
    """What a board says about itself."""

    window: int  #: how many bytes of unanswered frames it can hold
    in_width: int  #: codes in a beat of input
    out_width: int
    digest: bytes  #: of the network that it was built for
    loadable: str = ""  #: the architecture, if it takes its weights at run time

    @classmethod
    def of(
        cls, network: IntegerNetwork, arch: AnyArch | str, window: int, *, loadable: bool = False
    ) -> "Greeting":
        """For `network` on `arch`. The window grows until one row can arrive while another runs."""
        unit = parse_arch(arch)
        widths = (unit.width if isinstance(unit, Vector) else 1), 1
        if isinstance(unit, Unrolled):
            widths = network.inputs, network.outputs
        row = Packing(network.input.format, network.inputs, widths[0]).row_bytes
        window = 1 << (max(window, 2 * (HEADER_BYTES + row)) - 1).bit_length()
        return cls(window, *widths, digest_of(network), str(unit) * loadable)

    def packings(self, network: IntegerNetwork) -> tuple[Packing, Packing]:
        """How rows go in and come out, given the network that the board was built for."""
        output = output_format(network) if self.loadable else network.output.format
        return (
            Packing(network.input.format, network.inputs, self.in_width),
            Packing(output, network.outputs, self.out_width),
        )

    def __bytes__(self) -> bytes:
        return _GREETING.pack(MAGIC, VERSION, *astuple(self)[:-1], self.loadable.encode())

    @classmethod
    def parse(cls, data: bytes) -> "Greeting":
        _, version, window, in_width, out_width, digest, loadable = _GREETING.unpack(data)
        if version != VERSION:
            raise MacsimError(
                f"the board speaks version {version} of the protocol, and this macsim version "
                f"{VERSION}; build the bitstream again"
            )
        return cls(window, in_width, out_width, digest, loadable.rstrip(b"\0").decode())


def digest_of(network: IntegerNetwork) -> bytes:
    """What tells this network from any other."""
    manifest, arrays = layout.flatten(network)
    digest = hashlib.sha256(json.dumps(manifest).encode())
    for array in arrays.values():
        digest.update(str(array.shape).encode())
        digest.update(array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
    return digest.digest()[:DIGEST_BYTES]


@dataclass(frozen=True)
class Frame:
    kind: Kind
    count: int
    payload: bytes
    answer_bytes: int = 0

    def __bytes__(self) -> bytes:
        return bytes((self.kind, self.count)) + self.payload

    def __len__(self) -> int:
        return HEADER_BYTES + len(self.payload)

    @property
    def escaped(self) -> bytes:
        """The frame as it goes on the wire."""
        return bytes(self).replace(bytes((ESCAPE,)), bytes((ESCAPE, LITERAL)))


class Transcript:
    """The checks that a board must give, from one restart on."""

    def __init__(self) -> None:
        self._heard = self._said = 0

    def accept(self, frame: Frame, reply: bytes) -> bytes | None:
        """The answer in `reply`, if its check shows that no byte has been lost or changed."""
        answer = reply[: frame.answer_bytes]
        sums = zlib.crc32(bytes(frame), self._heard), zlib.crc32(answer, self._said)
        if reply[frame.answer_bytes :] != _CHECK.pack(*sums):
            return None
        self._heard, self._said = sums
        return answer
