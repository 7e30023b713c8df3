"""What scvi-tools stores with a model is used, known to be harmless, or refused by name."""

import os
import subprocess
import sys

import anndata
import numpy as np
import pytest
import torch

from support import commands, inputs, program

TRAIN_FROM_DISK = """
import sys, anndata, numpy, scvi, torch
data, folder = sys.argv[1:]
adata = anndata.read_h5ad(data)
for name, setup in {
    "layer": {"layer": "counts", "batch_key": "batch", "categorical_covariate_keys": ["lane"],
              "continuous_covariate_keys": ["age"]},
    "raw": {"categorical_covariate_keys": ["lane"]},
}.items():
    module = scvi.model.SCVI.setup_annbatch(
        f"{folder}/{name}.zarr", [data], batch_size=100, chunk_size=50, preload_nchunks=2,
        preload_to_gpu=False, **setup
    )
    model = scvi.model.SCVI(registry=module.registry, encode_covariates=True, n_hidden=16)
    model.train(datamodule=module, max_epochs=1, accelerator="cpu", enable_progress_bar=False)
    model.save(f"{folder}/{name}", datamodule=module)
    latent = model.get_latent_representation(dataloader=module.inference_dataloader())
    numpy.save(f"{folder}/{name}.npy", latent)
"""


@pytest.mark.slow
def test_models_from_setup_annbatch(adata, tmp_path):
    # Three matrices of whole numbers.
    both = anndata.AnnData(adata.X.sign(), adata.obs, adata.var, layers={"counts": adata.X})
    both.raw = anndata.AnnData(3 * adata.X, var=adata.var)
    data = inputs.save(both, tmp_path / "data.h5ad")
    overlays = os.pathsep.join(str(program.ROOT / ".deps" / name) for name in ["newest", "annbatch"])
    words = [sys.executable, "-c", TRAIN_FROM_DISK, data, tmp_path]
    result = subprocess.run(
        words, env=os.environ | {"PYTHONPATH": overlays}, capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    for name in ["layer", "raw"]:
        ours = commands.embed(tmp_path / name, data, tmp_path / f"{name}.h5ad").obsm["X_scVI"]
        np.testing.assert_allclose(ours, np.load(tmp_path / f"{name}.npy"), atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["registry_", "setup_args"], "weights"),
        (["registry_", "field_registries"], {"data_registry": {"attr_name": "obs", "attr_key": "weights"}}),
        (["init_params_"], 2),
        (["init_params_", "kwargs"], {"depth": 2}),
        (["init_params_", "kwargs", "kwargs"], True),
    ],
    ids=["setup", "field", "flat", "group", "argument"],
)
def test_an_unknown_option_is_refused_wherever_it_is(place, value, small, tmp_path):
    run = program.train(small, tmp_path / "run", max_steps=1, n_hidden=8, report=False)
    contents = torch.load(run.path / "model.pt", weights_only=False)
    holder = contents["attr_dict"]
    for key in place:
        holder = holder[key]
    holder["novelty"] = value
    torch.save(contents, tmp_path / "model.pt")
    message = program.refusal("embed", tmp_path / "model.pt", small, "--out", tmp_path / "out.h5ad")
    assert 'made with "novelty"' in message


def test_the_options_of_the_oldest_models_are_not_in_groups(small, tmp_path):
    options = {"n_hidden": 8, "latent_distribution": "ln", "use_layer_norm": "both"}
    run = program.train(small, tmp_path / "run", max_steps=1, report=False, **options)
    contents = torch.load(run.path / "model.pt", weights_only=False)
    groups = contents["attr_dict"]["init_params_"]
    contents["attr_dict"]["init_params_"] = groups["non_kwargs"] | groups["kwargs"]["kwargs"]
    torch.save(contents, tmp_path / "model.pt")
    embedded = commands.embed(tmp_path / "model.pt", small, tmp_path / "out.h5ad")
    np.testing.assert_allclose(embedded.obsm["X_scVI"], run.latent, atol=1e-5)
