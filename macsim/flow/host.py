"""Runs rows on a board, through its serial port."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from macsim.arch import loading
from macsim.arch.link import (
    DEFAULT_BAUD,
    HEADER_BYTES,
    MOST_COUNT,
    Frame,
    Greeting,
    Kind,
    Packing,
    digest_of,
)
from macsim.errors import CheckFailed, MacsimError, whole
from macsim.fixed.arrays import Codes
from macsim.flow.host_port import REPLY_BYTES, Conversation, Fault, Silence, open_port
from macsim.flow.loading import PathLike
from macsim.flow.progress import Progress, silent
from macsim.network import IntegerNetwork
from macsim.network.interface import as_rows
from macsim.readers.network import read_network

#: How many conversations in a row may break down without an answered row.
ATTEMPTS = 3
#: A frame takes at most this share of a window, so that several are always on their way.
_FRAMES_AHEAD = 4


def run_on_port(
    network: IntegerNetwork,
    codes: ArrayLike,
    port: PathLike,
    *,
    baud: int | None = None,
    built: IntegerNetwork | PathLike | None = None,
    timeout: float = 2.0,
    progress: Progress = silent,
) -> Codes:
    """The output codes that the board on `port` gives for rows of input codes.

    The board must hold `network`, or be loadable. To load another network than its own, give
    `built`: its build folder, or the network in it. `timeout` is the longest silence, in seconds.
    Rows whose bytes are lost or damaged are sent again. No physical board has been tried.
    """
    rows = as_rows(network.input.format.check(codes, "x"), network.inputs)
    name, baud = os.fspath(port), whole(DEFAULT_BAUD if baud is None else baud, "the baud rate")
    if built is not None and not isinstance(built, IntegerNetwork):
        built = read_network(Path(built, "network.macsim") if Path(built).is_dir() else built)
    built = network if built is None else built
    outputs = np.empty((len(rows), network.outputs), np.int64)
    done, failures, greeted = 0, 0, False
    progress(f"Looking for a board on {name}")
    with open_port(name, baud, timeout) as line:
        for attempt in count():
            try:
                talk = Conversation(line)
                greeted, greeting = True, talk.greeting
                # A slow line needs time to carry a whole window, in which any byte may be escaped.
                line.timeout = line.write_timeout = timeout + 20 * greeting.window / baud
                image = _image(greeting, built, network, name)
                for number, _ in enumerate(talk.exchange(_loads(image, greeting))):
                    progress("Loading the weights", number * _load_bytes(greeting) / len(image))
                inputs, results = greeting.packings(built if greeting.loadable else network)
                step = f"Running on {name}" + f", retry {attempt}" * (attempt > 0)
                for answer in talk.exchange(_runs(rows[done:], inputs, results, greeting)):
                    block = results.unpack(answer)
                    outputs[done : done + len(block)] = block
                    done, failures = done + len(block), 0
                    progress(step, done / len(rows))
                break
            except Fault as fault:
                if (failures := failures + 1) == ATTEMPTS:
                    raise _given_up(fault, name, baud, done if greeted else None) from None
    return outputs


def _given_up(fault: Fault, port: str, baud: int, done: int | None) -> MacsimError:
    if done is not None:
        return CheckFailed(
            f"gave up on {port} after {done:,} rows and {ATTEMPTS} tries: {fault}; check the cable "
            "and the board's power, or build and run with a lower --baud"
        )
    if isinstance(fault, Silence):
        return MacsimError(
            f"{fault} on {port} at {baud} baud; check that the bitstream is flashed (its LED "
            "blinks), that --baud is the one it was built with, and that this is its port: "
            "an iCEBreaker has two, and listens on the second"
        )
    return MacsimError(
        f"on {port} at {baud} baud, {fault}; give the --baud that its bitstream was built with, "
        "and check that this is its port"
    )


def _image(greeting: Greeting, built: IntegerNetwork, network: IntegerNetwork, port: str) -> bytes:
    """What the board must be sent before it computes `network`."""
    if not greeting.loadable:
        if greeting.digest != digest_of(network):
            raise MacsimError(
                f"the board on {port} holds another network, and its weights are fixed; run the "
                "network.macsim of its build folder, or build and flash a bitstream for this one"
            )
        return b""
    if greeting.digest != digest_of(built):
        raise MacsimError(
            f"the board on {port} was built for another network; to load this one into it, "
            "give the build folder of its bitstream with --built"
        )
    return loading.image(built, network, greeting.loadable)


def _load_bytes(greeting: Greeting) -> int:
    return max(1, min(MOST_COUNT, greeting.window // _FRAMES_AHEAD - HEADER_BYTES))


def _loads(image: bytes, greeting: Greeting) -> Iterator[Frame]:
    size = _load_bytes(greeting)
    for start in range(0, len(image), size):
        part = image[start : start + size]
        yield Frame(Kind.LOAD, len(part), part)


def _runs(rows: Codes, inputs: Packing, outputs: Packing, greeting: Greeting) -> Iterator[Frame]:
    going = (greeting.window // _FRAMES_AHEAD - HEADER_BYTES) // inputs.row_bytes
    coming = REPLY_BYTES // _FRAMES_AHEAD // outputs.row_bytes
    size = max(1, min(MOST_COUNT, going, coming))
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        yield Frame(Kind.RUN, len(part), inputs.pack(part), len(part) * outputs.row_bytes)
