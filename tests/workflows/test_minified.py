"""Data that scvi-tools minified, as the model hub ships it."""

import anndata
import numpy as np
import pytest
import scvi

import syncyte
from support import commands, inputs, peer, program


@pytest.fixture(scope="module", params=["scvi", "scanvi"])
def hub(request, tmp_path_factory):
    """The folder of a model with its minified data, the full data, and the model."""
    folder = tmp_path_factory.mktemp("hub")
    model = peer.new_model(
        inputs.small_atlas(), n_hidden=16, n_latent=4, batch_key="batch", **inputs.REFERENCE
    )
    peer.train(model, max_epochs=3)
    if request.param == "scanvi":
        model = peer.train(scvi.model.SCANVI.from_scvi_model(model, "none", "cell_type"), max_epochs=1)
    model.adata.obsm["X_latent_qzm"], model.adata.obsm["X_latent_qzv"] = model.get_latent_representation(
        return_dist=True
    )
    model.minify_adata()
    model.save(folder / "model", save_anndata=True)
    return folder / "model", inputs.save(inputs.small_atlas(), folder / "full.h5ad"), model


def test_embed_takes_the_posteriors(hub, tmp_path):
    folder, full, model = hub
    options = {"normalized": True, "library_size": "latent", "n_samples": 0, "cells": "lane > 2"}
    expected = commands.embed(folder, full, tmp_path / "full.h5ad", **options)
    found = commands.embed(folder, folder / "adata.h5ad", tmp_path / "hub.h5ad", ranks=2, **options)
    key = "X_scANVI" if isinstance(model, scvi.model.SCANVI) else "X_scVI"
    np.testing.assert_array_equal(
        found.obsm[key], model.get_latent_representation()[model.adata.obs["lane"] > 2]
    )
    np.testing.assert_allclose(found.X, expected.X, rtol=1e-4)
    assert found.obs.get("prediction", found.obs["lane"]).equals(
        expected.obs.get("prediction", expected.obs["lane"])
    )
    assert "no counts" not in found.uns["said"]

    # Up to scvi-tools 1.1 the names had an underscore, and anndata.concat drops uns.
    older = anndata.read_h5ad(folder / "adata.h5ad")
    older.obsm, older.uns = {f"_{name}": older.obsm[name] for name in older.obsm if "vi_latent" in name}, {}
    with pytest.warns(syncyte.SyncyteWarning, match="minified"):
        both = syncyte.embed(folder, [older, full], index_unique="-")
    np.testing.assert_allclose(both.latent[:600], both.latent[600:], atol=1e-5)


def test_de_is_that_of_the_full_data(hub, tmp_path):
    folder, full, _ = hub
    found, expected = (
        commands.de(folder, data, tmp_path / "de.csv", groupby="sick", n_samples_overall=200, overwrite=True)
        .set_index("comparison", append=True)
        .sort_index()
        for data in [folder / "adata.h5ad", full]
    )
    np.testing.assert_allclose(found[["scale1", "scale2"]], expected[["scale1", "scale2"]], rtol=1e-4)
    assert not found["raw_mean1"].any()


def test_it_serves_as_the_reference_of_a_mapping(hub, tmp_path):
    folder, full, _ = hub
    commands.embed(folder, full, tmp_path / "latent.h5ad")
    found, expected = (
        commands.map_query(
            folder,
            full,
            tmp_path / "run",
            reference_latent=latent,
            labels_key="cell_type",
            max_steps=1,
            report=False,
            overwrite=True,
        ).adata.obs
        for latent in [folder, tmp_path / "latent.h5ad"]
    )
    assert found["transferred_label"].equals(expected["transferred_label"])


def test_what_needs_counts_or_another_model_refuses_it(hub, tmp_path):
    folder, full, _ = hub
    out = ["--out", tmp_path / "out"]
    for words in [["train"], ["pack"], ["map", folder], ["embed", folder, "--min-genes=1"]]:
        assert "is minified" in program.refusal(*words, folder / "adata.h5ad", *out)
    other = program.train(full, tmp_path / "other", n_latent=4, max_steps=1, report=False).path
    commands.embed(folder, full, tmp_path / "ours.h5ad", minify=True)
    assert "minified by another model" in program.refusal("embed", other, tmp_path / "ours.h5ad", *out)
    wider = program.train(full, tmp_path / "wider", max_steps=1, report=False).path
    assert "no posteriors of this model" in program.refusal("embed", wider, folder / "adata.h5ad", *out)
