"""report.html: its data, the scores that scib-metrics gives its sample, and the page in a browser."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.program import ROOT

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    "\"quoted\" 'twice' \\ &amp; ${x} @style@",
    "line\u2028separator",
    "🧬 Müller \u202eglia",
    "__proto__",
    '"the run\'s data"',
]

COLOURS_ON_CANVAS = """() => {
  const canvas = document.querySelector("canvas");
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const seen = new Set();
  for (let i = 0; i < pixels.length; i += 4) {
    if (pixels[i + 3] === 255) seen.add(`rgb(${pixels[i]}, ${pixels[i + 1]}, ${pixels[i + 2]})`);
  }
  return [...seen];
}"""


def data_of(run):
    page = (run.path / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page)[1])
    picture = data["picture"]
    for holder, names in [
        (picture, ["cells", "x", "y"]),
        *((each, ["codes"]) for each in picture["columns"]),
    ]:
        holder.update({name: [int(word) for word in holder[name].split()] for name in names})
    return data


def scib_scores(cases, folder, *flags):
    """Each case is a latent, batches and labels, where a label of -1 is none."""
    paths = [folder / f"case{i}.npz" for i in range(len(cases))]
    for path, (latent, batches, labels) in zip(paths, cases, strict=True):
        np.savez(path, latent=latent, batches=batches, labels=labels)
    # In a process of its own, because scvi-tools changes its ways where JAX can be imported.
    words = [sys.executable, ROOT / "tests/support/scib_scores.py", *flags, *paths]
    # Compiling would take far longer than these small cases do.
    quick = {"NUMBA_DISABLE_JIT": "1", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    env = os.environ | quick | {"PYTHONPATH": str(ROOT / ".deps/scores"), "JAX_PLATFORMS": "cpu"}
    return json.loads(subprocess.run(words, env=env, stdout=subprocess.PIPE, check=True).stdout)


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("there is no Chromium on the PATH")
    sys.path.append(str(ROOT / ".deps/browser"))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, timeout=300_000)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def drawn_entries(page):
    """The legend's names whose colours are in the picture."""
    colours = page.locator(".entries .swatch").evaluate_all(
        "(all) => all.map((s) => s.style.backgroundColor)"
    )
    drawn = set(page.evaluate(COLOURS_ON_CANVAS))
    return [
        name for name, colour in zip(texts(page, ".entries .name"), colours, strict=True) if colour in drawn
    ]


def wait_for_drawing(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


@contextlib.contextmanager
def opened(browser, run, width=1200):
    """The page, which must ask for nothing but itself, and raise no error and no dialog."""
    address = (run.path / "report.html").resolve().as_uri()
    requests, faults = [], []
    with browser.new_context(viewport={"width": width, "height": 900}, offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        for event in ["pageerror", "dialog"]:
            page.on(event, lambda fault: faults.append(str(fault)))
        page.goto(address)
        # The charts are drawn once the page is laid out.
        wait_for_drawing(page)
        assert not faults, faults
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not re.search(r"\b(NaN|undefined|null|Infinity)\b", page.locator("main").inner_html())
    assert requests == [address], requests
    assert not faults, faults
