"""What a build aims at: an architecture, or the fastest that fits, on a device or a board."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from macsim.arch import DEFAULT_ARCH, AnyArch, Unrolled, parse_arch
from macsim.arch.devices import RESOURCE_NAMES, Device, Family, Resources, parse_device
from macsim.errors import CheckFailed, MacsimError
from macsim.flow.summary import Report
from macsim.network import IntegerNetwork

if TYPE_CHECKING:
    from macsim.flow.boards import Board

#: A design whose logic is estimated at up to this share of the device's may yet fit.
_DOUBT = 1.15
#: The serial bridge, with its shortest queue.
_BRIDGE = Resources(logic_cells=650, flip_flops=400, block_rams=1)
#: A board's clock cannot be turned down, so estimates must beat it by this much.
_CLOCK_MARGIN = 1.25


@dataclass(frozen=True)
class Target:
    """With no `arch`, the fastest that fits the device is taken. `clock` is in MHz."""

    arch: AnyArch | None
    device: Device | None = None
    clock: float | None = None
    loadable: bool = False
    prove: bool = False
    board: "Board | None" = None
    baud: int | None = None

    @classmethod
    def of(
        cls,
        arch: AnyArch | str = DEFAULT_ARCH,
        device: Device | str | None = None,
        clock: float | None = None,
        loadable: bool = False,
        prove: bool = False,
        board: str | None = None,
        baud: int | None = None,
    ) -> "Target":
        """Settings that cannot go together are refused here, before any long work."""
        clock = Unrolled(clock=clock).clock
        found, chip = None, None if device is None else parse_device(device)
        if board is not None:
            from macsim.flow.board_build import check_board

            found = check_board(board, chip, baud)
            chip = found.device
            if clock is not None and clock * 1e6 < found.clock_hz:
                raise MacsimError(
                    f"the {found.name} runs at {found.clock_hz / 1e6:g} MHz, so a design for "
                    f"{clock:g} MHz is too slow; raise --clock, or leave it out"
                )
        elif baud is not None:
            raise MacsimError("--baud is the rate of a board's serial line; give --board too")
        unit = None if str(arch).strip().lower() == "auto" else parse_arch(arch)
        if unit is None and chip is None:
            raise MacsimError("--arch auto picks what fits a device; give --device, such as up5k")
        if isinstance(unit, Unrolled):
            if clock is not None and unit.stages is not None:
                raise MacsimError(
                    f"--clock chooses the number of stages, which {unit} already gives; write "
                    "--arch unrolled, or leave out --clock here and give it to macsim synth"
                )
            unit = unit if clock is None else replace(unit, clock=clock)
            unit = unit if chip is None else unit.on(chip)
        elif unit is not None and clock is not None:
            raise MacsimError(
                f"--clock pipelines an unrolled network, but the pipeline of {unit} is fixed; "
                "leave it out here, and give it to macsim synth"
            )
        if loadable and unit is not None:
            from macsim.arch.loading import loadable_arch

            loadable_arch(unit)
        if prove:
            from macsim.flow.proof import check_provable

            if unit is None:
                raise MacsimError("--prove is for unrolled networks; give --arch unrolled")
            check_provable(unit)
        if found is not None:
            from macsim.flow.synthesis.implementation import tool_names
            from macsim.flow.synthesis.tools import find_tool

            for name in tool_names(found.device):
                find_tool(name)
        return cls(unit, chip, clock, loadable, prove, found, baud)

    @property
    def unrolled(self) -> Family | None:
        """The family whose cells a conversion should spare, if the weights become logic."""
        return self.arch.family if isinstance(self.arch, Unrolled) else None

    def choose(self, network: IntegerNetwork) -> tuple[AnyArch, Report | None]:
        """The architecture and, on a device, its estimated area. It fails if that cannot fit."""
        arch, device = self.arch, self.device
        if device is None:
            assert arch is not None
            return arch, None
        from macsim.flow.fitting import describe_area, fastest, suggestion

        if arch is None:
            clock, reserve = self.clock, Resources()
            if self.board:
                clock, reserve = clock or _CLOCK_MARGIN * self.board.clock_hz / 1e6, _BRIDGE
            arch = fastest(network, device, clock=clock, loadable=self.loadable, reserve=reserve)
        area = describe_area(network, arch, device, loadable=self.loadable)
        if self.clock is not None:
            area["clock_mhz"] = float(self.clock)
        needs = [
            f"about {area[key]:,} {RESOURCE_NAMES[key]}, {over:,} more than it has"
            for key, over in area["excess"].items()
            if area[key] > _DOUBT * area["available"][key]
        ]
        if needs:
            raise CheckFailed(
                f"{arch} does not fit the {device}: it needs {', and '.join(needs)} (an estimate); "
                f"{suggestion(network, device, loadable=self.loadable)}"
            )
        return arch, area
