import html
import json
import os
import re
import subprocess

import numpy as np
import pytest

from macsim import Format, Mac, MacsimError
from macsim.arch import VectorSchedule
from macsim.cycle import Trace, run_vector
from macsim.cycle.systolic import run_gemm
from macsim.report.stepper import MARK, most_clocks, stepper_page
from tests.networks import network, rows_for

TITLE = '</title><b id="injected">a & b</b>'

# Added to a page, this works its controls and leaves what it saw in place of the body.
DRIVER = """<script>(async () => {
  const press = key => document.dispatchEvent(new KeyboardEvent("keydown", {key}));
  const all = selector => [...document.querySelectorAll(selector)];
  const read = e => e.querySelector("b")?.textContent ?? (e.matches(".on") ? "1" : "0");
  const look = () => ({
    clock: byId("clock").textContent,
    codes: Object.fromEntries(all("[data-signal]").map(e => [e.dataset.signal, read(e)])),
    changed: all(".changed").map(e => e.dataset.signal),
  });
  const seen = {title: all("h1")[0].firstChild.textContent, steps: [look()]};
  while (slider.value !== slider.max) { press("ArrowRight"); seen.steps.push(look()); }
  byId("back").click();
  seen.back = look();
  slider.value = 9;
  slider.dispatchEvent(new Event("input"));
  seen.slid = look();
  press(" ");
  await new Promise(done => setTimeout(done, 1700));
  byId("play").click();
  await new Promise(done => setTimeout(done, 1700));
  seen.played = look();
  byId("radix").value = "16";
  byId("radix").dispatchEvent(new Event("change"));
  seen.hex = look();
  all("input[value=acc]")[0].click();
  seen.hidden = all("[hidden]").map(e => e.dataset.signal);
  seen.overflows = document.documentElement.scrollWidth > innerWidth;
  byId("fit").click();
  seen.spare = all("main")[0].scrollWidth - all("main")[0].clientWidth;
  document.body.textContent = JSON.stringify(seen);
})()</script>"""


def gemm_trace(arch, format="s4", window=range(3, 30)):
    rng, top = np.random.default_rng(0), Format.parse(format).max
    x, w = rng.integers(-top, top, (5, 4)), rng.integers(-top, top, (4, 7))
    return run_gemm(x, w, Mac(format, format), arch, trace=window).trace


def vector_trace(arch):
    schedule = VectorSchedule(network("relu"), arch)
    return run_vector(schedule, rows_for(schedule.network), trace=range(3, 30)).trace


def in_chromium(tool, folder, page):
    (folder / "page.html").write_text(page + DRIVER, encoding="utf-8")
    options = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --window-size=500,800 "
        "--virtual-time-budget=5000 --dump-dom"
    )
    flags = options.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    places = [f"--user-data-dir={folder / 'profile'}", (folder / "page.html").as_uri()]
    done = subprocess.run(
        [tool("chromium"), *flags, *places], capture_output=True, text=True, timeout=120, check=True
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.S)[1]))


@pytest.mark.parametrize(
    ("arch", "make"),
    [
        ("systolic:2x6:os", lambda arch: gemm_trace(arch, "s30")),  # Past a double's 53 bits.
        ("systolic:3x2:ws", gemm_trace),
        ("vector:3x2", vector_trace),
    ],
    ids=["os", "ws", "vector"],
)
def test_a_browser_shows_every_signal_on_every_clock(tool, tmp_path, arch, make):
    trace = make(arch)
    seen = in_chromium(tool, tmp_path, stepper_page(arch, trace, TITLE))
    steps = dict(zip(trace.clocks, seen["steps"], strict=True))
    for at, (clock, step) in enumerate(steps.items()):
        assert step["clock"] == f"Clock {clock}"
        assert step["codes"] == {name: str(trace[name][at]) for name in trace.signals}
        changed = {name for name in trace.signals if at and trace[name][at] != trace[name][at - 1]}
        assert set(step["changed"]) == changed
    assert seen["back"] == seen["steps"][-2]
    assert (seen["slid"], seen["played"]) == (steps[9], steps[12])
    for name, (format, codes) in trace.signals.items():
        assert int(seen["hex"]["codes"][name], 16) == int(codes[12 - 3]) % 2**format.bits
    assert seen["hidden"] == [name for name in trace.signals if name.endswith("_acc")]
    assert seen["title"].strip() == TITLE
    assert not seen["overflows"]
    assert seen["spare"] <= 2


def test_a_page_needs_no_other_file_and_keeps_text_as_text():
    page = stepper_page("systolic:2x2:is", gemm_trace("systolic:2x2:is"), TITLE)
    assert MARK in page[:256]
    assert not re.search(r"src=|href=|url\(|@import|://", page)
    assert "<b id=" not in page


def test_limits():
    trace = gemm_trace("systolic:2x2:ws")
    with pytest.raises(MacsimError, match="272 cells"):
        most_clocks("systolic:17x16:ws")
    with pytest.raises(MacsimError, match="from 1 to 390"):
        stepper_page("systolic:16x16:ws", Trace(range(391), {}), "")
    with pytest.raises(MacsimError, match="lacks some cells"):
        stepper_page("systolic:3x2:ws", trace, "")
