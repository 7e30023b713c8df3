"""`syncyte cluster` leaves what scanpy would have left."""

import os
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from support import commands, faults, graph_scores, inputs, memory, program


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    return inputs.save(inputs.cloud(3000), tmp_path_factory.mktemp("cloud") / "cloud.h5ad")


@pytest.fixture(scope="module")
def clusters(cloud):
    return commands.cluster(cloud, cloud.parent / "clusters", resolution="0.5,2", seed=3, threads=1)


@pytest.fixture
def igraph(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(program.ROOT / ".deps/scores")])
    return __import__("igraph")


def same_file(run, other):
    return (run.path / "latent.h5ad").read_bytes() == (other.path / "latent.h5ad").read_bytes()


SCANPYS_GRAPH = """
import sys, scanpy
adata = scanpy.read_h5ad(sys.argv[1])
scanpy.pp.neighbors(adata, use_rep="X_scVI", random_state=3)
adata.write_h5ad(sys.argv[2])
"""


def test_the_graph_is_scanpys(cloud, clusters, tmp_path):
    # Compiling would take far longer than these few cells do.
    words = [sys.executable, "-c", SCANPYS_GRAPH, cloud, tmp_path / "theirs.h5ad"]
    subprocess.run(words, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    theirs, ours = anndata.read_h5ad(tmp_path / "theirs.h5ad"), clusters.adata
    assert abs(ours.obsp["distances"] - theirs.obsp["distances"]).max() < 1e-4
    assert abs(ours.obsp["connectivities"] - theirs.obsp["connectivities"]).max() < 1e-4
    assert ours.uns["neighbors"] == theirs.uns["neighbors"]
    assert ours.obs[theirs.obs.columns].equals(theirs.obs)
    np.testing.assert_array_equal(ours.obsm["X_scVI"], theirs.obsm["X_scVI"])


def test_modularity_is_igraphs_and_scanpy_goes_on_from_the_file(clusters, igraph, tmp_path):
    import scanpy as sc

    adata = clusters.adata.copy()
    graph = adata.obsp["connectivities"]
    for resolution, key in [(0.5, "leiden_0.5"), (2, "leiden_2")]:
        sc.tl.leiden(adata, resolution, flavor="igraph", n_iterations=2)
        ours, theirs = (
            graph_scores.modularity(graph, adata.obs[each].cat.codes, resolution) for each in (key, "leiden")
        )
        assert ours > 0.995 * theirs
        assert adata.uns[key]["modularity"] == pytest.approx(ours, abs=1e-5)
        sizes = adata.obs[key].value_counts(sort=False)
        assert list(sizes.index) == [str(i) for i in range(len(sizes))]
        assert sizes.is_monotonic_decreasing
    sc.tl.paga(adata, "leiden_2")
    assert adata.uns["paga"]["connectivities"].nnz > 0
    assert len(sc.pl.umap(adata, color="leiden_2", show=False).collections[0].get_offsets()) == 3000


@pytest.mark.slow
def test_the_umap_is_as_good_as_scanpys(clusters):
    import scanpy as sc

    adata = clusters.adata.copy()
    score = graph_scores.layout_scores(adata.obsm["X_scVI"], adata.obs["leiden_2"].cat.codes)
    theirs = [score(sc.tl.umap(adata, random_state=seed, copy=True).obsm["X_umap"]) for seed in range(5)]
    assert np.all(score(adata.obsm["X_umap"]) >= np.min(theirs, axis=0))
    assert adata.uns["umap"]["params"] == pytest.approx(
        sc.tl.umap(adata, copy=True).uns["umap"]["params"], rel=1e-3
    )


def test_the_umap_keeps_types_together_and_their_distances(clusters):
    adata = clusters.adata
    types = adata.obs["cell_type"].cat.codes.to_numpy()

    def purity(key):
        nearest = NearestNeighbors(n_neighbors=10).fit(adata.obsm[key]).kneighbors(return_distance=False)
        return np.mean(types[nearest] == types[:, None])

    assert purity("X_umap") > 0.98 * purity("X_scVI")
    assert graph_scores.layout_scores(adata.obsm["X_scVI"], types)(adata.obsm["X_umap"])[1] > 0.5


def test_any_ranks_and_threads_give_the_same_file(cloud, clusters, tmp_path):
    options = {"resolution": "0.5,2", "threads": 2, "report": False}
    assert same_file(commands.cluster(cloud, tmp_path / "a", 3, seed=3, **options), clusters)
    assert not same_file(commands.cluster(cloud, tmp_path / "b", seed=4, **options), clusters)


def test_several_nodes_give_the_same_file(hosts, cloud, clusters, tmp_path):
    assert same_file(commands.cluster(cloud, tmp_path / "a", (2, 1), resolution="0.5,2", seed=3), clusters)


def test_a_large_search_finds_98_percent_within_its_planned_memory(tmp_path):
    adata = inputs.cloud(60_000, 30)
    data, log = inputs.save(adata, tmp_path / "large.h5ad"), tmp_path / "log"
    samples = memory.watch_command(
        program.command("cluster", data, "--out", tmp_path / "a", "--umap=false"), log
    )
    run = program.Run(tmp_path / "a")
    cells = graph_scores.some_cells(60_000, 1000)
    found = run.adata.obsp["distances"].indices.reshape(60_000, 14)[cells]
    assert (
        0.98
        < graph_scores.shared(found, graph_scores.exact_neighbours(adata.obsm["X_scVI"], cells, 14)).mean()
        < 1
    )
    assert memory.peak(samples) < run.facts["node_planned_bytes"]
    assert "X_umap" not in run.adata.obsm


@pytest.mark.parametrize("n_same", [2000, 3000])
def test_identical_cells(n_same, tmp_path):
    adata = inputs.cloud(3000)
    adata.obsm["X_scVI"][:n_same] = 50
    ours = commands.cluster(inputs.save(adata, tmp_path / "same.h5ad"), tmp_path / "a").adata
    distances = ours.obsp["distances"]
    assert np.all(np.diff(distances.indptr) == 14)
    assert np.all(distances[:n_same].data == 0)
    assert np.all(np.isfinite(ours.obsm["X_umap"]))
    assert set(ours.obs["leiden"][:n_same]).isdisjoint(ours.obs["leiden"][n_same:])


def test_a_cluster_is_divided_as_scanpy_names_it(clusters, igraph, tmp_path):
    import scanpy as sc

    options = {"restrict_to": "leiden_0.5", "restrict_categories": "0,2", "umap": False, "seed": 3}
    adata = commands.cluster(clusters.path, tmp_path / "a", **options).adata
    ours = adata.obs["leiden_R"].astype(str)
    sc.tl.leiden(adata, restrict_to=("leiden_0.5", ["0", "2"]), flavor="igraph", n_iterations=2)
    theirs, chosen = adata.obs["leiden_R"].astype(str), adata.obs["leiden_0.5"].isin(["0", "2"]).to_numpy()
    assert list(ours.str.partition(",")[0]) == list(theirs.str.partition(",")[0])
    within = adata.obsp["connectivities"][chosen][:, chosen]
    scores = [graph_scores.modularity(within, pd.factorize(each[chosen])[0]) for each in (ours, theirs)]
    assert scores[0] > 0.98 * scores[1]
    np.testing.assert_array_equal(adata.obsm["X_umap"], clusters.adata.obsm["X_umap"])


def test_a_run_a_zarr_store_and_chosen_cells(small, tmp_path):
    run = program.train(small, tmp_path / "run", batch_key="lane", max_epochs=1, report=False)
    whole = commands.cluster(run.path, tmp_path / "a")
    assert whole.facts["batch_key"] == "lane"
    assert whole.adata.uns["syncyte"] == run.adata.uns["syncyte"]
    other = run.adata[run.adata.obs["batch"] != "a"].copy()
    other.obsm = {"X_harmony": other.obsm["X_scVI"].astype(float), "spatial": np.zeros((other.n_obs, 2))}
    other.write_zarr(tmp_path / "other.zarr")
    first = commands.cluster(tmp_path / "other.zarr", tmp_path / "b").adata
    second = commands.cluster(run.path, tmp_path / "c", cells="batch != 'a'").adata
    assert first.obs["leiden"].equals(second.obs["leiden"])
    np.testing.assert_array_equal(first.obsm["X_umap"], second.obsm["X_umap"])


def test_a_stopped_run_resumes_to_the_same_file(cloud, clusters, tmp_path):
    words = ["cluster", cloud, "--out", tmp_path / "a", "--resolution=0.5,2", "--resume"]
    said = [program.run(*words, "--seed=3", "--max-time=0.001s", ranks=n, status=75) for n in (2, 1)]
    assert "the neighbours saved" in said[0].stdout + said[0].stderr
    assert "the neighbours and 1 clustering saved" in said[1].stdout + said[1].stderr
    assert "--seed" in program.refusal(*words, "--seed=4")
    program.run(*words, "--seed=3")
    assert same_file(program.Run(tmp_path / "a"), clusters)
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == [
        "latent.h5ad",
        "report.html",
        "run.json",
    ]
    assert "nothing to resume" in program.run(*words, "--seed=3").stdout


def test_a_signal_stops_it_with_the_finished_stages_saved(tmp_path):
    data = inputs.save(inputs.cloud(60_000), tmp_path / "large.h5ad")
    words = ["cluster", data, "--out", tmp_path / "a", "--threads=1", "--resolution=1,2,3,4,5,6,7,8"]
    with faults.running(words, tmp_path, ranks=2) as job:
        job.wait_for("at resolution 1")
        job.ranks()[1].terminate()
        assert job.wait() != 0
        assert "Stopped by SIGTERM, with the neighbours and" in job.log.read_text() + job.errors.read_text()
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["graph_checkpoint.h5"]


def test_bad_input_gets_one_message(cloud, small, tmp_path):
    odd = inputs.cloud(20)
    values = odd.obsm.pop("X_scVI")
    odd.obsm = {
        "holed": np.where(np.arange(20)[:, None] == 7, np.nan, values),
        "sparse": sparse.csr_matrix(values),
        "fine": values,
    }
    odd = inputs.save(odd, tmp_path / "odd.h5ad")
    cases = {
        "has no embedding in obsm": [small],
        "Give --use-rep the embedding to use": [odd],
        'nan for the cell "7"': [odd, "--use-rep=holed"],
        "not a dense array": [odd, "--use-rep=sparse"],
        "fewer than the 21 of --n-neighbors": [odd, "--use-rep=fine", "--n-neighbors=21"],
        'Did you mean "X_scVI"': [cloud, "--use-rep=X_scvi"],
        "--resolution has 1 twice": [cloud, "--resolution=1,1.0"],
        "--min-dist": [cloud, "--min-dist=2"],
        "go together": [cloud, "--restrict-to=cell_type"],
        '"nonesuch"': [cloud, "--restrict-to=cell_type", "--restrict-categories=nonesuch"],
        "--max-memory allows": [cloud, "--max-memory=20M"],
        "takes one input": [cloud, cloud],
    }
    for i, (words, arguments) in enumerate(cases.items()):
        assert words in program.refusal(
            "cluster", *arguments, "--out", tmp_path / "out", ranks=2 if i == 2 else 1
        )
    assert list(tmp_path.iterdir()) == [odd]
