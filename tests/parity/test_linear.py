"""train --model linear against scvi.model.LinearSCVI. Its loss and gradients are in test_mathematics.py."""

import h5py
import numpy as np
import pytest
import scvi
import torch

import syncyte
from support import commands, inputs, peer, program

OPTIONS = {"model": "linear", "batch_key": "batch", "n_hidden": 24, "n_latent": 4}


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    return program.train(small, tmp_path_factory.mktemp("linear") / "run", ranks=2, **OPTIONS)


def test_scvi_tools_gives_the_same_latent_loadings_and_expression(run, adata, small, tmp_path, monkeypatch):
    model = peer.load(run, adata)
    assert run.facts["engine"] == "cpu"
    assert (model.module.gene_likelihood, model.module.use_observed_lib_size) == ("nb", False)
    np.testing.assert_allclose(run.latent, model.get_latent_representation(), atol=1e-4)
    loadings = model.get_loadings()
    assert list(run.adata.var_names) == list(loadings.index)
    np.testing.assert_allclose(run.adata.varm["loadings"], loadings, rtol=1e-5)

    options = {"transform_batch": "a", "library_size": 1e4}
    ours = commands.embed(run, small, tmp_path / "out.h5ad", normalized=True, n_samples=0, **options)
    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda self, *_: self.loc)
    np.testing.assert_allclose(ours.X, model.get_normalized_expression(**options), rtol=1e-4)


def test_the_loadings_find_each_types_genes(run, adata):
    """A type's mean latent, through the loadings, gives its genes' log fold changes."""
    types = adata.obs["cell_type"].to_numpy()
    shares = np.log([adata.X[types == each].toarray().mean(0) + 0.01 for each in np.unique(types)])
    predicted = np.array([run.latent[types == each].mean(0) for each in np.unique(types)])
    predicted = predicted @ run.adata.varm["loadings"].T

    def centred(table):
        return (table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()).ravel()

    assert np.corrcoef(centred(shares), centred(predicted))[0, 1] > 0.9


def test_a_model_that_scvi_tools_saved_goes_on(adata, small, tmp_path):
    model = peer.new_model(adata, **OPTIONS, gene_likelihood="zinb", use_batch_norm=True)
    peer.train(model, max_epochs=2).save(tmp_path / "theirs")
    embedded = commands.embed(tmp_path / "theirs", small, tmp_path / "out.h5ad")
    np.testing.assert_allclose(embedded.obsm["X_scVI"], model.get_latent_representation(), atol=1e-4)

    further = syncyte.train(small, init_from=tmp_path / "theirs", max_epochs=2, report=False)
    again = further.to_scvi(adata, accelerator="cpu")
    assert isinstance(again, scvi.model.LinearSCVI)
    np.testing.assert_allclose(further.adata.varm["loadings"], again.get_loadings(), rtol=1e-5)

    peer.train(peer.new_model(adata, **OPTIONS, bias=True), max_epochs=1).save(tmp_path / "other")
    assert '"bias"' in program.refusal("embed", tmp_path / "other", small, "--out", tmp_path / "no.h5ad")


def test_minified_data_opens_in_scvi_tools_and_here(adata, small, tmp_path):
    run = syncyte.train(small, **OPTIONS, use_observed_lib_size=True, max_epochs=2, report=False)
    minified = commands.embed(run, small, tmp_path / "small.h5ad", minify=True)
    model = scvi.model.LinearSCVI.load(run.path, minified, accelerator="cpu")
    # Unlike SCVI, LinearSCVI does not tell its module that the data is minified.
    model.module.minified_data_type = model.minified_data_type
    np.testing.assert_allclose(model.get_latent_representation(), run.latent, atol=1e-5)

    del minified.obsm["_scvi_latent_qzm"], minified.uns["said"]
    again = commands.embed(run, inputs.save(minified, tmp_path / "theirs.h5ad"), tmp_path / "out.h5ad")
    np.testing.assert_allclose(again.obsm["X_scVI"], run.latent, atol=1e-5)


def test_only_its_file_has_the_newer_format(run, small, tmp_path):
    usual = program.train(small, tmp_path / "run", max_steps=1, report=False)
    for each, version in [(run, 3), (usual, 2)]:
        with h5py.File(each.path / "model.h5") as file:
            assert file.attrs["format_version"] == each.facts["versions"]["model_format"] == version


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--categorical-covariate-keys=lane", "add those columns to --batch-key"),
        ("--continuous-covariate-keys=age", "--continuous-covariate-keys"),
        ("--size-factor-key=size", "--size-factor-key"),
        ("--preset=reference", "--preset"),
        ("--batch-representation=embedding", "--batch-representation"),
        ("--dispersion=gene-cell", "gene-batch"),
        ("--gene-likelihood=normal", "poisson"),
    ],
)
def test_what_it_lacks_is_refused(option, named, small, tmp_path):
    message = program.refusal("train", small, "--model=linear", option, "--out", tmp_path / "run")
    assert "LinearSCVI" in message
    assert named in message


def test_it_is_not_taken_for_scvi(run, small, tmp_path):
    out = ["--out", tmp_path / "out"]
    for command in ("annotate", "map"):
        assert "LinearSCVI" in program.refusal(command, run.path, small, "--labels-key=cell_type", *out)
    assert "--model is scvi" in program.refusal("train", small, "--init-from", run.path, "--model=scvi", *out)
    alike = program.flags(**OPTIONS | {"model": "scvi"}, gene_likelihood="nb", use_observed_lib_size=False)
    assert "--model was linear" in program.refusal("train", small, *alike, "--out", run.path, "--resume")
    assert " --model linear --n-hidden 24 --n-latent 4 --out" in program.inspect(small, **OPTIONS)["command"]
