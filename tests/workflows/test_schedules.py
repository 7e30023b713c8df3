"""The choice of a schedule, the fast one, and going on from a model."""

import shlex
import signal

import anndata
import numpy as np
import pytest

from support import commands, faults, inputs, peer, program

SMALL = {"batch_key": "batch", "n_hidden": 16, "report": False, "threads": 1}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Mostly rare genes, which a step samples, and six types."""
    path = tmp_path_factory.mktemp("wide") / "wide.h5ad"
    return program.simulate(path, cells=1500, genes=1500, nonzeros_per_cell=80, cell_types=6)


@pytest.fixture(scope="module")
def fast(wide, tmp_path_factory):
    return program.train(wide, tmp_path_factory.mktemp("fast"), seed=3, **SMALL)


def held_out_elbo(run, data):
    return peer.elbo(
        peer.load(run, anndata.read_h5ad(data)), np.flatnonzero(run.adata.obs["split"] == "validation")
    )


def test_the_default_beats_as_many_steps_of_scvi_tools_schedule(wide, fast, tmp_path):
    assert fast.facts["schedule"] == "fast"
    assert fast.facts["share_of_genes_per_step"] < 0.6
    assert fast.facts["final_kl_weight"] == 1
    usual = program.train(
        wide, tmp_path, seed=3, max_steps=fast.facts["steps"], n_epochs_kl_warmup=0, **SMALL
    )
    assert usual.facts["share_of_genes_per_step"] == 1
    assert held_out_elbo(fast, wide) < held_out_elbo(usual, wide)


def test_scvi_tools_finds_the_genes_in_their_own_order(wide, fast):
    model = peer.load(fast, anndata.read_h5ad(wide))
    np.testing.assert_allclose(model.get_latent_representation(), fast.latent, atol=1e-4)
    assert fast.history["elbo_validation"].iloc[-1] == pytest.approx(held_out_elbo(fast, wide), rel=0.005)


@pytest.mark.parametrize(
    "option", [{"lr": 0.001}, {"max_kl_weight": 1}, {"early_stopping": True}, {"max_epochs": 2}]
)
def test_an_option_of_the_schedule_means_scvi_tools_own(small, tmp_path, option):
    tiny = SMALL | {"cells": "lane == 2 and sick"}
    run = program.train(small, tmp_path / "auto", **option, **tiny)
    assert f"With --{next(iter(option)).replace('_', '-')}, the schedule is scvi-tools'" in run.stdout
    named = program.train(small, tmp_path / "named", schedule="scvi-tools", **option, **tiny)
    assert "The fast one" not in named.stdout
    faults.assert_same_files(run, named)


@pytest.mark.parametrize("engine", ["cpu", "torch"])
def test_it_fits_itself_to_a_length(atlas, tmp_path, engine):
    cells = {"cells": "library == 'library_00'"} if engine == "torch" else {}
    run = program.train(atlas, tmp_path, schedule="fast", max_epochs=2, engine=engine, **cells, **SMALL)
    assert run.history["epoch"].tolist() == [0, 1]
    assert run.history["kl_weight"].iloc[-1] == 1
    assert run.history["lr"].iloc[-1] < run.facts["learning_rate"] / 10
    assert run.history["elbo_validation"].is_monotonic_decreasing
    assert (run.stdout.count("Epoch 1/2, step") > 1) == (engine == "cpu")


def test_ranks_and_threads_do_not_change_the_model(wide, tmp_path):
    # At Adam's smallest epsilon, the rounding of a gradient that is 0 would move its weight.
    options = SMALL | {"schedule": "fast", "max_steps": 12, "blocks_per_step": 3, "eps": 0.01}
    alone = program.train(wide, tmp_path / "alone", **options)
    program.train(wide, tmp_path / "ranks", ranks=2, **options).assert_matches(alone)
    program.train(wide, tmp_path / "threads", **options | {"threads": 3}).assert_matches(alone)


def test_a_stopped_run_resumes_with_its_schedule(atlas, tmp_path):
    options = SMALL | {"max_steps": 3000}
    unbroken = program.train(atlas, tmp_path / "unbroken", schedule="fast", **options)
    with faults.training(atlas, tmp_path / "run", schedule="fast", **options) as job:
        job.wait_for("Epoch 1/")
        job.ranks()[0].send_signal(signal.SIGTERM)
        assert job.wait() != 0
    words = program.flags(out=tmp_path / "run", resume=True, schedule="scvi-tools", **options)
    assert "--schedule" in program.refusal("train", atlas, *words)
    resumed = program.train(atlas, tmp_path / "run", resume=True, **options)
    assert "Resuming after step" in resumed.stdout
    faults.assert_same_files(resumed, unbroken)


def test_annotate_and_map_label_the_cells(wide, tmp_path):
    adata = anndata.read_h5ad(wide)
    is_query = adata.obs["batch"].cat.codes == 0
    reference = inputs.save(adata[~is_query].copy(), tmp_path / "reference.h5ad")
    query = inputs.save(adata[is_query].copy(), tmp_path / "query.h5ad")
    base = program.train(reference, tmp_path / "base", preset="reference", **SMALL)
    accuracy = {}
    for schedule in ["auto", "scvi-tools"]:
        options = {"schedule": schedule, "report": False, "threads": 1}
        labelled = commands.annotate(base, reference, tmp_path / schedule, labels_key="cell_type", **options)
        mapped = commands.map_query(
            labelled, query, tmp_path / f"{schedule}-map", ignore_labels=True, **options
        )
        assert all(("takes 3 classes" in run.stdout) == (schedule == "auto") for run in (labelled, mapped))
        obs = mapped.adata.obs
        accuracy[schedule] = np.mean(obs["predicted_label"].astype(str) == obs["cell_type"].astype(str))
    assert accuracy["auto"] >= accuracy["scvi-tools"] - 0.01


def test_init_from_starts_at_the_models_weights_and_keeps_its_split(wide, fast, tmp_path):
    run = program.train(wide, tmp_path, init_from=fast.path, max_steps=1, lr=1e-12, report=False)
    assert run.facts["options"]["n_hidden"] == 16
    assert run.adata.obs["split"].equals(fast.adata.obs["split"])
    theirs, ours = (peer.load(each, anndata.read_h5ad(wide)).module for each in (fast, run))
    for (name, before), after in zip(theirs.named_parameters(), ours.parameters(), strict=True):
        np.testing.assert_allclose(after.detach(), before.detach(), atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_hidden": 128}, "--n-hidden is 128, and the model of --init-from has 16"),
        ({"n_top_genes": 100}, "the genes are the model's"),
        ({"batch_key": "library"}, "library"),
    ],
)
def test_init_from_refuses_another_model(wide, fast, tmp_path, options, cause):
    assert cause in program.refusal(
        "train", wide, *program.flags(out=tmp_path, init_from=fast.path, **options)
    )


@pytest.mark.parametrize("schedule", ["fast", "scvi-tools"])
def test_the_advice_to_train_longer_is_a_command_that_works(adata, tmp_path, schedule):
    data = inputs.save(adata, tmp_path / "it's a $file.h5ad")
    options = {"batch_key": "batch", "gene_mask": "chosen", "cells": "lane != 2", "n_layers": 2, "seed": 5}
    short = program.train(data, f"{tmp_path}/a run/", schedule=schedule, max_epochs=2, **options)
    (command,) = [advice["command"] for advice in short.facts["advice"] if "command" in advice]
    program.run(*shlex.split(command)[1:])
    longer = program.Run(tmp_path / "a run-longer")
    assert longer.adata.obs["split"].equals(short.adata.obs["split"])
    assert longer.facts["genes"] == short.facts["genes"]
    assert longer.history["elbo_validation"].iloc[-1] < short.history["elbo_validation"].iloc[-1]
    assert not any("command" in advice for advice in longer.facts["advice"])
