"""An estimate for a network on an architecture and a device, and its plain report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from macsim.arch import schedule_for
from macsim.arch.area.bill import Bill
from macsim.arch.area.engines import engine_parts
from macsim.arch.area.multipliers import settle
from macsim.arch.devices import Device, Family, Resources, parse_device
from macsim.arch.fitting import widened
from macsim.arch.loading import loadable_arch
from macsim.arch.spec import AnyArch, Unrolled, parse_arch
from macsim.network import IntegerNetwork

#: Nanoseconds for a register and its wires, and the shortest path that an engine's control has.
_REGISTER_NS: dict[Family, float] = {"ice40": 1.2, "ecp5": 1.0, "xc7": 0.6}
_CONTROL_TABLES = 6


@dataclass(frozen=True)
class Estimate:
    """What synthesis is expected to report. Only `macsim synth` can confirm it."""

    arch: AnyArch
    device: Device
    parts: Mapping[str, Resources]
    mhz: float
    cycles_per_row: float
    multipliers: tuple[int, int]  #: how many are in DSP blocks, and how many in logic

    @property
    def resources(self) -> Resources:
        return sum(self.parts.values(), Resources())

    @property
    def excess(self) -> dict[str, int]:
        """How many too many it has of each resource that runs out."""
        return self.device.excess(self.resources)

    @property
    def fits(self) -> bool:
        return not self.excess

    @property
    def rows_per_second(self) -> float:
        return self.mhz * 1e6 / self.cycles_per_row


def counted(
    network: IntegerNetwork, arch: AnyArch, device: Device, loadable: bool
) -> tuple[dict[str, Bill], float, tuple[int, int]]:
    """Each part's bill, the clocks a row, and the multipliers with and without DSP blocks."""
    if isinstance(arch, Unrolled):
        from macsim.arch.area.unrolled import unrolled_parts

        arch = arch.on(device)
        period = arch.clock and 900 / arch.clock / arch.slowdown - _REGISTER_NS[device.family]
        return unrolled_parts(network, arch, device, period), 1, (0, 0)
    schedule = schedule_for(widened(network) if loadable else network, arch)
    parts = engine_parts(schedule, device, loadable)
    parts["control"].path(_CONTROL_TABLES)
    return parts, schedule.cycles_per_row, settle(parts.values(), device.resources.dsps)


def estimate_area(
    network: IntegerNetwork, arch: AnyArch | str, device: Device | str, *, loadable: bool = False
) -> Estimate:
    """Count the hardware that `build` would write, and price it in the cells of `device`."""
    unit, device = loadable_arch(arch) if loadable else parse_arch(arch), parse_device(device)
    bills, cycles, multipliers = counted(network, unit, device, loadable)
    delay = max(bill.delay for bill in bills.values()) + _REGISTER_NS[device.family]
    mhz = 1000 / delay / Unrolled().on(device).slowdown
    parts = {name: bill.resources() for name, bill in bills.items()}
    used = {name: part for name, part in parts.items() if part != Resources()}
    return Estimate(unit, device, used, mhz, cycles, multipliers)


def describe_area(
    network: IntegerNetwork, arch: AnyArch | str, device: Device | str, *, loadable: bool = False
) -> dict[str, Any]:
    """The estimate as plain data, under the names that a synthesis report has."""
    estimate = estimate_area(network, arch, device, loadable=loadable)
    return {
        "estimate": True,
        "arch": str(estimate.arch),
        "device": estimate.device.name,
        **asdict(estimate.resources),
        "available": asdict(estimate.device.resources),
        "fits": estimate.fits,
        "excess": estimate.excess,
        "parts": {name: asdict(part) for name, part in estimate.parts.items()},
        "multipliers": dict(zip(("dsp", "logic"), estimate.multipliers, strict=True)),
        "fmax_mhz": float(f"{estimate.mhz:.3g}"),
        "cycles_per_row": estimate.cycles_per_row,
        "rows_per_second": float(f"{estimate.rows_per_second:.3g}"),
    }
