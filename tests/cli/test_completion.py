"""Completion, in the real shells."""

import contextlib
import os
import pty
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest

from support import program

TOOLS = Path(sys.executable).parent
# What is typed, and what the line is after Tab.
CASES = {
    "tra": "train",
    "train --n-lat": "train --n-latent",
    "train --gene-likelihood z": "train --gene-likelihood zinb",
    "train --dispersion=gene-b": "train --dispersion=gene-batch",
    "train --early-stopping atl": "train --early-stopping atlas.h5ad",
    "train --gene-list atl": "train --gene-list atlas.h5ad",
    "train --n-latent atl": "train --n-latent atl",
    "de --mode ch": "de --mode change",
    "de --n-lat": "de --n-lat",
    "completion f": "completion fish",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "atlas.h5ad").touch()
    for shell, name in {"bash": "syncyte.bash", "zsh": "_syncyte", "fish": "syncyte.fish"}.items():
        (tmp_path / name).write_text(program.run("completion", shell).stdout)
    return tmp_path


def completed_in_terminal(words, start, folder):
    """Types each case, Tab and Return. `syncyte` is a function there that prints its arguments."""
    screen, terminal = pty.openpty()
    env = {"HOME": str(folder), "TERM": "dumb"}
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    shell = subprocess.Popen(
        words, env=env | {"PATH": "/usr/bin:/bin"}, cwd=folder, start_new_session=True, **streams
    )

    def type_in(line, pattern):
        os.write(screen, line.encode())
        shown = ""
        while not (found := re.search(pattern, shown, re.DOTALL)):
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 4096).decode()
        return found

    with contextlib.ExitStack() as stack:
        for undo in (shell.wait, shell.kill, lambda: os.close(screen), lambda: os.close(terminal)):
            stack.callback(undo)
        type_in(f"""syncyte() {{ printf '\\074%s\\076\\n' "$*"; }}; {start}; PS1=$'\\100ready'\n""", "@ready")
        return {typed: type_in(f"syncyte {typed}\t\n", "<(.*)>.*@ready")[1].rstrip("=") for typed in CASES}


def test_bash(folder):
    assert completed_in_terminal(["bash", "--norc", "-i"], "source syncyte.bash", folder) == CASES


@pytest.mark.parametrize("start", ["fpath+=$PWD; compinit -uD", "compinit -uD; source ./_syncyte"])
def test_zsh(start, folder):
    assert completed_in_terminal([TOOLS / "zsh", "-fi"], f"autoload compinit; {start}", folder) == CASES


def test_fish(folder):
    for typed, whole in CASES.items():
        script = f"function syncyte; end; source syncyte.fish; complete -C 'syncyte {typed}'"
        offered = subprocess.check_output(
            [TOOLS / "fish", "-Nc", script], cwd=folder, env={"HOME": str(folder)}, text=True
        )
        first = [line.split("\t")[0] for line in offered.splitlines()][:1]
        assert first == ([] if typed == whole else [whole.split()[-1]]), typed


def test_an_unknown_shell():
    assert "Give one of bash, zsh, fish" in program.refusal("completion", "tcsh")
    assert "No shell is given" in program.refusal("completion")
