"""The manual builds as a site, with its links checked and the program's help in it."""

import html
import os
import re
import subprocess

import pytest

from manual import pages
from support import program

MKDOCS = program.ROOT / ".deps/docs/bin/mkdocs"


def build(site, *options):
    words = [MKDOCS, "build", "--strict", "--site-dir", site, *options]
    env = os.environ | {"SYNCYTE_BIN": str(program.BIN)}
    return subprocess.run(words, cwd=program.ROOT, env=env, capture_output=True, text=True, check=False)


def test_the_site_builds_and_has_every_option_of_every_command(tmp_path):
    result = build(tmp_path)
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "reference/commands.html").read_text()
    sections = dict(re.findall(r'<h2 id="syncyte-(\w+)"(.*?)(?=<h2|</article)', page, re.DOTALL))
    assert len(pages.options_by_command()) > 10
    for command, options in pages.options_by_command().items():
        rows = dict(re.findall(r"<td><code>(--[\w-]+).*?</td>\s*<td>(.*?)</td>", sections[command]))
        assert set(rows) == options - {"--help"}, command
        printed = " ".join(program.run(command, "--help").stdout.split())
        for option, meaning in rows.items():
            assert meaning, (command, option)
            assert html.unescape(re.sub("</?code>", "", meaning)) in printed, (command, option)


@pytest.mark.slow
def test_a_broken_link_or_anchor_fails_the_build(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/index.md").write_text("# A page\n\n[One](absent.md) and [two](index.md#absent).\n")
    config = tmp_path / "mkdocs.yml"
    config.write_text(f"INHERIT: {program.ROOT / 'mkdocs.yml'}\nhooks: []\nnav: [index.md]\n")
    result = build(tmp_path / "site", "--config-file", config)
    assert result.returncode == 1
    assert "2 warnings" in result.stdout + result.stderr


def anchors_on_github(page):
    headings = re.findall(r"^#+ (.*)", pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_in_the_repository_too():
    """GitHub shows the README and the pages without what the site's build adds."""
    links = [
        (page, *link)
        for page in [pages.README, *pages.PAGES]
        for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', pages.prose(page))
    ]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors_on_github(target), (page.name, path, anchor)
