"""The README and the HTML report of a build's folder."""

import re

import jinja2

from macsim import __version__
from macsim.flow.summary import Report
from macsim.report.section import Section
from macsim.report.wording import over_budget, sections, verdict


def _markdown(text: object) -> str:
    """`text` as it must be written to stay text in a Markdown table."""
    return re.sub(r"[^\w .,:/+-]|_(?!\w)|(?<!\w)_", lambda found: f"&#{ord(found[0])};", str(text))


def render(
    readme: str, report: Report, interface: Report, shown: list[Section], warning: str = ""
) -> dict[str, str]:
    """Both pages, by file name. `readme` names the README's template."""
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
        "sections": shown,
        "verdict": verdict(report),
        "warning": warning,
        "version": __version__,
    }
    names = {"README.md": readme, "report.html": "report.html"}
    return {
        name: templates.get_template(f"{source}.jinja").render(context)
        for name, source in names.items()
    }


def pages(report: Report, interface: Report) -> dict[str, str]:
    warning = "" if report["within_budget"] else over_budget(report)
    return render("README.md", report, interface, sections(report), warning)
