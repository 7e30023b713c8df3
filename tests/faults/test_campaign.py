"""Seeded faults over all commands. A result is right or absent, and nothing crashes, hangs or is lost."""

import contextlib
import functools
import json
import random
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass

import anndata
import numpy as np
import psutil
import pytest

from support import faults, program

FIT = ["--max-epochs=3", "--checkpoint-every=0.03s", "--report=false"]
COMMANDS = {
    "train": ["--batch-key=batch", "--n-hidden=32", *FIT],
    "annotate": ["MODEL", "--labels-key=cell_type", *FIT],
    "map": [
        "MODEL",
        "--batch-key=library",
        "--reference-latent=MODEL",
        "--labels-key=cell_type",
        "--n-neighbors=3",
        *FIT,
    ],
    "embed": ["MODEL", "--normalized"],
    "de": ["MODEL", "--groupby=batch", "--n-samples-overall=500"],
    "pseudobulk": ["--groupby=library,cell_type"],
    "genes": ["--n-top-genes=50"],
    "pack": [],
    "simulate": ["--cells=8000", "--genes=200"],
    "inspect": ["--json"],
    "doublets": ["MODEL", "--sample-key=cell_type", "--max-epochs=3", "--checkpoint-every=0s"],
}
RUNS = ["train", "annotate", "map", "doublets"]
FORMS = ["h5ad", "zarr", "pack"]


class World:
    """Two versions of the data in every form, the second reordered, and their clean results."""

    def __init__(self, folder):
        self.folder = folder
        first = anndata.read_h5ad(
            program.simulate(folder / "cells.h5ad", cells=4000, genes=200, cell_types=4)
        )
        for version, adata in enumerate([first, first[np.random.default_rng(0).permutation(4000)].copy()]):
            adata.write_h5ad(self.data(version, "h5ad"))
            adata.write_zarr(self.data(version, "zarr"))
            program.run("pack", self.data(version, "h5ad"), "--out", self.data(version, "pack"))
        options = {
            "batch_key": "batch",
            "preset": "reference",
            "n_hidden": 32,
            "max_epochs": 1,
            "report": False,
        }
        self.model = program.train(self.data(0, "h5ad"), folder / "model", **options).path
        self.clean = functools.cache(self.run_cleanly)

    def data(self, version, form):
        return self.folder / f"version{version}.{form}"

    def run_cleanly(self, case, version):
        """The output's path, the result, and the seconds that it took."""
        out = self.folder / f"{case.command}-{case.form}-{case.ranks}-{version}"
        start = time.perf_counter()
        said = program.run(*case.words(out, version), ranks=case.ranks).stdout
        return out, case.result(out, said), time.perf_counter() - start


@dataclass(frozen=True)
class Case:
    world: World
    command: str
    form: str
    ranks: int

    def words(self, out, version=0, data=None, again="--overwrite"):
        words = [word.replace("MODEL", str(self.world.model)) for word in COMMANDS[self.command]]
        words.append(
            f"--seed={version}" if self.command == "simulate" else data or self.world.data(version, self.form)
        )
        return [
            self.command,
            *words,
            "--threads=1",
            *([] if self.command == "inspect" else [again, "--out", out]),
        ]

    def result(self, out, said=""):
        if self.command == "inspect":
            return json.loads(said)["data_identity"]
        files = (
            [out / name for name in ["latent.h5ad", "model.h5", "model.pt"]]
            if self.command in RUNS
            else [out]
        )
        return [file.read_bytes() for file in files if file.exists()]

    def expected(self, version):
        return self.world.clean(self, version)[1]

    def moment(self, chance):
        return chance.uniform(0, self.world.clean(self, 0)[2])

    @property
    def again(self):
        return "--resume" if self.command in RUNS else "--overwrite"


def one_error(said):
    errors = [line for line in said.splitlines() if not line.startswith("syncyte: warning: ")]
    assert len(errors) == 1, said
    assert errors[0].startswith("syncyte: error: "), said
    return errors[0]


def is_litter(hidden):
    """A kill in the instant between the making of a lock and the start of its janitor leaves that, empty."""
    with contextlib.suppress(FileNotFoundError):
        return hidden.suffix != ".lock" or hidden.stat().st_size > 0


def kill(case, chance, folder):
    out = folder / "out"
    if case.command not in RUNS:
        shutil.copy(case.world.clean(case, 1)[0], out)
    words = case.words(out, again=case.again)
    number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    delay = case.moment(chance)
    with faults.running(words, folder, case.ranks) as job:
        time.sleep(delay)
        with contextlib.suppress(psutil.NoSuchProcess):
            chance.choice([job.process, *job.ranks().values()]).send_signal(number)
        status = job.wait(30)
    faults.wait_until(lambda: not any(map(is_litter, folder.rglob(".*"))), 10)
    if case.command in RUNS:
        assert all(part in case.expected(0) for part in case.result(out))
        had_checkpoint = any(out.glob("checkpoint*"))
        said = program.run(*words, ranks=case.ranks).stdout
        assert not had_checkpoint or "Resuming" in said or "was finished" in said
    assert case.result(out) in [
        case.expected(0),
        *([case.expected(1)] if status and case.command not in RUNS else []),
    ]
    return status != 0


