"""Area estimates beside synthesis: refit the cells' prices, and check them on other designs.

    python -m bench.estimates [fit|check] [--family ice40] [--route] [--yosys path]

`fit` prints the table for macsim/arch/area/bill.py. `check` uses the table as it stands, on designs
that no fit sees. Its exit status is 1 if logic cells or flip-flops are ever more than 15% out on
iCE40 or ECP5. Results are cached by the Verilog, so only changed designs are synthesized again.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator

import numpy as np

from bench.estimates_designs import Case, case, synthesized
from macsim.arch.area import estimate_area
from macsim.arch.area.bill import CELLS, Kind
from macsim.arch.area.estimate import counted
from macsim.arch.devices import Family, Resources

FITTING: dict[Family, range] = {"ice40": range(18), "ecp5": range(18), "xc7": range(6)}
CHECKING: dict[Family, range] = {
    "ice40": range(100, 110),
    "ecp5": range(100, 110),
    "xc7": range(100, 103),
}
TARGET = 0.15

#: The cells that each kind takes when built by hand, in the order of `CELLS`. Fits start there.
BY_HAND: dict[Family, tuple[float, ...]] = {
    "ice40": (1, 0.8, 1, 1.1, 2.5, 1.1, 1.5, 1, 1, 1),
    "ecp5": (1, 1.2, 1, 1.1, 2.5, 2.2, 1.1, 0, 1, 1),
    "xc7": (0.8, 0.5, 1, 0.8, 1.5, 1.5, 0.3, 0, 1, 1),
}
#: Doubling a price must save this much relative error, so that a rare kind cannot run wild.
_STIFFNESS = 0.12


def refit(family: Family, results: list[tuple[Case, Resources]]) -> dict[Kind, float]:
    """The prices with the least squared relative error."""
    kinds, start, rows = list(CELLS[family]), np.array(BY_HAND[family]), []
    for one, actual in results:
        bills = counted(one.network, one.arch, one.device, one.loadable)[0].values()
        rows.append([sum(bill.counts[k] for bill in bills) / actual.logic_cells for k in kinds])
    shares = np.vstack([np.array(rows) * start, _STIFFNESS * np.eye(len(kinds))])
    wanted = np.concatenate([np.ones(len(rows)), np.full(len(kinds), _STIFFNESS)])
    prices = start * np.linalg.lstsq(shares, wanted)[0]
    return dict(zip(kinds, prices.round(2).tolist(), strict=True))


def _error(estimated: float, actual: float) -> float:
    return (estimated - actual) / max(actual, 1)


def compare(
    family: Family, seeds: range, yosys: str, route: bool
) -> Iterator[tuple[Case, Resources, tuple[float, float]]]:
    """Print each design's row. Gives its errors in logic cells and in flip-flops."""
    print("| Network | Architecture | Device | Logic cells | Flip-flops | DSPs | RAMs | MHz |")
    for seed in seeds:
        one = case(seed, family)
        actual, mhz = synthesized(one, yosys, route)
        estimate = estimate_area(one.network, one.arch, one.device, loadable=one.loadable)
        guess = estimate.resources
        cells = _error(guess.logic_cells, actual.logic_cells)
        flip_flops = _error(guess.flip_flops, actual.flip_flops)
        print(
            f"| {one.name} | {one.arch} | {one.device} | {actual.logic_cells:,} ({cells:+.0%}) "
            f"| {actual.flip_flops:,} ({flip_flops:+.0%}) "
            f"| {actual.dsps} ({guess.dsps - actual.dsps:+}) "
            f"| {actual.block_rams} ({guess.block_rams - actual.block_rams:+}), "
            f"{actual.large_rams} ({guess.large_rams - actual.large_rams:+}) "
            f"| {f'{mhz:.0f} ({_error(estimate.mhz, mhz):+.0%})' if mhz else ''} |",
            flush=True,
        )
        yield one, actual, (cells, flip_flops)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", nargs="?", choices=("fit", "check"), default="check")
    parser.add_argument("--family", choices=list(CELLS), action="append")
    parser.add_argument("--route", action="store_true", help="also compare clock rates")
    parser.add_argument("--yosys", choices=("auto", "yowasp", "path"), default="auto")
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore")  # Random networks lose accuracy at 3 bits.
    for family in options.family or CELLS:
        seeds = (FITTING if options.job == "fit" else CHECKING)[family]
        results = list(compare(family, seeds, options.yosys, options.route))
        errors = np.abs([result[2] for result in results])
        for name, column in zip(("logic cells", "flip-flops"), errors.T, strict=True):
            print(f"{family}, {name}: mean error {column.mean():.1%}, worst {column.max():.1%}")
        if options.job == "fit":
            print(f'"{family}": {refit(family, [result[:2] for result in results])},')
        else:
            missed |= family != "xc7" and bool(errors.max() > TARGET)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
