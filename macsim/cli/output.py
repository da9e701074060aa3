"""How a command ends: its report on stdout, and an error if a check failed."""

import json
from collections.abc import Callable, Sequence

from macsim.errors import CheckFailed
from macsim.flow.summary import Report
from macsim.report.section import Section
from macsim.report.terminal import say, show
from macsim.report.wording import failure, over_budget, sections, verdict


def finish(
    report: Report,
    as_json: bool,
    written: Sequence[str] = (),
    *,
    more: Sequence[Section] = (),
    budget: bool = False,
) -> None:
    """`written` has a line for each output. With `budget`, too great a loss is a failure."""
    conclude(report, as_json, lambda: (*sections(report), *more), written)
    if budget and not report["within_budget"]:
        raise CheckFailed(over_budget(report))


def conclude(
    report: Report,
    as_json: bool,
    body: Callable[[], Sequence[Section | str]],
    written: Sequence[str],
) -> None:
    """`body` gives the tables and sentences that stand for the report when it is not JSON."""
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        for part in body():
            if isinstance(part, Section):
                show(part)
            else:
                say(part)
        if report.get("verified"):
            say(verdict(report), "bold green")
        for line in written:
            say(line)
    if cause := failure(report):
        raise CheckFailed(cause)