def full_disk(case, chance, folder):
    disk = folder / "disk"
    disk.mkdir()
    size = int(
        subprocess.run(["du", "-sk", case.world.clean(case, 0)[0]], capture_output=True).stdout.split()[0]
    )
    kilobytes = 4 + int(chance.uniform(0, 2.5 if case.command in RUNS else 1.2) * size)
    # The command, and after a failure the same again with room.
    script = """
        cd "$0/.." && "$@" >first.log; echo $? >status; ls -A "$0" "$0/out" >left 2>/dev/null
        [ "$(cat status)" = 0 ] || { mount -o remount,size=200m "$0" && "$@"; } && cp -r "$0/out" .
    """
    prefix = [*faults.with_tmpfs(disk, f"{kilobytes}k"), "sh", "-c", script, str(disk)]
    result = program.run(
        *case.words(disk / "out", again=case.again), ranks=case.ranks, prefix=prefix, timeout=60
    )
    assert case.result(folder / "out") == case.expected(0)
    status, left = int((folder / "status").read_text()), (folder / "left").read_text().split()
    assert not [name for name in left if name.startswith(".")]
    if status != 0:
        assert status in [1, 2], result.stderr
        assert "room" in one_error(result.stderr)
        assert "out" not in left or (case.command in RUNS and "latent.h5ad" not in left)
        assert "Trained" not in (folder / "first.log").read_text() or "was finished" in result.stdout
    return status != 0


def changed_input(case, chance, folder):
    data, out = folder / f"data.{case.form}", folder / "out"
    copy = functools.partial(shutil.copytree, dirs_exist_ok=True) if case.form == "zarr" else shutil.copyfile
    copy(case.world.data(0, case.form), data)
    way, delay = chance.choice(["in place", "moved"]), case.moment(chance)
    copy(case.world.data(1, case.form), folder / "new")
    with faults.running(case.words(out, data=data), folder, case.ranks) as job:
        # Most of a short job is its start, so half of the changes are aimed just after it takes its lock.
        if case.command != "inspect" and chance.random() < 0.5:
            faults.wait_until(
                lambda: any(folder.rglob("*.lock")) or job.process.poll() is not None, pause=0.001
            )
            delay = chance.uniform(0, 0.04)
        time.sleep(delay)
        was_loaded = "Loaded" in job.log.read_text()
        if case.form == "zarr":
            shutil.rmtree(data)
        copy(folder / "new", data) if way == "in place" else (folder / "new").replace(data)
        status = job.wait(30)
    if status == 0:
        assert case.result(out, job.log.read_text()) in [case.expected(0), case.expected(1)]
    else:
        assert (status, was_loaded, out.exists()) == (2, False, False), job.errors.read_text()
        assert data.name in one_error(job.errors.read_text())
    return status != 0


def rival(case, chance, folder):
    out, delay = folder / "out", case.moment(chance)
    with faults.running(case.words(out, 0), folder, case.ranks) as first:
        time.sleep(delay)
        # The second waits two seconds for the lock, so a first that is held for longer has it refused.
        held = list(first.ranks().values()) if chance.random() < 0.15 else []
        for process in held:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
        with faults.running(case.words(out, 1), folder, case.ranks) as second:
            was_running = first.process.poll() is None
            second.wait(30)
            for process in held:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()
            first.wait(30)
    winners = [version for version, job in enumerate([first, second]) if job.process.returncode == 0]
    assert case.result(out) in [case.expected(version) for version in winners]
    for job in [first, second]:
        assert job.process.returncode == 0 or "in use by another job" in one_error(job.errors.read_text())
    assert not list(folder.rglob(".*"))
    return was_running


# `inspect` writes no file, and `simulate` reads none.
PAIRS = [
    (fault, command)
    for command in COMMANDS
    for fault in [kill, full_disk, changed_input, rival]
    if (command != "inspect" or fault == changed_input) and (command != "simulate" or fault != changed_input)
]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


def strike(seed, world, folder):
    """Returns whether the fault met the job."""
    chance = random.Random(seed)
    fault, command = PAIRS[seed % len(PAIRS)]
    case = Case(world, command, chance.choice(FORMS), chance.choice([1, 2]))
    (folder := folder / str(seed)).mkdir()
    print(seed, fault.__name__, command, case.form, case.ranks, end=" ")
    print(has_met := fault(case, chance, folder))
    shutil.rmtree(folder)
    return has_met


@pytest.mark.parametrize("seed", [0, 5, 10, 15, 17, 22, 24, 31, 36])
def test_a_few_faults(seed, world, tmp_path):
    # A fault may come too late, so later seeds of the same kind follow until one has met its job.
    assert any(strike(seed + again * len(PAIRS), world, tmp_path) for again in range(60))


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 1000, 50))
def test_a_thousand_faults(first_seed, world, tmp_path):
    assert sum(strike(seed, world, tmp_path) for seed in range(first_seed, first_seed + 50)) >= 20
