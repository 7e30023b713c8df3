"""What report.html holds, and how it is written. test_report_page.py opens it in a browser."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

from support import commands, inputs, program, report
from support.program import train


def assert_same_scores(run, expected):
    """Both stop their search for the neighbours' weights within 1e-5 of the entropy."""
    for name in ["ilisi", "silhouette_batch", "clisi", "silhouette_label"]:
        assert run.facts["scores"][name] == pytest.approx(expected[name], abs=1e-4), name


def layout_of(run):
    picture = report.data_of(run)["picture"]
    return run.latent[picture["cells"]], np.column_stack([picture["x"], picture["y"]]).astype(float)


def kept_neighbours(latent, layout, k=15):
    """The share of each cell's neighbours in the latent that are its neighbours in the layout."""
    near, drawn = (NearestNeighbors(n_neighbors=k).fit(points).kneighbors()[1] for points in (latent, layout))
    return (near[:, :, None] == drawn[:, None, :]).any(axis=2).mean()


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """A run whose batches are partly mixed."""
    folder = tmp_path_factory.mktemp("simulated")
    data = program.simulate(folder / "data.h5ad", cells=2048, genes=200, cell_types=6)
    return train(data, folder / "run", batch_key="batch", max_epochs=15, ranks=2)


@pytest.fixture(scope="module")
def rare_kinds(tmp_path_factory):
    """30,000 cells, of which a few are of rare types or batches, and some have no `ward`."""
    adata = inputs.small_atlas(30_000, 10)
    types = adata.obs["cell_type"].astype(str).to_numpy()
    types[[7]], types[[5, 15_000, 29_999]], types[1000::1000] = "one", "three", "some"
    batches = np.where(np.arange(30_000) % 1500 == 3, "small", adata.obs["batch"].astype(str))
    wards = pd.Categorical.from_codes(np.arange(30_000) % 3 - 1, ["east", "west"])
    adata.obs = adata.obs.assign(cell_type=pd.Categorical(types), batch=pd.Categorical(batches), ward=wards)
    return inputs.save(adata, tmp_path_factory.mktemp("rare") / "data.h5ad")


@pytest.mark.slow
def test_the_scores_are_those_of_scib_metrics(simulated, tmp_path):
    adata = inputs.small_atlas(64)
    labels = adata.obs["cell_type"].astype(str).to_numpy()
    labels[:8], labels[8] = "Unknown", "alone"
    adata.obs["cell_type"] = pd.Categorical(labels)
    data = inputs.save(adata, tmp_path / "few.h5ad")
    model = train(data, tmp_path / "model", batch_key="batch", max_epochs=30)
    partly_labelled = commands.annotate(model, data, tmp_path / "few", labels_key="cell_type", threads=3)

    runs, cases = [simulated, partly_labelled], []
    for run in runs:
        obs, (latent,) = run.adata.obs, [v for k, v in run.adata.obsm.items() if k.startswith("X_")]
        codes = np.where(obs["cell_type"] == "Unknown", -1, obs["cell_type"].cat.codes)
        cases.append((latent, obs["batch"].cat.codes.to_numpy(), codes))
    theirs = report.scib_scores(cases, tmp_path)
    for run, expected in zip(runs, theirs, strict=True):
        assert_same_scores(run, expected)
    # The two shuffles differ, so these agree only as two medians of a sample do.
    scores = simulated.facts["scores"]
    assert scores["ilisi_if_mixed"] == pytest.approx(theirs[0]["ilisi_if_mixed"], abs=0.07)
    assert 0.01 < scores["ilisi"] < scores["ilisi_if_mixed"] - 0.2


@pytest.mark.slow
def test_the_scores_of_a_sample_are_those_of_scib_metrics(rare_kinds, tmp_path):
    run = train(rare_kinds, tmp_path / "run", batch_key="batch", max_epochs=2, ranks=2)
    picture = report.data_of(run)["picture"]
    cells = picture["cells"][: picture["n_random"]]
    codes = [run.adata.obs[key].cat.codes.to_numpy()[cells] for key in ["batch", "cell_type"]]
    (expected,) = report.scib_scores([(run.latent[cells], *codes)], tmp_path)
    assert_same_scores(run, expected)


def test_the_picture_keeps_neighbours_far_better_than_a_projection(simulated):
    latent, layout = layout_of(simulated)
    projected = PCA(2).fit_transform(latent)
    assert trustworthiness(latent, layout) > trustworthiness(latent, projected)
    assert kept_neighbours(latent, layout) > 1.5 * kept_neighbours(latent, projected)


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "ding2020_pbmc.h5ad", "zheng2017_pbmc_sorted.h5ad"])
def test_the_picture_is_as_faithful_as_umap_learns(name, simulated, tmp_path):
    import umap

    run = train(inputs.real(name), tmp_path / "run", max_epochs=10) if name else simulated
    latent, ours = layout_of(run)
    theirs = umap.UMAP(min_dist=0.5, random_state=0).fit_transform(latent)
    for measure, slack in [(trustworthiness, 0.005), (kept_neighbours, 0.02)]:
        figures = measure(latent, ours), measure(latent, theirs)
        print(name, len(latent), measure.__name__, figures)
        assert figures[0] > figures[1] - slack


