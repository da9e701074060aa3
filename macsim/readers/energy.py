"""A user's energy table: a TOML file of `name = picojoules` lines."""

import os
import re
import tomllib

from macsim.arch.energy import EnergyTable
from macsim.errors import MacsimError
from macsim.readers.files import reading
from macsim.readers.typed import read_text

MAX_BYTES = 1 << 20


def read_energy_table(path: str | os.PathLike[str]) -> EnergyTable:
    """The default table, with the entries that the file names, in any letter case, replaced."""
    with reading(path) as file:
        text = read_text(file, MAX_BYTES, "an energy table")
        try:
            entries = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise MacsimError(f"it is not TOML: {error}; write lines such as dram = 640") from None
        known = ", ".join(EnergyTable.names())
        if not entries:
            raise MacsimError(f"it has no entries; write lines such as dram = 640, for {known}")
        prices = {}
        for key, price in entries.items():
            name = key.lower()
            try:
                if isinstance(price, dict):
                    raise MacsimError(f"the table has no sections; remove [{key}] and set {known}")
                if name not in EnergyTable.names():
                    raise MacsimError(f"unknown entry {key!r}; use {known}")
                if name in prices:
                    raise MacsimError(f"{name} is given twice; remove one")
                EnergyTable(**{name: price})
            except MacsimError as error:
                raise MacsimError(f"{_place(text, key)}{error}") from None
            prices[name] = price
        return EnergyTable(**prices)


def _place(text: str, key: str) -> str:
    # tomllib keeps no positions.
    match = re.search(rf"""^[ \t\["']*{re.escape(key)}["' \t]*[=.\]]""", text, re.MULTILINE)
    line = text.count("\n", 0, match.start()) + 1 if match else None
    return f"line {line}: " if line else ""
