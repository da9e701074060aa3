"""The boards that macsim knows. Their pins and clocks come from amaranth-boards."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from macsim.arch.devices import Device, parse_device
from macsim.errors import MacsimError


@dataclass(frozen=True)
class _Model:
    platforms: Mapping[str, str]  #: amaranth-boards' class for each device, the default first
    window: int
    flash: str
    port: str


_MODELS = {
    "icebreaker": _Model({"up5k": "ICEBreakerPlatform"}, 2048, "iceprog", "/dev/ttyUSB1"),
    "ulx3s": _Model(
        {"ecp5-85k": "ULX3S_85F_Platform", "ecp5-25k": "ULX3S_25F_Platform"},
        4096,
        "openFPGALoader -b ulx3s",
        "/dev/ttyUSB0",
    ),
}

#: Each board's default device.
BOARDS = {name: next(iter(model.platforms)) for name, model in _MODELS.items()}


@dataclass(frozen=True)
class Board:
    name: str
    device: Device
    package: str  #: as nextpnr names it
    clock_hz: float
    pins: Mapping[str, Any]  #: for each port of the top level, its pin's name and attributes
    window: int  #: bytes of FIFO: enough to cover a USB chip's 16 ms at the default baud rate
    flash: str  #: the command, up to the bitstream's path
    port: str  #: where Linux puts it, if it is the only such device

    @property
    def constraints(self) -> str:
        """The text of its PCF or LPF file."""
        lines = []
        for port, (pin, attributes) in self.pins.items():
            if self.device.family == "ice40":
                pull = "-pullup yes " * bool(attributes.get("PULLUP"))
                lines.append(f"set_io {pull}{port} {pin}")
            else:
                settings = " ".join(f"{key}={value}" for key, value in attributes.items())
                lines += [f'LOCATE COMP "{port}" SITE "{pin}";', f'IOBUF PORT "{port}" {settings};']
        mhz = f"{self.clock_hz / 1e6:g}"
        ice40 = self.device.family == "ice40"
        lines.append(f"set_frequency clk {mhz}" if ice40 else f'FREQUENCY PORT "clk" {mhz} MHZ;')
        return "\n".join(lines) + "\n"


def sold_with(name: str, device: str) -> bool:
    model = _MODELS.get(str(name).strip().lower())
    return model is not None and device in model.platforms


def find_board(name: str, device: str | Device | None = None) -> Board:
    """The board called `name`, in any letter case, with `device` on it."""
    key = str(name).strip().lower()
    if (model := _MODELS.get(key)) is None:
        raise MacsimError(f"unknown board {name!r}; use {' or '.join(_MODELS)}")
    chip = parse_device(BOARDS[key] if device is None else device)
    if chip.name not in model.platforms:
        raise MacsimError(
            f"the {key} does not come with the {chip}; use {' or '.join(model.platforms)}"
        )
    try:
        platform = getattr(import_module(f"amaranth_boards.{key}"), model.platforms[chip.name])()
    except ImportError:
        raise MacsimError("a board needs amaranth-boards: pip install 'macsim[fpga]'") from None
    clock, uart, led = map(platform.lookup, (platform.default_clk, "uart", "led"))
    lines = {line.name: line for line in uart.ios}
    sources = {"clk": (clock, clock), "rx": (lines["rx"], uart), "tx": (lines["tx"], uart)}
    pins = {
        port: (signal.ios[0].names[0], dict(resource.attrs))
        for port, (signal, resource) in (sources | {"led": (led, led)}).items()
    }
    package = platform.package.lower().replace("bg", "CABGA")
    hertz = platform.default_clk_frequency
    return Board(key, chip, package, hertz, pins, model.window, model.flash, model.port)
