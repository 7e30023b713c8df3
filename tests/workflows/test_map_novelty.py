"""What `map` takes from the reference's cells besides their labels: novelty, and places on their UMAP."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from support import commands, inputs, peer, program

OPTIONS = {"labels_key": "cell_type", "max_epochs": 3, "blocks_per_step": 2, "report": False}


@pytest.fixture(scope="module")
def query():
    adata = inputs.small_atlas(n_cells=1100)[800:].copy()
    adata.obs["batch"] = "new"
    return adata


@pytest.fixture(scope="module")
def world(query, tmp_path_factory):
    """The reference lacks type 3, and a fifth of its cells have no label."""
    folder = tmp_path_factory.mktemp("novelty")
    adata = inputs.small_atlas(n_cells=1100)[:800].copy()
    adata = adata[adata.obs["cell_type"] != "type 3"].copy()
    adata.obs.loc[adata.obs_names[::5], "cell_type"] = np.nan
    data = inputs.save(adata, folder / "reference.h5ad")
    program.train(data, folder / "model", batch_key="batch", preset="reference", max_epochs=40, report=False)
    inputs.save(query, folder / "query.h5ad")
    return folder


def map_onto(world, latent, out, ranks=1, **more):
    options = OPTIONS | {"reference_latent": latent} | more
    return commands.map_query(world / "model", world / "query.h5ad", out, ranks, **options)


@pytest.fixture(scope="module")
def mapped(world):
    return map_onto(world, world / "model", world / "mapped")


def test_novelty_is_as_defined_and_finds_the_missing_type(world, query, mapped):
    import torch

    module = peer.load(mapped, query).module.eval()
    batch = torch.full((query.n_obs, 1), module.n_batch - 1)
    with torch.no_grad():
        rho = module.generative(torch.tensor(mapped.latent), torch.zeros(query.n_obs, 1), batch)["px"].scale
    counts = query.X.toarray()
    means = rho.numpy() * counts.sum(1, keepdims=True)
    chances = means / (1 + means)
    seen, expected = (np.average(-np.log(chances), axis=1, weights=each) for each in (counts > 0, chances))

    reference = NearestNeighbors(n_neighbors=15).fit(program.Run(world / "model").latent)
    distance = reference.kneighbors(mapped.latent)[0].mean(1) / np.median(reference.kneighbors()[0].mean(1))
    pooled = NearestNeighbors(n_neighbors=15).fit(mapped.latent).kneighbors(mapped.latent)[1]
    novelty = np.exp(np.log(distance * (seen / expected) ** 2)[pooled].mean(1))
    np.testing.assert_allclose(mapped.adata.obs["novelty"], novelty, rtol=2e-3)
    assert roc_auc_score(query.obs["cell_type"] == "type 3", novelty) > 0.95


def test_the_query_lies_on_the_umap_that_cluster_gives_the_reference(world, query, mapped, tmp_path):
    reference = commands.cluster(world / "model", tmp_path / "clusters", report=False)
    again = map_onto(world, reference.path, tmp_path / "again")
    assert "has no UMAP" in mapped.stdout
    assert "has no UMAP" not in again.stdout
    places = mapped.adata.obsm["X_umap"]
    np.testing.assert_array_equal(again.adata.obsm["X_umap"], places)

    labelled = reference.adata[reference.adata.obs["cell_type"].notna()].copy()
    nearest = NearestNeighbors(n_neighbors=1).fit(labelled.obsm["X_umap"]).kneighbors(places)[1][:, 0]
    truth = query.obs["cell_type"].to_numpy(str)
    assert np.mean((labelled.obs["cell_type"].to_numpy(str)[nearest] == truth)[truth != "type 3"]) > 0.95

    turned = reference.adata.copy()
    turned.obsm["X_umap"] = 5 - turned.obsm["X_umap"].astype(float)
    other = map_onto(world, inputs.save(turned, tmp_path / "turned.h5ad"), tmp_path / "turned")
    np.testing.assert_allclose(other.adata.obsm["X_umap"], 5 - places, atol=1e-3)


def test_nodes_that_divide_the_query_give_the_same(hosts, world, mapped, tmp_path):
    other = map_onto(world, world / "model", tmp_path / "a", (2, 1), placement="shard", lr=1e-12).adata
    alone = map_onto(world, world / "model", tmp_path / "b", lr=1e-12, umap=False).adata
    np.testing.assert_allclose(other.obs["novelty"], alone.obs["novelty"], rtol=1e-3)
    assert other.obs["transferred_label"].equals(alone.obs["transferred_label"])
    assert "X_umap" not in alone.obsm


def test_a_reference_that_does_not_fit_is_searched_in_slabs(world, tmp_path):
    random, n_cells = np.random.default_rng(0), 350_000
    codes = np.where(np.arange(n_cells) < 180_000, -1, random.integers(3, size=n_cells))
    latent = random.standard_normal((n_cells, 10), np.float32)
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(codes, list("abc"))}, np.arange(n_cells).astype(str)
    )
    path = inputs.save(anndata.AnnData(obs=obs, obsm={"X_scVI": latent}), tmp_path / "large.h5ad")
    slabs = map_onto(world, path, tmp_path / "a", max_memory="200M", n_neighbors=1)
    assert "Run syncyte cluster" in slabs.stderr
    assert "X_umap" not in slabs.adata.obsm
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(latent[codes >= 0])
    nearest = search.kneighbors(slabs.latent)[1][:, 0]
    assert list(slabs.adata.obs["transferred_label"].cat.codes) == list(codes[codes >= 0][nearest])
    whole = map_onto(world, path, tmp_path / "b", umap=False)
    np.testing.assert_allclose(slabs.adata.obs["novelty"], whole.adata.obs["novelty"], rtol=1e-5)
