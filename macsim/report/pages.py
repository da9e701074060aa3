"""The README and the HTML report of a build's folder."""

import re

import jinja2

from macsim import __version__
from macsim.flow.summary import Report
from macsim.report.wording import over_budget, sections, verdict


def _markdown(text: object) -> str:
    """`text` as it must be written to stay text in a Markdown table."""
    return re.sub(r"[^\w .,:/+-]|_(?!\w)|(?<!\w)_", lambda found: f"&#{ord(found[0])};", str(text))


def pages(report: Report, interface: Report) -> dict[str, str]:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("macsim.report"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["markdown"] = _markdown
    context = interface | {
        "report": report,
        "sections": sections(report),
        "verdict": verdict(report),
        "warning": "" if report["within_budget"] else over_budget(report),
        "version": __version__,
    }
    names = ("README.md", "report.html")
    return {name: templates.get_template(f"{name}.jinja").render(context) for name in names}
