"""Unrolled networks."""

from macsim.arch.area.bill import Bill
from macsim.arch.devices import Device
from macsim.arch.spec import Unrolled
from macsim.arch.unrolled_size import rough_cells
from macsim.network import IntegerNetwork


def unrolled_parts(network: IntegerNetwork, arch: Unrolled, device: Device) -> dict[str, Bill]:
    bill, cells = Bill(device), rough_cells(network, device.family)
    bill.add("circuit", cells, cells / 2 * (arch.stages != 0))
    bill.path(0, 12, 12)
    return {"logic": bill}
