"""Checkpoints, stopping and going on."""

import os
import shutil
import signal

import h5py
import numpy as np
import pytest

from support import faults, inputs, program
from support.program import train

OPTIONS = {
    "batch_key": "batch",
    "n_hidden": 16,
    "batch_size": 32,
    "max_epochs": 3,
    "early_stopping": True,
    "threads": 1,
    "resume": True,
}
ONE_STEP = {"max_time": "0s", "status": 75}


@pytest.fixture(scope="module")
def unbroken(small, tmp_path_factory):
    return train(small, tmp_path_factory.mktemp("unbroken") / "run", ranks=2, **OPTIONS)


@pytest.fixture(scope="module")
def stopped_twice(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped") / "run"
    for step in [1, 2]:
        assert f"after step {step} of 27" in train(small, out, ranks=2, **OPTIONS, **ONE_STEP).stdout
    return out


@pytest.fixture
def out(stopped_twice, tmp_path):
    return shutil.copytree(stopped_twice, tmp_path / "run")


def refusal(data, out, **options):
    return program.refusal("train", data, *program.flags(out=out, **OPTIONS | options), ranks=2)


def test_a_resumed_run_ends_bit_for_bit_and_then_has_nothing_to_do(small, out, unbroken):
    assert sorted(os.listdir(out)) == ["checkpoint.h5", "checkpoint.previous.h5"]
    run = train(small, out, ranks=2, **OPTIONS)
    assert "Resuming after step 2." in run.stdout
    faults.assert_same_files(run, unbroken)
    written = (out / "run.json").stat().st_mtime_ns
    assert "is finished" in train(small, out, **OPTIONS).stdout
    assert (out / "run.json").stat().st_mtime_ns == written
    assert "--n-latent was 10, and is now 4" in refusal(small, out, n_latent=4)


@pytest.mark.parametrize(
    "layout", [{}, {"ranks": 3}, {"ranks": (1, 1), "placement": "shard"}, {"engine": "torch"}]
)
def test_resuming_on_another_layout_gives_the_same_losses(layout, small, out, unbroken, request):
    if "placement" in layout:
        request.getfixturevalue("hosts")
    train(small, out, **OPTIONS | layout).assert_matches(unbroken)


def test_other_options_or_data_are_refused_by_name(small, adata, out, tmp_path):
    assert "--n-layers was 1, and is now 2" in refusal(small, out, n_layers=2)
    assert "--blocks-per-step was 2, and is now 3" in refusal(small, out, blocks_per_step=3)
    assert '--batch-key was "batch" with checksum' in refusal(small, out, batch_key="lane")
    assert "unfinished run" in refusal(small, out, resume=False)
    # The same totals, in other cells.
    adata.X = adata.X[::-1]
    assert "a sample of the counts was" in refusal(inputs.save(adata, tmp_path / "other.h5ad"), out)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(small, out, unbroken):
    whole = (out / "checkpoint.h5").read_bytes()
    (out / "checkpoint.h5").write_bytes(whole[:-1])
    run = train(small, out, ranks=2, **OPTIONS)
    assert "checkpoint.h5 is damaged" in run.stderr
    assert "Resuming after step 1." in run.stdout
    faults.assert_same_files(run, unbroken)


def test_damage_anywhere_in_the_only_checkpoint_is_refused_by_name(small, out):
    whole = (out / "checkpoint.h5").read_bytes()
    (out / "checkpoint.previous.h5").unlink()
    places = [0, 17, 300, *np.random.default_rng(0).integers(512, len(whole), 3)]
    for contents in [b"", *(whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in places)]:
        (out / "checkpoint.h5").write_bytes(contents)
        assert "checkpoint.h5 is damaged" in program.refusal(
            "train", small, *program.flags(out=out, **OPTIONS)
        )


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    data = program.ROOT / "tests/data"
    options = faults.put_first_checkpoint_in(tmp_path / "run")
    run = train(data / "cells.h5ad", tmp_path / "run", resume=True, **options)
    assert "Resuming after step 1." in run.stdout
    run.assert_matches(train(data / "cells.h5ad", tmp_path / "unbroken", **options))


@pytest.mark.parametrize(
    ("number", "target", "status"),
    [
        (signal.SIGUSR1, "launcher", 75),
        (signal.SIGUSR1, 1, 75),
        (signal.SIGTERM, 1, 143),
        (signal.SIGINT, 0, 130),
    ],
)
def test_a_signal_stops_all_ranks_at_one_step(number, target, status, small, tmp_path):
    options = OPTIONS | {"max_epochs": 1_000_000, "early_stopping": False, "lr": 1e-3, "ranks": 2}
    with faults.training(small, tmp_path / "run", **options) as job:
        job.wait_for("Epoch 2/")
        (job.process if target == "launcher" else job.ranks()[target]).send_signal(number)
        assert job.wait() == status
    assert job.log.read_text().count("with a checkpoint saved") == 1
    with h5py.File(tmp_path / "run/checkpoint.h5") as file:
        steps = int(file["progress"].attrs["steps"])
    options["max_steps"] = steps + 5
    faults.assert_same_files(
        train(small, tmp_path / "run", **options), train(small, tmp_path / "unbroken", **options)
    )


@pytest.mark.parametrize("moment", ["checkpoint", "obs"])
def test_a_full_disk_is_one_message_and_loses_nothing(moment, small, out, unbroken):
    before = (out / "checkpoint.h5").read_bytes()
    # No file may pass a size that is between those of the checkpoints with and without Adam's moments.
    limit = ["prlimit", f"--fsize={len(before) - 100}"]
    if moment == "obs":
        adata = inputs.small_atlas()
        adata.obs["notes"] = [f"{i} {'long ' * 200}" for i in range(adata.n_obs)]
        small = inputs.save(adata, out.parent / "wordy.h5ad", convert_strings_to_categoricals=False)
    options = OPTIONS | {"out": out, "checkpoint_every": "0s" if moment == "checkpoint" else "none"}
    message = program.refusal("train", small, *program.flags(**options), status=1, prefix=limit)
    assert "could not be written" in message
    assert not list(out.glob(".*")) + list(out.glob("latent*"))
    run = train(small, out, **OPTIONS)
    assert "Resuming after step 2." in run.stdout
    np.testing.assert_allclose(run.latent, unbroken.latent, atol=1e-3)


def test_a_failure_to_write_the_results_does_not_lose_the_training(small, tmp_path):
    options = OPTIONS | {"max_epochs": 200, "early_stopping": False}
    with faults.training(small, tmp_path / "run", **options) as job:
        job.wait_for("Epoch 1/")
        next((tmp_path / "run").glob(".latent.h5ad.*.partial")).unlink()
        assert job.wait() == 1
    assert job.errors.read_text().count("was removed while it was written") == 1
    run = train(small, tmp_path / "run", **options)
    assert ("The training was finished" in run.stdout, "Epoch" in run.stdout) == (True, False)
    faults.assert_same_files(run, train(small, tmp_path / "unbroken", **options))


def test_a_divergence_goes_back_at_a_lower_rate(small, tmp_path):
    run = train(small, tmp_path / "run", ranks=2, lr=3, max_epochs=3, threads=1)
    retreats = run.facts["retreats"]
    assert 1 <= retreats == run.stderr.count("Going back to step 0")
    # From the start, so it is the run that the last rate would have given.
    direct = train(small, tmp_path / "direct", ranks=2, lr=run.history["lr"][0], max_epochs=3, threads=1)
    assert run.history["lr"][0] == pytest.approx(3 * 0.3**retreats)
    assert direct.facts["retreats"] == 0
    np.testing.assert_allclose(run.history["elbo_train"][0], direct.history["elbo_train"][0], rtol=1e-3)
    assert np.isfinite(run.latent).all()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_divergence_that_stays_keeps_the_checkpoint_and_names_the_cures(ranks, small, tmp_path):
    options = {"ranks": ranks, "max_epochs": 2, "threads": 1}
    failed = train(small, tmp_path / "run", lr=1e9, status=1, **options)
    assert failed.stderr.count("Going back") == 4
    for cure in ["--var-activation softplus", "--gradient-clip-val", "--lr"]:
        assert cure in failed.stderr.splitlines()[-1]
    cured = train(small, tmp_path / "run", lr=1e-3, resume=True, **options)
    faults.assert_same_files(cured, train(small, tmp_path / "direct", lr=1e-3, **options))


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_gradient_is_clipped_to_its_length(ranks, small, tmp_path):
    train(small, tmp_path / "run", ranks=ranks, gradient_clip_val=0.25, weight_decay=0, **ONE_STEP)
    # After one step, Adam's first moments are a tenth of the gradient.
    with h5py.File(tmp_path / "run/checkpoint.h5") as file:
        length = np.sqrt(
            sum((moments[:].astype(float) ** 2).sum() for moments in file["first_moments"].values())
        )
    assert length == pytest.approx(0.025, rel=1e-4)


@pytest.mark.parametrize("time", ["10", "soon", "1h30", "-1s"])
def test_a_time_without_its_unit_is_refused(time, small, tmp_path):
    assert "such as 30s, 10m" in program.refusal("train", small, "--out", tmp_path, f"--max-time={time}")


@pytest.mark.parametrize(("time", "seconds"), [("1.5h", 5400), ("1h 30min", 5400), ("1-02:03:04", 93_784)])
def test_times_are_read_as_people_write_them(time, seconds, small, tmp_path):
    assert train(small, tmp_path / "run", max_steps=1, max_time=time).facts["options"]["max_time"] == seconds
