"""An MkDocs hook that writes the reference of commands and options from the program's own --help."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from mkdocs.exceptions import PluginError

BIN = Path(os.environ.get("SYNCYTE_BIN", Path(__file__).resolve().parents[2] / "build/bin"))
MARK = "<!-- syncyte --help -->"
# An option, the name of any value, and a description that may go on over further, deeper lines.
OPTION = re.compile(r"^  (--\S+(?: \S+)?)(.*(?:\n {3,}.*)*)\n?", re.MULTILINE)


def help_of(program: str, *command: str) -> str:
    try:
        words = [str(BIN / program), *command, "--help"]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise PluginError(f"The manual needs the built program: {error}. Run jobs/setup.sh docs.") from error


def as_markdown(text: str) -> str:
    """Plain text on one line, with the options that it names set as code."""
    parts = re.split(r"(--[a-z0-9-]+)", " ".join(text.split()))
    return "".join(
        f"`{part}`" if i % 2 else re.sub(r"[\\`*_\[\]|]", r"\\\g<0>", part).replace("<", "&lt;")
        for i, part in enumerate(parts)
    )


def option_table(lines: str) -> str:
    if unread := OPTION.sub("", lines).strip():
        raise PluginError(f"This part of the program's help is not a list of options: {unread}")
    rows = [f"| `{name}` | {as_markdown(meaning)} |" for name, meaning in OPTION.findall(lines)]
    return "\n".join(["| Option | Meaning |", "| --- | --- |", *rows])


def command_section(name: str) -> Iterator[str]:
    # The last paragraph says how options are written, which the page's own text covers.
    usage, summary, examples, *groups, _ = help_of("syncyte", name).strip().split("\n\n")
    yield f"## syncyte {name}"
    yield as_markdown(summary)
    yield f"```text\n{usage.removeprefix('Usage: ')}\n```"
    yield "For example:"
    yield "```sh\n" + "\n".join(line[2:] for line in examples.splitlines()[1:]) + "\n```"
    for group in groups:
        if not group.startswith(" "):
            heading, group = group.split(":\n", 1)
            yield f"#### {heading}"
        yield option_table(group)


def reference() -> Iterator[str]:
    commands = help_of("syncyte").split("Commands:\n")[1].split("\n\n")[0]
    for line in commands.splitlines():
        yield from command_section(line.split()[0])
    yield "## syncyte-launch"
    yield f"```text\n{help_of('syncyte-launch').strip()}\n```"


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARK, "\n\n".join(reference())) if MARK in markdown else markdown
