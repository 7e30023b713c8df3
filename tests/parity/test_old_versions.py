"""Models to and from real old versions of scvi-tools, which `jobs/setup.sh oldest` installs."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import scvi
import torch

from support import commands, inputs, program

PYTHON = program.ROOT / ".deps/oldest/bin/python"
COVARIATES = {"categorical_covariate_keys": ["lane", "sick"], "continuous_covariate_keys": ["age"]}
MODELS = [
    {},
    {"batch_key": "batch", "n_layers": 2, "dispersion": "gene-batch", "gene_likelihood": "nb", **COVARIATES},
    {"batch_key": "dose", "preset": "reference", "layer": "counts", **COVARIATES},
    {
        "var_activation": "softplus",
        "size_factor_key": "size",
        "labels_key": "lane",
        "dispersion": "gene-label",
    },
    {"batch_key": "lane", "use_observed_lib_size": False, "gene_likelihood": "poisson"},
]


def old_scvi(version, *arguments, cwd):
    if not PYTHON.exists():
        pytest.skip("the old versions of scvi-tools are absent; run jobs/setup.sh oldest")
    env = os.environ | {"PYTHONPATH": str(program.ROOT / f".deps/scvi-{version}")}
    # The script's own folder has modules that could hide others.
    words = [PYTHON, "-", *arguments]
    script = (program.ROOT / "tests/support/old_scvi.py").read_text()
    result = subprocess.run(words, input=script, env=env, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"=={result.stdout.split()[-1]}\n" in (program.ROOT / f"jobs/deps/scvi-{version}.txt").read_text()


@pytest.fixture
def data(tmp_path):
    # Old versions of anndata cannot read pandas' own strings.
    with pd.option_context("future.infer_string", False):
        return save_cells(tmp_path / "data.h5ad")


def save_cells(path):
    adata = inputs.small_atlas()
    adata.layers["counts"] = 2 * adata.X
    adata.obs["some_types"] = adata.obs["cell_type"].astype(str).where(np.arange(adata.n_obs) % 3 > 0, "none")
    adata.obs["batch"] = adata.obs["batch"].cat.remove_unused_categories()
    return inputs.save(adata, path)


def assert_as_recorded(ours, folder):
    is_scanvi = os.path.exists(f"{folder}.csv")
    latent = ours.obsm["X_scANVI" if is_scanvi else "X_scVI"]
    np.testing.assert_allclose(latent, np.load(f"{folder}.npy"), atol=1e-4, err_msg=str(folder))
    if is_scanvi:
        theirs = pd.read_csv(f"{folder}.csv", index_col=0)
        assert list(ours.obs["predicted_label"].cat.categories) == list(theirs.columns)
        np.testing.assert_allclose(ours.obsm["probabilities"], theirs, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.8", "0.14", "0.15"])
def test_what_an_old_version_saved_gives_its_latent_and_labels(version, data, tmp_path):
    old_scvi(version, "make", data, tmp_path, cwd=tmp_path)
    folders = [path.with_suffix("") for path in sorted(tmp_path.glob("*.npy"))]
    assert len(folders) == 6
    for folder in folders:
        model = folder
        if version != "0.15":
            assert "convert_legacy_save" in program.refusal("embed", folder, data, f"--out={folder}.h5ad")
            model = f"{folder} converted"
            kind = scvi.model.SCVI if folder.name.startswith("scvi") else scvi.model.SCANVI
            kind.convert_legacy_save(folder, model)
        assert_as_recorded(commands.embed(model, data, f"{folder}.h5ad"), folder)


@pytest.mark.slow
def test_the_oldest_version_opens_our_models(data, tmp_path):
    runs = [
        program.train(data, tmp_path / str(i), max_epochs=2, threads=1, report=False, **options)
        for i, options in enumerate(MODELS)
    ]
    for key in ["cell_type", "some_types"]:
        options = {"labels_key": key, "unlabeled_category": "none", "max_epochs": 2, "report": False}
        runs.append(commands.annotate(runs[1], data, tmp_path / key, **options))
    old_scvi("0.15", "load", data, *(run.path for run in runs), cwd=tmp_path)
    for run in runs:
        assert_as_recorded(run.adata, run.path)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.8", "0.10"])
def test_an_old_anndata_opens_what_we_write(version, data, tmp_path):
    if not PYTHON.exists():
        pytest.skip("the old versions of anndata are absent; run jobs/setup.sh oldest")
    with pd.option_context("future.infer_string", False):
        other = inputs.small_atlas(50, seed=1)
        other.obs = other.obs.assign(note=[f"note {i}" for i in range(50)], count=3, flag=True)
        both = [data, inputs.save(other, tmp_path / "other.h5ad")]
    run = program.train(both, tmp_path / "run", max_steps=1, index_unique="-", report=False)
    commands.embed(run, data, tmp_path / "minified.h5ad", minify=True)
    commands.pseudobulk(data, tmp_path / "sums.h5ad", groupby="cell_type")
    script = (
        "import sys, anndata; found = [anndata.read_h5ad(path) for path in sys.argv[1:]];"
        "print(anndata.__version__, *found[0].obs[['note', 'count', 'flag']].count())"
    )
    words = [PYTHON, "-c", script, run.path / "latent.h5ad", *tmp_path.glob("[ms]*.h5ad")]
    env = os.environ | {"PYTHONPATH": str(program.ROOT / f".deps/anndata-{version}")}
    found, *counts = subprocess.run(
        words, env=env, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
    assert (found.rpartition(".")[0], counts) == (version, ["50"] * 3)


def test_an_argument_that_came_after_the_oldest_version_is_written_only_if_used(small, tmp_path):
    """The quick guard of the test above."""
    base = program.train(small, tmp_path / "scvi", max_steps=1, n_hidden=8, report=False)
    run = commands.annotate(
        base, small, tmp_path / "scanvi", labels_key="cell_type", max_steps=1, report=False
    )
    groups = torch.load(run.path / "model.pt", weights_only=False)["attr_dict"]["init_params_"]
    names = {*groups["non_kwargs"], *groups["kwargs"]["model_kwargs"]}
    assert not names & {"batch_representation", "linear_classifier"}
