"""What the program shows."""

import contextlib
import json
import os
import pty
import re
from pathlib import Path

import pytest

from support import program


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_terminal_gets_a_bar_and_a_log_gets_lines(ranks, atlas, tmp_path):
    arguments = [
        "train",
        atlas,
        "--max-steps=600",
        "--threads=1",
        "--report=false",
        "--out",
        tmp_path / "run",
        "--overwrite",
    ]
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
def test_help_has_examples(name):
    text = program.run(name, "--help").stdout
    assert f"  syncyte {name} " in text
    assert len(set(re.findall(r"--[a-z-]+", text))) > 8


def test_an_unknown_command():
    assert 'Did you mean "train"' in program.refusal("trian", ranks=2)


def test_progress_as_json_counts_the_steps(small, tmp_path):
    run = program.train(small, tmp_path / "run", max_steps=7, progress="json", ranks=2)
    events = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    training = [event for event in events if event["activity"] == "Training"]
    assert (training[0]["done"], training[-1]["done"]) == (1, 7)
    assert {event["total"] for event in training} == {7}
    assert set(training[0]) == {"activity", "done", "total", "cells_per_second", "detail"}


def test_the_version_agrees_with_a_runs_record(small, tmp_path):
    versions = program.train(small, tmp_path / "run", max_steps=1).facts["versions"]
    lines = program.run("--version", ranks=2).stdout.splitlines()
    assert lines[0] == f"syncyte {versions['syncyte']}"
    assert lines[1].startswith("Engines: cpu, torch")
    assert lines[2:4] == [f"MPI: {versions['mpi']}", f"HDF5: {versions['hdf5']}"]
    flags = Path("/proc/cpuinfo").read_text().split()
    assert lines[4].split()[1] == ("avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "sse4")
