"""`compare` against scib-metrics and scanpy."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
import sklearn.metrics

import syncyte
from support import inputs, program, report

BASELINE = "Unintegrated (PCA)"
KEYS = {"batch_key": "batch", "labels_key": "cell_type"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Cells with a batch effect, and two runs on them."""
    folder = tmp_path_factory.mktemp("study")
    data = program.simulate(folder / "data.h5ad", cells=900, genes=150, nonzeros_per_cell=40, cell_types=5)
    runs = syncyte.train_many(
        data, folder / "runs", sweep={"n_latent": [2, 8]}, batch_key="batch", report=False
    )
    return data, runs


def cases_of(data, runs):
    """Each embedding with the batches and the labels. The last is scanpy's PCA."""
    adata = anndata.read_h5ad(data)
    adata.X = adata.X.toarray()
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    pca = scanpy.pp.pca(adata.X, n_comps=50)
    codes = [adata.obs[key].cat.codes.to_numpy() for key in KEYS.values()]
    return [(latent, *codes) for latent in [*(run.latent for run in runs.values()), pca]]


@pytest.mark.slow
def test_scores_are_those_of_scib_metrics(study, tmp_path):
    found, cases = syncyte.compare(study[1], **KEYS).scores, cases_of(*study)
    expected = pd.DataFrame(report.scib_scores(cases, tmp_path, "--benchmark"), found.index)
    expected["pcr_comparison"] = (1 - expected["pcr"] / expected.pop("pcr")[BASELINE]).clip(lower=0)
    for name in expected:
        # k-means starts at random. The last principal components are noise, which no two solvers agree on.
        tolerances = [0.1] * 3 if name.startswith("kmeans") else [1e-3, 1e-3, 5e-3]
        np.testing.assert_array_less((found[name] - expected[name]).abs(), tolerances, err_msg=name)


def test_scores_by_their_definitions_on_any_ranks(study, tmp_path):
    runs = study[1]
    found = syncyte.compare(runs, tmp_path / "out", **KEYS).scores
    assert list(found.index) == [*(str(run.path) for run in runs.values()), BASELINE]
    widths, shares = [], []
    for latent, batches, labels in cases_of(*study):
        widths.append((sklearn.metrics.silhouette_score(latent, labels) + 1) / 2)
        means = pd.DataFrame(latent).groupby(batches).transform("mean")
        shares.append(sklearn.metrics.r2_score(latent, means, multioutput="variance_weighted"))
    np.testing.assert_allclose(found["silhouette_label"], widths, atol=1e-4)
    np.testing.assert_allclose(
        found["pcr_comparison"], np.maximum(0, 1 - shares / np.array(shares[-1])), atol=1e-3
    )
    batch = found[["bras", "ilisi", "graph_connectivity", "pcr_comparison"]].mean(axis=1)
    bio = found[["isolated_labels", "kmeans_nmi", "kmeans_ari", "silhouette_label", "clisi"]].mean(axis=1)
    np.testing.assert_allclose(found["total"], 0.4 * batch + 0.6 * bio, atol=1e-5)

    syncyte.compare(runs, tmp_path / "ranks", ranks=2, threads=1, **KEYS)
    assert (tmp_path / "ranks/scores.csv").read_text() == (tmp_path / "out/scores.csv").read_text()


def test_cells_are_matched_by_name(study, tmp_path):
    run = study[1]["n-latent=8"]
    other = run.adata[np.random.default_rng(0).permutation(900)[:500]].copy()
    other.obsm["X_other"] = other.obsm.pop("X_scVI")
    other.obsm["X_pca"] = np.zeros((500, 2))
    path = inputs.save(other, tmp_path / "<b>.h5ad")
    result = syncyte.compare([run, path], tmp_path / "out", use_rep="X_other", sample=300, **KEYS)
    pd.testing.assert_series_equal(result.scores.iloc[0], result.scores.iloc[1], check_names=False)
    page = program.Run(result.path)
    assert (page.facts["cells"], page.facts["shared_cells"]) == (300, 500)
    with report.chromium() as browser, report.opened(browser, page, width=500) as shown:
        assert set(report.texts(shown, "tbody th")) == set(result.scores.index)
        assert report.texts(shown, "tbody td")[0] == f"{result.scores['total'].max():.3f}"


def test_runs_on_an_anndata_need_their_counts(adata):
    run = syncyte.train(adata, max_epochs=1, report=False)
    with pytest.warns(syncyte.SyncyteWarning, match="no unintegrated baseline"):
        scores = syncyte.compare([run], batch_key="batch").scores
    assert list(scores.dropna(axis=1)) == ["dimensions", "ilisi", "batch_correction"]
    assert syncyte.compare(run, batch_key="batch", counts=adata).scores.index[-1] == BASELINE
    with pytest.raises(syncyte.InputError, match="lacks some cells"):
        syncyte.compare(run, batch_key="batch", counts=adata[:500].copy())


def test_refusals(study, tmp_path):
    runs = study[1]
    first, other = runs["n-latent=2"], inputs.save(inputs.cloud(50), tmp_path / "other.h5ad")
    for words, expected in [
        ([runs.path], "--batch-key is missing"),
        ([runs.path, "--batch-key=absent"], '"absent"'),
        ([first.path, other, "--batch-key=batch"], "share 0 cells"),
    ]:
        assert expected in program.refusal("compare", *words, "--out", tmp_path / "out")
    words = ["compare", runs.path, "--batch-key=batch", "--overwrite", "--out", first.path]
    assert "would be lost" in program.refusal(*words)
