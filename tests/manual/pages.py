"""The manual's pages, and the code that they show."""

import functools
import re
from dataclasses import dataclass

from support import program

DOCS = program.ROOT / "docs"
README = program.ROOT / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass
class Command:
    line: str
    shown_output: list[str]


def name_of(page):
    return str(page.relative_to(DOCS).with_suffix(""))


def blocks(page, language):
    return [code for name, code in FENCE.findall(page.read_text()) if name == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def commands(page, languages=("sh", "console")):
    """The lines of `sh` blocks, and those after a $ in `console` blocks, where the rest is output."""
    found = []
    for language, code in FENCE.findall(page.read_text()):
        for line in code.replace("\\\n", "").splitlines() if language in languages else []:
            if language == "sh" or line.startswith("$ "):
                found.append(Command(line.removeprefix("$ ").partition("  #")[0], []))
            else:
                found[-1].shown_output.append(line)
    return found


@functools.cache
def options_by_command():
    """The program's options, from its script for completion, which is made without the text of --help."""
    options = {}
    for line in program.run("completion", "fish").stdout.splitlines():
        if match := re.search(r"contains -- (\w+) .*? -l ([\w-]+)", line):
            options.setdefault(match[1], {"--help"}).add(f"--{match[2]}")
    return options
