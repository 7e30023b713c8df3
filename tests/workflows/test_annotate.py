import anndata
import numpy as np
import pandas as pd
import pytest
import scvi

from support import commands, inputs, peer, program

COVARIATES = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["lane"],
    "continuous_covariate_keys": ["age"],
}
LABELS = {"labels_key": "label", "unlabeled_category": "?"}


def partly_labelled():
    """A third of the cells have a label, a third "?", and a third nothing. One category is never used."""
    adata = inputs.small_atlas()
    third = np.arange(adata.n_obs) % 3
    labels = adata.obs["cell_type"].astype(str).where(third == 0, "?").where(third != 2)
    adata.obs["label"] = pd.Categorical(labels, ["type 3", "?", "type 0", "unused", "type 1", "type 2"])
    adata.obs["number"] = np.where(third == 0, adata.obs["cell_type"].cat.codes, -1)
    return adata


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotate")
    data = inputs.save(partly_labelled(), folder / "data.h5ad")
    return program.train(data, folder / "run", max_epochs=30, n_hidden=48, **COVARIATES), data


@pytest.mark.parametrize(
    "options",
    [
        {**LABELS, "n_samples_per_label": 20},
        {"labels_key": "number", "unlabeled_category": -1, "linear_classifier": True},
    ],
)
def test_it_learns_the_labels_and_scvi_tools_gives_the_same(options, base, tmp_path):
    run = commands.annotate(*base, tmp_path / "run", max_epochs=30, **options)
    adata = partly_labelled()
    obs, by_number = run.adata.obs, options["labels_key"] == "number"
    assert "200 cells are labelled in 4 classes. 400 cells are unlabelled" in run.stdout
    assert f"{0 if by_number else 200} with a missing label" in run.stdout
    truth = adata.obs["cell_type"].cat.codes if by_number else adata.obs["cell_type"]
    assert np.mean(obs["predicted_label"].to_numpy() == truth.to_numpy()) > 0.9
    assert run.history["train_accuracy"].iloc[-1] > 0.9
    counts = obs["predicted_label"].value_counts(sort=False)
    assert run.facts["predicted_labels"] == [{"label": label, "cells": n} for label, n in counts.items()]

    adata.obs["label"] = adata.obs["label"].fillna("?")
    model = scvi.model.SCANVI.load(run.path, adata, accelerator="cpu")
    np.testing.assert_allclose(run.adata.obsm["X_scANVI"], model.get_latent_representation(), atol=1e-4)
    np.testing.assert_allclose(run.adata.obsm["probabilities"], model.predict(soft=True), atol=1e-4)
    assert list(obs["predicted_label"]) == list(model.predict())
    np.testing.assert_array_equal(obs["confidence"], run.adata.obsm["probabilities"].max(axis=1))


def test_it_starts_from_the_model_and_takes_scvi_tools_epochs(base, tmp_path):
    run = commands.annotate(*base, tmp_path / "run", lr=1e-12, **LABELS)
    assert run.facts["epochs"] == 10
    assert run.facts["command"] == "annotate"
    before = peer.load(base[0], partly_labelled()).module.named_parameters()
    after = peer.state(run)
    for name, expected in before:
        np.testing.assert_allclose(after[name], expected.detach(), atol=1e-7, err_msg=name)


def test_ranks_engines_and_a_stop_do_not_change_the_result(base, tmp_path):
    options = {
        **LABELS,
        "max_epochs": 3,
        "blocks_per_step": 3,
        "batch_size": 32,
        "n_samples_per_label": 30,
        "lr": 1e-3,
    }
    one = commands.annotate(*base, tmp_path / "one", threads=2, **options)
    program.run(
        "annotate",
        base[0].path,
        base[1],
        *program.flags(out=tmp_path / "resumed", max_time="0.001s", **options),
        status=75,
    )
    others = [
        commands.annotate(*base, tmp_path / "two", 2, **options),
        commands.annotate(*base, tmp_path / "torch", engine="torch", threads=1, **options),
        commands.annotate(*base, tmp_path / "resumed", resume=True, **options),
    ]
    columns = ["elbo_train", "elbo_validation", "train_loss", "train_classification_loss"]
    for other in others:
        np.testing.assert_allclose(other.history[columns], one.history[columns], rtol=1e-4)
        for key in ["X_scANVI", "probabilities"]:
            np.testing.assert_allclose(other.adata.obsm[key], one.adata.obsm[key], atol=1e-3)


def test_bad_labels_and_models_get_one_message(base, tmp_path):
    run, data = base
    adata = anndata.read_h5ad(data)
    adata.obs["batch"] = "new"
    by_label = program.train(
        data, tmp_path / "by_label", max_steps=1, labels_key="cell_type", dispersion="gene-label"
    )
    cases = {
        'the single class "human"': [run.path, data, "--labels-key", "species"],
        "no labelled cell": [run.path, data, "--labels-key", "species", "--unlabeled-category", "human"],
        "--labels-key is missing": [run.path, data],
        "syncyte map": [run.path, inputs.save(adata, tmp_path / "new.h5ad"), "--labels-key", "label"],
        "gene-label": [by_label.path, data],
    }
    for words, arguments in cases.items():
        assert words in program.refusal(
            "annotate", *arguments, "--out", tmp_path / "out", ranks=1 + ("single" in words)
        )
    assert not (tmp_path / "out").exists()
    program.refusal("annotate", run.path, data, "--labels-key", "label", "--overwrite", "--out", run.path)
