"""SIGKILL at any moment leaves nothing behind, and costs only time."""

import contextlib
import random
import time

import psutil
import pytest

from support import faults, program
from support.program import train

# Streaming packs the input first, so the scratch folder is in use too.
OPTIONS = {
    "batch_key": "batch",
    "n_hidden": 32,
    "max_epochs": 2,
    "early_stopping": True,
    "threads": 1,
    "checkpoint_every": "0.05s",
    "resume": True,
}
PHASES = ["^", "Streaming needs|Loaded", "Schedule", "Epoch 1/", "Epoch 2/", "Trained"]
LAYOUTS = [(2, "replicate"), (2, "stream"), ((1, 1), "shard"), ((2, 1), "stream")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return program.simulate(tmp_path_factory.mktemp("data") / "data.h5ad", cells=6000, genes=300)


@pytest.fixture(scope="module")
def unbroken_runs():
    return {}


def janitors():
    return [
        each for each in psutil.process_iter(["cmdline"]) if "syncyte-janitor" in (each.info["cmdline"] or [])
    ]


def kill_and_resume(seed, data, unbroken_runs, folder, request):
    """Returns whether the kill cut the run short."""
    ranks, placement = layout = LAYOUTS[seed % len(LAYOUTS)]
    if isinstance(ranks, tuple):
        request.getfixturevalue("hosts")
    scratch, shared = folder / "scratch", folder / "shm"
    scratch.mkdir()
    shared.mkdir()
    options = OPTIONS | {"ranks": ranks, "placement": placement, "scratch": scratch}
    options["env"] = {"OMPI_MCA_osc_sm_backing_directory": str(shared)}
    if layout not in unbroken_runs:
        unbroken_runs[layout] = train(data, folder / "unbroken", **options)
    unbroken = unbroken_runs[layout]

    chance = random.Random(seed)
    out = folder / "run"
    with faults.training(data, out, **options) as job:
        phase = PHASES[seed // len(LAYOUTS) % len(PHASES)]
        job.wait_for(phase)
        if phase == "^" and isinstance(ranks, tuple):
            # Until a rank exists, all there is on another host is Open MPI's daemon, which misses a death of
            # its launcher in the middle of their handshake.
            faults.wait_until(job.ranks)
        time.sleep(chance.uniform(0, 0.6 if phase == "^" else 0.03))
        # On namespace hosts the launcher takes the place of the script that made them.
        victim = chance.choice([job.process, *job.ranks().values()])
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()
        was_cut_short = job.wait(10) != 0 and not (out / "run.json").exists()

    def is_clean():
        watched = [word for janitor in janitors() for word in janitor.info["cmdline"]]
        left = [*scratch.iterdir(), *shared.iterdir(), *out.glob("*.partial")]
        return not left and not any(str(folder) in word for word in watched)

    faults.wait_until(is_clean, 10)
    for name in ["latent.h5ad", "model.h5", "model.pt"]:
        assert not (out / name).exists() or (out / name).read_bytes() == (unbroken.path / name).read_bytes()
    faults.assert_same_files(train(data, out, **options), unbroken)
    return was_cut_short


@pytest.mark.parametrize("seed", [2, 4, 5, 13, 14, 16])
def test_a_killed_job_resumes_bit_for_bit(seed, data, unbroken_runs, tmp_path, request):
    # A kill that comes after the end proves nothing, so later seeds of the same layout and phase follow it.
    for attempt in range(seed, seed + 10 * len(LAYOUTS) * len(PHASES), len(LAYOUTS) * len(PHASES)):
        (tmp_path / str(attempt)).mkdir()
        if kill_and_resume(attempt, data, unbroken_runs, tmp_path / str(attempt), request):
            return
    pytest.fail("every kill came too late")


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 200, 20))
def test_two_hundred_kills(first_seed, data, unbroken_runs, tmp_path, request):
    hits = 0
    for seed in range(first_seed, first_seed + 20):
        (tmp_path / str(seed)).mkdir()
        hits += kill_and_resume(seed, data, unbroken_runs, tmp_path / str(seed), request)
    assert hits >= 15


@pytest.mark.usefixtures("hosts")
def test_ranks_that_lose_a_peer_wait_for_the_launcher_to_end_them(data, tmp_path):
    """If they abort at once, Open MPI's launcher hangs in one job of about a hundred."""
    options = OPTIONS | {"ranks": (3, 1), "max_epochs": 10_000, "early_stopping": False}
    with faults.training(data, tmp_path / "run", **options) as job:
        job.wait_for("Epoch 1/")
        victim = job.ranks()[3]
        # Unread messages make its death reset the connections, which the others then see at once.
        victim.suspend()
        time.sleep(0.2)
        victim.kill()
        assert job.wait(10) != 0
    said = job.log.read_text() + job.errors.read_text()
    assert "Socket closed" not in said or "Delaying for" in said


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_that_ends_leaves_nothing_in_dev_shm(ranks, small, tmp_path):
    prefix = faults.with_tmpfs("/dev/shm", "256m")
    prefix += ["sh", "-c", '"$@" && echo "left: [$(ls -A /dev/shm)]"', "-"]
    assert "left: []" in train(small, tmp_path / "run", ranks=ranks, prefix=prefix, max_steps=1).stdout


@pytest.mark.parametrize("epochs", [pytest.param(300, marks=pytest.mark.slow), 40])
def test_memory_and_open_files_stay_flat(epochs, data, tmp_path):
    def use():
        ranks = job.ranks().values()
        # The least of several looks, because a checkpoint holds a file and a buffer for a moment.
        looks = [
            time.sleep(0.005) or [(rank.memory_info().rss, rank.num_fds()) for rank in ranks]
            for _ in range(30)
        ]
        return [
            min(values)
            for looks_at_rank in zip(*looks, strict=True)
            for values in zip(*looks_at_rank, strict=True)
        ]

    options = OPTIONS | {
        "max_epochs": 100_000,
        "early_stopping_patience": 100_000,
        "checkpoint_every": "0.3s",
    }
    with faults.training(data, tmp_path / "run", ranks=2, **options) as job:
        job.wait_for("Epoch 10/")
        faults.wait_until((tmp_path / "run/checkpoint.previous.h5").exists)
        early = use()
        reached = job.log.read_text().count("Epoch ")
        faults.wait_until(lambda: job.log.read_text().count("Epoch ") >= reached + epochs, 600)
        assert use() == pytest.approx(early, rel=0.01)