def test_the_sample_has_the_rare_categories_and_is_the_same_on_any_ranks(rare_kinds, tmp_path):
    options = {"batch_key": "batch", "max_steps": 1, "blocks_per_step": 1, "train_size": 1}
    run = train(rare_kinds, tmp_path / "one", **options)
    picture = report.data_of(run)["picture"]
    cells, obs = picture["cells"], run.adata.obs
    assert len(set(cells)) == len(cells) < 10_050
    assert picture["n_random"] == run.facts["scores"]["cells"] == 10_000
    # Each tenth of the input has 1,000 of them, with a deviation of 25.
    assert np.abs(np.bincount(np.array(cells[:10_000]) // 3000) - 1000).max() < 100

    uses = {"batch": "batch", "cell_type": "guessed_label", "ward": "other", "split": "other"}
    assert {column["key"]: column["use"] for column in picture["columns"]} == uses
    for column in picture["columns"]:
        values, sizes = obs[column["key"]], obs[column["key"]].value_counts().loc[lambda n: n > 0]
        drawn = pd.Series(pd.Categorical.from_codes(column["codes"], column["names"]))
        assert drawn.astype(object).equals(pd.Series(values.iloc[cells].to_numpy(object), dtype=object))
        assert dict(zip(column["names"], column["sizes"], strict=True)) == sizes.to_dict()
        assert all((drawn == name).sum() >= min(20, size) for name, size in sizes.items())

    for name, same in [("three", True), ("seeded", False)]:
        how = {"ranks": 3, "threads": 1} if same else {"seed": 1}
        other = report.data_of(train(rare_kinds, tmp_path / name, **options, **how))["picture"]
        assert (other["cells"] == cells, other["columns"] == picture["columns"]) == (same, same)


def test_one_latent_gives_one_picture_on_any_ranks_and_threads(small, tmp_path):
    """Mapping cannot move the latent of a model that does not encode covariates."""
    model = train(small, tmp_path / "model", batch_key="batch", max_epochs=3)
    one = commands.map_query(model, small, tmp_path / "one", max_epochs=1, threads=1)
    many = commands.map_query(model, small, tmp_path / "many", max_epochs=1, ranks=3, threads=2)
    np.testing.assert_array_equal(one.latent, many.latent)
    assert report.data_of(one)["picture"] == report.data_of(many)["picture"]
    assert one.facts["scores"] == many.facts["scores"]


def test_the_confusion_counts_are_those_of_the_output(adata, tmp_path):
    labels = adata.obs["cell_type"].astype(str).to_numpy()
    labels[::4], labels[1::7] = "Unknown", "type 0"
    adata.obs["given"] = pd.Categorical(labels)
    data = inputs.save(adata, tmp_path / "data.h5ad")
    model = train(data, tmp_path / "model", max_epochs=10)
    run = commands.annotate(model, data, tmp_path / "run", labels_key="given", ranks=3)
    confusion = report.data_of(run)["confusion"]
    obs = run.adata.obs.query("given != 'Unknown'")
    groups = obs.groupby(["given", "predicted_label"], observed=True)["split"]
    expected = {pair: (len(split), (split == "validation").sum()) for pair, split in groups}
    names = confusion["names"]
    assert {(names[a], names[b]): (n, held) for a, b, n, held in confusion["pairs"]} == expected
    assert len(expected) > len(names)


@pytest.mark.parametrize("n_cells", [2, 3, 13, 16])
def test_a_handful_of_cells_that_are_all_alike(n_cells, adata, tmp_path):
    few = adata[:n_cells].copy()
    few.X = adata.X[[0] * n_cells]
    run = train(
        inputs.save(few, tmp_path / "few.h5ad"),
        tmp_path / "run",
        batch_key="batch",
        train_size=1,
        max_epochs=1,
    )
    picture = report.data_of(run)["picture"]
    assert len(set(zip(picture["x"], picture["y"], strict=True))) == n_cells
    assert (run.facts["scores"]["clisi"] is None) == (n_cells < 12)


def test_the_advice_follows_the_run(small, tmp_path):
    def topics(name, **options):
        return [advice["topic"] for advice in train(small, tmp_path / name, **options).facts["advice"]]

    assert topics("short", max_epochs=6) == ["not_converged", "kl_weight"]
    assert (
        topics("whole", lr=0.01, n_epochs_kl_warmup=5, early_stopping=True, early_stopping_patience=5) == []
    )


def test_it_can_be_left_out_and_then_an_earlier_one_goes(small, tmp_path):
    out = tmp_path / "run"
    first = train(small, out, max_epochs=1)
    assert "report.html" in first.stdout
    phases = [first.facts[f"{name}_seconds"] for name in ["load", "train", "output", "report"]]
    assert 0 < phases[-1] < sum(phases) < first.facts["total_seconds"]
    second = train(small, out, max_epochs=1, overwrite=True, report=False)
    assert "report.html" not in [*os.listdir(out), *second.stdout.split()]
    assert (second.facts["report_seconds"], "scores" in second.facts) == (0, False)
    assert "nothing to resume" in train(small, out, max_epochs=1, resume=True).stdout


def test_somebody_elses_report_is_not_replaced_unasked(small, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "(report.html)" in program.refusal("train", small, "--out", tmp_path)
    train(small, tmp_path, max_epochs=1, report=False)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_page_that_cannot_be_written_does_not_lose_the_run(small, tmp_path):
    (tmp_path / "run/.report.html.partial/in the way").mkdir(parents=True)
    run = train(small, tmp_path / "run", max_epochs=1, ranks=2)
    assert run.stderr.count("The run has no report.html") == 1
    assert sorted(os.listdir(run.path)) == ["history.csv", "latent.h5ad", "model.h5", "model.pt", "run.json"]
