"""Decides which of a table's columns are the model's inputs, and which holds the labels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from macsim.errors import MacsimError
from macsim.readers.cells import is_name, quoted
from macsim.readers.sheet import Sheet

# What pandas calls its index when it writes a table, and when it writes that table again.
_INDEX = re.compile(r"|unnamed: 0(\.[0-9]+)*", re.IGNORECASE)
_INDEX_NAMES = ("index", "id")
_LABEL_NAMES = ("labels", "target", "class", "y")


@dataclass(frozen=True)
class Columns:
    """Positions in a row: of each input, in the model's order, and of the label."""

    inputs: list[int]
    label: int | None
    features: tuple[str, ...] | None


def listing(names: Sequence[str]) -> str:
    shown = [*map(quoted, names)]
    return ", ".join(shown if len(shown) <= 8 else [*shown[:4], "...", *shown[-3:]])


def positions(names: Sequence[str], wanted: str) -> list[int]:
    """Where `wanted` is among `names`: spelled exactly or, failing that, in another case."""
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if _key(name) == _key(wanted)]


def choose_columns(
    sheet: Sheet, inputs: int | None, label: str | None, features: Sequence[str] | None
) -> Columns:
    # With no header, columns go by their numbers, counted from 1.
    names = sheet.header or [str(number + 1) for number in range(sheet.width)]
    used = _data_columns(sheet)
    labels = _label_column(names, used, label, features or ())
    chosen = [i for i in used if i != labels]
    if not chosen:
        raise MacsimError("it has no columns of inputs; add one for each of the model's inputs")
    if sheet.header:
        chosen = _without_extras(names, chosen, inputs, features or (), labels is not None)
    if labels is not None and not sheet.header:
        _check_first_label(sheet, labels)
    if inputs is not None and len(chosen) != inputs:
        aside = ["the labels"] * (labels is not None) + ["the unnamed ones"] * (used[0] > 0)
        besides = f" besides {' and '.join(aside)}" if aside else ""
        spare = labels is None and len(chosen) == inputs + 1
        raise MacsimError(
            f"it has {len(chosen)} column(s){besides}, but the model takes {inputs} input(s); "
            + _remedy(sheet, {i: names[i] for i in chosen}, features or (), spare)
        )
    given = {names[i] for i in chosen}
    if not sheet.header or (all(map(str.isdigit, given)) and given != set(features or ())):
        return Columns(chosen, labels, None)
    if features is not None:
        chosen = [chosen[i] for i in _order([names[i] for i in chosen], features)]
    return Columns(chosen, labels, tuple(names[i] for i in chosen))


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def _data_columns(sheet: Sheet) -> range:
    """All but the margin on the left: an index without a name, or empty columns."""
    if sheet.header:
        margin = [bool(_INDEX.fullmatch(name)) for name in sheet.header]
    else:
        margin = [not any(column) for column in zip(*sheet.sample, strict=False)]
        # One row is too little to tell an empty column from an empty cell.
        margin *= len(sheet.sample) > 1
    return range([*margin, False].index(False), sheet.width)


def _label_column(
    names: list[str], used: range, label: str | None, features: Sequence[str]
) -> int | None:
    if label is None and positions(features, "label"):
        return None
    found = positions(names, "label" if label is None else label)
    if len(found) > 1:
        raise MacsimError(
            f"columns {found[0] + 1} and {found[1] + 1} are both named {quoted(names[found[0]])}; "
            "rename the one that does not hold the labels"
        )
    if found or label is None:
        return found[0] if found else None
    if used and label in ("first", "last"):
        return used[0 if label == "first" else -1]
    raise MacsimError(
        f"it has no column {quoted(label)}; give --label one of {listing(names)}, or first or last"
    )


def _without_extras(
    names: list[str], chosen: list[int], inputs: int | None, features: Sequence[str], labelled: bool
) -> list[int]:
    """Leave out ids and remarks, where they can be neither an input nor the labels."""
    wanted = set(map(_key, features))
    named = [i for i in chosen if _key(names[i]) in wanted]
    first = _key(names[chosen[0]])
    indexed = first in _INDEX_NAMES and first not in wanted and len(chosen) - 1 == inputs
    if wanted and {_key(names[i]) for i in named} == wanted:
        return named if labelled or indexed else chosen
    return chosen[1:] if labelled and indexed else chosen


def _check_first_label(sheet: Sheet, column: int) -> None:
    """Refuse a header such as `400,410,species` that would pass for a row of data."""
    first, *rest = [row[column] for row in sheet.sample if len(row) > column] or [""]
    if is_name(first) and rest and not any(map(is_name, rest)):
        raise MacsimError(
            f"line {sheet.skip + 1} has {quoted(first)} where the other rows have numbers; "
            f"if it is the header, give --label {quoted(first)}"
        )


def _remedy(sheet: Sheet, names: dict[int, str], features: Sequence[str], spare: bool) -> str:
    """What to do about a wrong column count. `spare` says that one column may hold labels."""
    wanted, present = set(map(_key, features)), set(map(_key, names.values()))
    extra = [name for name in names.values() if _key(name) not in wanted]
    texts = [names[i] for i, cell in enumerate(sheet.sample[0]) if i in names and is_name(cell)]
    if spare:
        likely = extra if len(extra) == 1 else []
        likely += [name for name in names.values() if _key(name) in _LABEL_NAMES]
        likely += texts
        name = likely[0] if likely else names[max(names)]
        example = name if re.fullmatch(r"\w+", name) else quoted(name)
        return f"if one holds the labels, name it, as in --label {example}"
    if not wanted & present:
        if texts:
            return f"delete any that are not inputs, such as {listing(texts)}"
        return "give one column for each input, or check that this is the model's data"
    missing = [name for name in features if _key(name) not in present]
    return (
        f"add {listing(missing)}" if missing else f"delete {listing(extra) or 'the repeated ones'}"
    )


def _order(names: list[str], features: Sequence[str]) -> list[int]:
    """For each of the model's features, its place in `names`. Unknown names go by position."""
    for spell in (str, _key):
        given, wanted = list(map(spell, names)), list(map(spell, features))
        place = {name: i for i, name in enumerate(given)}
        if len(place) == len(given) and place.keys() == set(wanted):
            return [place[name] for name in wanted]
    known = set(wanted)
    for i, name in enumerate(given):
        if name in known and name != wanted[i]:
            missing = [feature for feature in features if _key(feature) not in place]
            raise MacsimError(
                f"the model expects {quoted(features[i])} where the table has {quoted(names[i])}, "
                "and the names do not settle the order; name the columns after the model's "
                f"features, including {listing(missing or features)}"
            )
    return list(range(len(names)))
