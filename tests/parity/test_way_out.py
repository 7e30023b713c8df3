"""A run's model.pt, opened by scvi-tools."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import inputs, peer, program

MODELS = [
    {},
    {
        "batch_key": "batch",
        "categorical_covariate_keys": ["lane", "sick"],
        "n_layers": 2,
        "dispersion": "gene-batch",
    },
    {
        "batch_key": "sick",
        "continuous_covariate_keys": ["age"],
        "preset": "reference",
        "gene_likelihood": "nb",
    },
    {"batch_key": "dose", "batch_representation": "embedding", "encode_covariates": True, "layer": "counts"},
    {
        "var_activation": "softplus",
        "size_factor_key": "size",
        "labels_key": "cell_type",
        "dispersion": "gene-label",
    },
    {"batch_key": "lane", "use_observed_lib_size": False, "gene_likelihood": "poisson", "threads": 1},
]
COMPARE = """
import sys, anndata, numpy, scvi
print(scvi.__version__)
for run in sys.argv[2:]:
    model = scvi.model.SCVI.load(run, anndata.read_h5ad(sys.argv[1]))
    ours = anndata.read_h5ad(run + "/latent.h5ad").obsm["X_scVI"]
    numpy.testing.assert_allclose(model.get_latent_representation(), ours, rtol=0, atol=1e-4, err_msg=run)
"""


@pytest.mark.parametrize("pins", [pytest.param("peer", marks=pytest.mark.slow), "newest"])
def test_scvi_tools_gives_the_same_latent(pins, adata, tmp_path):
    adata.layers["counts"] = 2 * adata.X
    adata.var_names = [f"{name} \u03b2'\"\n" for name in adata.var_names]
    data = inputs.save(adata, tmp_path / "data.h5ad")
    runs = [
        program.train(data, tmp_path / str(i), max_epochs=4, **options).path
        for i, options in enumerate(MODELS)
    ]
    env = os.environ | ({"PYTHONPATH": str(program.ROOT / ".deps/newest")} if pins == "newest" else {})
    result = subprocess.run(
        [sys.executable, "-c", COMPARE, data, *runs], env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert f"={result.stdout.split()[0]}\n" in (program.ROOT / f"jobs/deps/{pins}.txt").read_text()


def test_a_logistic_normals_latent_agrees_within_sampling_error(adata, small, tmp_path):
    run = program.train(small, tmp_path / "run", max_epochs=2, latent_distribution="ln", threads=1)
    # Each side averages 5,000 draws of a value between 0 and 1, whose deviation is under 0.2.
    error = 0.2 * np.sqrt(2 / 5000)
    np.testing.assert_allclose(peer.load(run, adata).get_latent_representation(), run.latent, atol=4 * error)


def test_downstream_tools_work_on_the_model(adata, small, tmp_path):
    import scvi

    model = peer.load(
        program.train(small, tmp_path / "run", max_epochs=30, batch_key="batch", preset="reference"), adata
    )
    np.testing.assert_allclose(model.get_normalized_expression().sum(axis=1), 1, rtol=1e-4)
    table = model.differential_expression(groupby="cell_type", group1="type 0", silent=True)
    assert np.corrcoef(table["scale1"], table["raw_normalized_mean1"])[0, 1] > 0.8

    model.save(tmp_path / "again")
    query = inputs.small_atlas(n_cells=50, seed=1)
    query.obs["batch"] = "new"
    mapped = peer.train(scvi.model.SCVI.load_query_data(query, str(tmp_path / "run")), max_epochs=1)
    assert np.isfinite(mapped.get_latent_representation()).all()
    labelled = scvi.model.SCANVI.from_scvi_model(model, "unknown", labels_key="cell_type")
    assert set(peer.train(labelled, max_epochs=1).predict()) <= set(adata.obs["cell_type"])
