"""What a run writes, and how training options act."""

import os
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy

from support import program
from support.program import train

FILES = ["history.csv", "latent.h5ad", "model.h5", "model.pt", "report.html", "run.json"]


def test_outputs(adata, small, tmp_path):
    run = train(small, tmp_path / "run", ranks=2, max_epochs=20, batch_key="batch")
    assert sorted(os.listdir(run.path)) == FILES
    assert run.stderr == ""
    assert run.stdout.count("Epoch 20/20") == 1

    result = scanpy.read_h5ad(run.path / "latent.h5ad")
    pd.testing.assert_frame_equal(result.obs.drop(columns="split"), scanpy.read_h5ad(small).obs)
    assert list(result.var_names) == list(adata.var_names)
    assert result.obs["split"].value_counts().to_dict() == {"train": 540, "validation": 60, "unused": 0}
    distances = np.linalg.norm(result.obsm["X_scVI"][:, None] - result.obsm["X_scVI"], axis=2)
    types = adata.obs["cell_type"].to_numpy()
    assert np.mean(types[distances.argsort()[:, 1]] == types) > 0.9

    history = run.history
    assert list(history["epoch"]) == list(range(20))
    for side in ["train", "validation"]:
        terms = history[f"reconstruction_loss_{side}"] + history[f"kl_local_{side}"]
        np.testing.assert_allclose(history[f"elbo_{side}"], terms, rtol=1e-7)
    expected = {"cells": 600, "genes": 70, "nonzeros": adata.X.nnz, "ranks": 2, "nodes": 1, "engine": "cpu"}
    assert {name: run.facts[name] for name in expected} == expected
    assert run.facts["cells_per_second"] == pytest.approx(20 * 540 / run.facts["train_seconds"])


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_same_command_gives_the_same_bytes(ranks, small, tmp_path):
    options = {"ranks": ranks, "max_epochs": 3, "batch_key": "batch", "threads": 2}
    first, second = (train(small, tmp_path / name, **options) for name in "ab")
    for name in ["latent.h5ad", "model.h5", "model.pt"]:
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()
    pd.testing.assert_frame_equal(
        first.history.drop(columns="seconds"), second.history.drop(columns="seconds")
    )
    assert not np.allclose(train(small, tmp_path / "c", seed=1, **options).latent, first.latent, atol=0.1)


def test_a_run_is_replaced_only_when_asked_and_only_by_a_finished_one(small, tmp_path):
    out = tmp_path / "run"
    before = train(small, out, max_epochs=1).latent
    (out / "notes.txt").write_text("mine")
    assert "--overwrite" in program.refusal("train", small, "--out", out, ranks=2)
    diverged = program.run("train", small, "--out", out, "--overwrite", "--lr=1e9", status=1, ranks=2)
    assert diverged.stderr.count("error: Training diverged") == 1
    np.testing.assert_array_equal(program.Run(out).latent, before)
    assert len(train(small, out, max_epochs=2, overwrite=True).history) == 2
    assert sorted(os.listdir(out)) == sorted([*FILES, "notes.txt"])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1 / 400, 2 / 400, 3 / 400]),
        ({"n_epochs_kl_warmup": 2, "min_kl_weight": 0.1, "max_kl_weight": 0.5}, [0.1, 0.3, 0.5, 0.5]),
        ({"n_steps_kl_warmup": 10}, [0.4, 0.9, 1, 1]),  # at the last of each epoch's five steps
        ({"n_epochs_kl_warmup": None}, [1, 1, 1, 1]),
    ],
)
def test_kl_warm_up(options, weights, small, tmp_path):
    assert list(
        train(small, tmp_path / "run", max_epochs=4, **options).history["kl_weight"]
    ) == pytest.approx(weights)


def test_a_short_last_step_does_not_spoil_several_blocks(tmp_path):
    """Eight cells are left for the last step of four blocks, or none."""
    data = program.simulate(tmp_path / "data.h5ad", cells=2400, genes=200)
    short, whole = (
        train(data, tmp_path / str(n), blocks_per_step=4, max_epochs=20, train_size=(n - 0.5) / 2400)
        for n in (2056, 2048)
    )
    assert (short.facts["steps"], whole.facts["steps"]) == (100, 80)
    assert short.history["elbo_validation"].iloc[-1] < 1.005 * whole.history["elbo_validation"].iloc[-1]


def test_max_steps_ends_within_an_epoch(small, tmp_path):
    run = train(small, tmp_path / "run", max_steps=7)
    assert (run.facts["steps"], len(run.history)) == (7, 2)


def test_a_fall_under_the_least_delta_is_no_improvement(small, tmp_path):
    options = {"early_stopping": True, "early_stopping_patience": 3, "max_epochs": 8}
    assert len(train(small, tmp_path / "any", **options).history) == 8
    run = train(small, tmp_path / "large", early_stopping_min_delta=1000, **options)
    assert (len(run.history), run.facts["kept_epoch"]) == (4, 0)


def test_held_out_cells_do_not_set_the_prior_of_the_library_size(adata, small, tmp_path):
    options = {"use_observed_lib_size": False, "train_cells": "cell_type == 'type 0'", "max_steps": 1}
    logs = np.log(adata[adata.obs["cell_type"] == "type 0"].X.sum(axis=1))
    with h5py.File(train(small, tmp_path / "run", **options).path / "model.h5") as file:
        prior = file["data/library_log_means"][0], file["data/library_log_vars"][0]
    assert prior == pytest.approx((logs.mean(), logs.var()), rel=1e-5)


def test_early_stopping_keeps_the_best_weights_on_any_ranks(small, tmp_path):
    options = {"ranks": 2, "lr": 0.01, "train_size": 0.3, "n_epochs_kl_warmup": 0}
    run = train(small, tmp_path / "run", early_stopping=True, early_stopping_patience=5, **options)
    best = run.history["elbo_validation"].idxmin()
    assert len(run.history) == best + 6 < 400
    np.testing.assert_array_equal(
        run.latent, train(small, tmp_path / "best", max_epochs=best + 1, **options).latent
    )


def test_the_rate_falls_on_a_plateau_as_in_torch(small, tmp_path):
    import torch

    options = {"lr": 0.02, "max_epochs": 60, "train_size": 0.3}
    history = train(small, tmp_path / "run", reduce_lr_on_plateau=True, lr_patience=3, **options).history
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.02)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.6, patience=3, threshold=0, eps=0
    )
    for rate, loss in zip(history["lr"], history["elbo_validation"], strict=True):
        assert rate == pytest.approx(optimizer.param_groups[0]["lr"])
        plateau.step(loss)
    assert history["lr"].nunique() > 2


def test_a_config_file_is_the_same_as_its_options(small, tmp_path):
    (tmp_path / "run.cfg").write_text("batch_key = batch\nn-latent = 3\nmax-epochs = 2\n")
    expected = train(small, tmp_path / "a", batch_key="batch", n_latent=3, max_epochs=2)
    np.testing.assert_array_equal(
        train(small, tmp_path / "b", config=tmp_path / "run.cfg").latent, expected.latent
    )


def test_quickstart_passes_its_arguments_from_any_folder(small, tmp_path):
    words = [
        program.ROOT / "jobs/quickstart.sh",
        small,
        "--batch-key",
        "batch",
        "--max-epochs",
        "1",
        "--out",
        "my run",
    ]
    subprocess.run(words, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert program.Run(tmp_path / "my run").facts["ranks"] == 2
