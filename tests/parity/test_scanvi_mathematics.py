"""scANVI on both engines against scvi-tools, from a model that scvi-tools saved."""

import numpy as np
import pandas as pd
import pytest
import scvi
import torch

from support import inputs, peer, replay

COVARIATES = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["lane"],
    "continuous_covariate_keys": ["age"],
}
MODELS = {
    "default": ({}, {}),
    "deep": (
        {**COVARIATES, "n_layers": 2, "dispersion": "gene-batch", "use_layer_norm": "decoder"},
        {"classifier_parameters": {"n_layers": 1, "n_hidden": 70}},
    ),
    "reference": ({**COVARIATES, **inputs.REFERENCE, "n_layers": 2}, {"linear_classifier": True}),
    "evaluation": (
        {**COVARIATES, "encode_covariates": True, "var_activation": torch.nn.functional.softplus},
        {},
    ),
    "latent library": ({"batch_key": "lane", "use_observed_lib_size": False}, {}),
}


def scanvi_loss(model, record, step):
    own, labelled = replay.noise(record[str(step)]), replay.noise(record[f"{step} labelled"])
    classes = [replay.noise(record[f"{step} class {c}"]) for c in range(model.n_labels)]
    draws = {name: [own[name], labelled[name]] for name in own}
    for name in own:
        if name == "z" or name.startswith("encoder_z2_z1"):
            draws[name].insert(name == "z", torch.cat([each[name] for each in classes]))
    following = replay.cells(step + 1)
    following = following[model.adata.obs["label"].to_numpy()[following] != "unknown"]
    arguments = {
        "kl_weight": record.attrs["kl_weight"],
        "labelled_tensors": replay.tensors(model, following),
        "classification_ratio": 50,
    }
    return draws, lambda: model.module(replay.tensors(model, replay.cells(step)), loss_kwargs=arguments)[2]


def is_updated_once_a_step(name):
    """scvi-tools updates the others from each block in turn, and syncyte from their mean."""
    return "running" not in name or not name.startswith(("z_encoder", "classifier"))


@pytest.mark.parametrize("name", MODELS)
def test_loss_gradients_and_twenty_adam_steps(name, tmp_path, monkeypatch):
    adata = inputs.small_atlas(n_cells=620)
    labels = adata.obs["cell_type"].astype(str).where(np.arange(620) % 3 > 0, "unknown")
    adata.obs["label"] = pd.Categorical(labels)
    data = inputs.save(adata, tmp_path / "data.h5ad")
    options, more = MODELS[name]
    base = peer.new_model(adata, n_hidden=24, n_latent=4, **options)
    base.is_trained_ = True
    model = scvi.model.SCANVI.from_scvi_model(base, "unknown", labels_key="label", **more)
    peer.train(model, max_epochs=1).save(tmp_path / "model")

    training = name != "evaluation"
    for engine in ["torch"] if name == "latent library" else ["torch", "cpu"]:
        record = replay.record(data, tmp_path / "model", engine, tmp_path / engine, *[name] * (not training))
        model = scvi.model.SCANVI.load(tmp_path / "model", adata, accelerator="cpu")
        replay.check(model, record, scanvi_loss, monkeypatch, training, is_updated_once_a_step)
