"""How a command ends: its report on stdout, and an error if a check failed."""

import json
from collections.abc import Sequence

from macsim.errors import CheckFailed
from macsim.flow.summary import Report
from macsim.report.terminal import say, show
from macsim.report.wording import Section, over_budget, sections, verdict


def finish(
    report: Report,
    as_json: bool,
    written: Sequence[str] = (),
    *,
    more: Sequence[Section] = (),
    budget: bool = False,
) -> None:
    """`written` has a line for each output. With `budget`, too great a loss is a failure."""
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        for section in (*sections(report), *more):
            show(section)
        if report.get("verified"):
            say(verdict(report), "bold green")
        for line in written:
            say(line)
    if not report.get("verified", True):
        raise CheckFailed(verdict(report))
    if budget and not report["within_budget"]:
        raise CheckFailed(over_budget(report))
