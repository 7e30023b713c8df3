"""embed and de on the stand-ins, against the same commands on the CPUs."""

import anndata
import numpy as np
import pandas as pd
import pytest

from support import inputs, program
from support.gpus import gpus

MODELS = {
    "usual": {"categorical_covariate_keys": ["lane"], "dispersion": "gene-cell"},
    "unusual": {
        "continuous_covariate_keys": ["age"],
        "size_factor_key": "size",
        "batch_representation": "embedding",
        "encode_covariates": True,
        "latent_distribution": "ln",
        "use_layer_norm": "both",
        "n_layers": 2,
    },
    "linear": {"model": "linear"},
}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    adata = inputs.small_atlas(150, 70)
    adata.obs["size"] = np.linspace(50, 150, len(adata))
    return inputs.save(adata, tmp_path_factory.mktemp("inference") / "cells.h5ad")


@pytest.fixture(scope="module", params=MODELS)
def model(request, cells):
    options = {"batch_key": "batch", "n_hidden": 14, "n_latent": 3, "max_epochs": 5, "report": False}
    return program.train(cells, cells.parent / request.param, **options, **MODELS[request.param]).path


def on_both(tmp_path, suffix, *words, ranks=1):
    program.run(*words, "--out", tmp_path / f"cpu{suffix}")
    result = program.run(*words, "--out", tmp_path / f"gpu{suffix}", ranks=ranks, **gpus())
    assert "Using Stand-in GPU" in result.stdout
    return tmp_path / f"cpu{suffix}", tmp_path / f"gpu{suffix}"


def test_embed(model, cells, tmp_path):
    genes = tmp_path / "genes.txt"
    genes.write_text("\n".join(anndata.read_h5ad(cells).var_names[3::2]))
    # The linear model infers its library sizes, for which "latent" is refused.
    size = 100 if model.name == "linear" else "latent"
    flags = program.flags(normalized=True, n_samples=2, gene_list=genes, library_size=size)
    theirs, ours = map(anndata.read_h5ad, on_both(tmp_path, ".h5ad", "embed", model, cells, *flags, ranks=2))
    np.testing.assert_allclose(ours.obsm["X_scVI"], theirs.obsm["X_scVI"], atol=1e-5)
    np.testing.assert_allclose(ours.X, theirs.X, rtol=1e-4)


@pytest.mark.parametrize(("mode", "samples"), [("change", 140), ("change", 41), ("vanilla", 50)])
def test_de(mode, samples, model, cells, tmp_path):
    flags = program.flags(groupby="cell_type", group1="type 1", mode=mode, n_samples_overall=samples)
    theirs, ours = (
        pd.read_csv(path).set_index("gene").sort_index().select_dtypes("number").drop(columns="bayes_factor")
        for path in on_both(tmp_path, ".csv", "de", model, cells, *flags)
    )
    # A sample may tie with the threshold.
    chances = [column for column in ours if column.startswith("proba")]
    np.testing.assert_allclose(ours[chances], theirs[chances], atol=1.01 / samples)
    assert np.isclose(ours[chances], theirs[chances]).mean() > 0.95
    changes = [column for column in ours if column.startswith("lfc")]
    np.testing.assert_allclose(ours[changes], theirs[changes], atol=1e-4)
    rest = ours.columns.difference(chances + changes)
    np.testing.assert_allclose(ours[rest], theirs[rest], rtol=1e-4)


def test_they_use_the_cpus_where_gpus_are_wrong_or_too_few(on_cpu, data, tmp_path):
    words = ["embed", on_cpu.path, data, "--out", tmp_path / "out.h5ad", "--overwrite"]
    assert "outnumber the GPUs" in program.run(*words, ranks=2, **gpus(count=1)).stdout
    assert "Using Stand-in" not in program.run(*words, "--device=cpu", **gpus()).stdout
    wrong = gpus(fault="wrong_forward")
    assert "Going on with the CPUs" in program.run(*words, **wrong).stderr
    np.testing.assert_allclose(
        anndata.read_h5ad(tmp_path / "out.h5ad").obsm["X_scVI"], on_cpu.latent, atol=1e-5
    )
    assert "failed its check" in program.refusal(*words, "--device=cuda", status=1, **wrong)
