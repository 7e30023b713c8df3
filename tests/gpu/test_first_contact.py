"""tests/gpu/run.sh, as far as it goes without a GPU."""

import os
import subprocess
import sys

import pytest

from support.program import ROOT

DEPS = ROOT / ".deps"


def first_contact(out, *parts, **variables):
    environment = os.environ | {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""} | variables
    subprocess.run([ROOT / "tests/gpu/run.sh", "--out", out, *parts], env=environment, check=False)
    lines = (out / "summary.txt").read_text().splitlines()[1:]
    return {line[21:].strip(): line[:12].strip() for line in lines}


@pytest.mark.slow
def test_it_builds_and_gives_each_check_a_verdict(tmp_path):
    compiler = str(DEPS / "build/bin/x86_64-conda-linux-gnu-g++")
    verdicts = first_contact(
        tmp_path / "out",
        "build",
        "check",
        SYNCYTE_GPU_BUILD=str(tmp_path / "build"),
        PATH=f"{DEPS}/cuda/bin:{DEPS}/build/bin:{os.environ['PATH']}",
        TORCH_ROOT=str(DEPS / "build"),
        LD_LIBRARY_PATH=f"{DEPS}/build/lib:{DEPS}/cuda/lib",
        CXX=compiler,
        CUDAHOSTCXX=compiler,
        CMAKE_BUILD_TYPE="Unoptimised",
    )
    assert (verdicts.pop("configure"), verdicts.pop("build")) == ("passed", "passed")
    assert {"gradients", "training"} < verdicts.keys()
    assert set(verdicts.values()) == {"FAILED"}
    log = (tmp_path / "out/checks.log").read_text()
    assert log.count("CUDA finds no GPU") + log.count("driver is too old") == len(verdicts)


@pytest.mark.slow
def test_the_pytorch_baseline_trains():
    words = [ROOT / "tests/gpu/plain_pytorch.py", "--device=cpu", "--blocks=1", "--modes=eager"]
    table = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True).stdout
    assert table.count("PyTorch, eager") == 2
