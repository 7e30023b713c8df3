"""What the program shows."""

import contextlib
import os
import pty
import re

import pytest

from support import program


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_gets_a_bar_and_a_log_gets_lines(ranks, atlas, tmp_path):
    arguments = ["train", atlas, "--max-steps=600", "--out", tmp_path / "run", "--overwrite"]
    screen, terminal = pty.openpty()
    shown = b""
    with program.started(program.command(*arguments, ranks=ranks), {"TERM": "xterm"}, stdout=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):
            while text := os.read(screen, 4096):
                shown += text
    assert re.search(r"\rTraining .*\d+%, epoch \d/\d, ELBO [\d.]+, [\d,]+ cells/s, .* left", shown.decode())
    assert b"Epoch 1/" not in shown

    log = program.run(*arguments, ranks=ranks, env={"TERM": "xterm"}).stdout
    assert "\x1b" not in log
    assert log.count("Epoch 1/") == log.count("Loaded") == log.count("Schedule") == 1


def test_quiet_prints_nothing(small, tmp_path):
    run = program.train(small, tmp_path / "run", max_epochs=1, quiet=True)
    assert run.stdout + run.stderr == ""


@pytest.mark.parametrize("name", ["train", "inspect", "pack", "simulate"])
def test_help_has_examples_and_the_manual_has_every_option(name):
    text = program.run(name, "--help").stdout
    assert f"  syncyte {name} " in text
    manual = "".join(page.read_text() for page in (program.ROOT / "docs").glob("*.md"))
    options = set(re.findall(r"--[a-z-]+", text))
    assert len(options) > 8
    assert options - set(re.findall(r"--[a-z-]+", manual)) == set()


def test_an_unknown_command():
    assert 'Did you mean "train"' in program.refusal("trian", ranks=2)
