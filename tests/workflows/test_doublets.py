"""doublets on cells whose doublets are known, and against scvi-tools' SOLO on the same classifier."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scvi
from sklearn.metrics import roc_auc_score

import syncyte
from support import commands, inputs, peer, program, report


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return inputs.save(inputs.with_doublets(), tmp_path_factory.mktemp("doublets") / "data.h5ad")


@pytest.fixture(scope="module")
def model(data):
    return program.train(data, data.parent / "model", batch_key="batch", encode_covariates=True, report=False)


@pytest.fixture(scope="module")
def run(model, data):
    return commands.doublets(model, data, data.parent / "run", save_classifiers=True, threads=2)


def samples_of(run):
    return pd.read_csv(run.path / "samples.csv", index_col="sample")


def scores_of(run):
    return run.adata.obs["doublet_score"]


def auroc(run, scores):
    """The mean over the samples."""
    samples = run.adata.obs.groupby("batch", observed=True)["doublet"]
    return np.mean([roc_auc_score(truth, scores[truth.index]) for _, truth in samples])


@pytest.fixture(scope="module")
def least_auroc(run, model, data):
    """scvi-tools', less a standard error for a sample's twenty-odd doublets."""
    scvi.settings.seed = 0
    base = peer.load(model, anndata.read_h5ad(data))
    solos = [
        scvi.external.SOLO.from_scvi_model(base, restrict_to_batch=name) for name in samples_of(run).index
    ]
    scores = pd.concat([peer.train(solo, max_epochs=60).predict()["doublet"] for solo in solos])
    assert auroc(run, scores) > 0.8
    return auroc(run, scores) - 0.04


def test_known_doublets_score_highest_and_each_sample_has_its_rate(run, model, least_auroc):
    obs = run.adata.obs
    assert auroc(run, scores_of(run)) > least_auroc
    assert obs["predicted_doublet"].equals(obs["doublet_score"].astype(float) > 0.8)
    np.testing.assert_allclose(run.latent, model.latent, atol=1e-5)
    rates = obs.groupby("batch", observed=True)["predicted_doublet"].mean()
    assert samples_of(run)["doublet_rate"].to_dict() == pytest.approx(rates.to_dict(), rel=1e-5)
    assert (run.facts["doublets"], run.facts["samples"]) == (obs["predicted_doublet"].sum(), 3)
    assert run.facts["data_identity"] == model.facts["data_identity"]


def test_scvi_tools_gives_the_same_scores_from_each_classifier(run, model, data):
    base = peer.load(model, anndata.read_h5ad(data))
    for sample, folder in samples_of(run)["classifier"].items():
        features = scvi.external.SOLO.from_scvi_model(base, restrict_to_batch=sample).adata
        theirs = scvi.external.SOLO.load(run.path / folder, features, accelerator="cpu").predict()
        np.testing.assert_allclose(scores_of(run)[theirs.index], theirs["doublet"], atol=1e-4)


def test_simulated_doublets_are_those_of_scvi_tools(model, data, tmp_path):
    """A classifier that scvi-tools saved scores the cells alike, and finds as many of either's doublets."""
    solo = scvi.external.SOLO.from_scvi_model(
        peer.load(model, anndata.read_h5ad(data)), restrict_to_batch="a", doublet_ratio=20, n_hidden=16
    )
    peer.train(solo, max_epochs=3).save(tmp_path / "solo")
    theirs = solo.predict(include_simulated_doublets=True)["doublet"]
    is_simulated = (solo.adata.obs["_solo_doub_sim"] == "doublet").to_numpy()
    median = float(theirs[is_simulated].median())
    options = {"classifier": tmp_path / "solo", "doublet_ratio": 20, "threshold": median}
    ours = commands.doublets(model, data, tmp_path / "run", **options)
    np.testing.assert_allclose(scores_of(ours)[theirs.index[~is_simulated]], theirs[~is_simulated], atol=1e-4)
    # Four standard deviations of the difference between two shares.
    assert samples_of(ours)["simulated_found"]["a"] == pytest.approx(
        0.5, abs=4 * np.sqrt(0.5 / is_simulated.sum())
    )
    assert "--classifier" in program.refusal("embed", tmp_path / "solo", data, "--out", tmp_path / "no.h5ad")


def test_a_samples_scores_depend_on_that_sample_alone(run, model, data, tmp_path):
    np.testing.assert_array_equal(
        scores_of(commands.doublets(model, data, tmp_path / "ranks", 2, threads=1)), scores_of(run)
    )
    alone = commands.doublets(model, data, tmp_path / "alone", cells="batch == 'b'")
    np.testing.assert_array_equal(scores_of(alone), scores_of(run)[alone.adata.obs_names])
    program.run("pack", data, "--out", tmp_path / "data.pack")
    packed = commands.doublets(model, tmp_path / "data.pack", tmp_path / "packed")
    np.testing.assert_array_equal(scores_of(packed), scores_of(run))


def test_a_stopped_run_goes_on_to_the_same_result(run, model, data, tmp_path):
    words = ["doublets", model.path, data, "--save-classifiers", "--threads=1", "--out", tmp_path / "run"]
    assert "after 1 of 3 samples" in program.run(*words, "--max-time=0s", status=75).stdout
    assert "--resume" in program.refusal(*words)
    assert "--threshold was 0.8" in program.refusal(*words, "--resume", "--threshold=0.6")
    assert "which has 1 sample" in program.run(*words, "--resume", ranks=2).stdout
    np.testing.assert_array_equal(scores_of(program.Run(tmp_path / "run")), scores_of(run))
    for name in ["samples.csv", "classifiers/0/model.pt"]:
        assert (tmp_path / "run" / name).read_bytes() == (run.path / name).read_bytes()
    assert "nothing to resume" in program.run(*words, "--resume").stdout


def test_both_schedules_on_both_engines(model, data, least_auroc, tmp_path):
    options = {"cells": "batch == 'a'", "max_epochs": 3}
    on_cpu = commands.doublets(model, data, tmp_path / "cpu", **options)
    on_torch = commands.doublets(model, data, tmp_path / "torch", engine="torch", **options)
    assert (on_cpu.facts["schedule"], on_torch.facts["engine"]) == ("scvi-tools", "torch")
    np.testing.assert_allclose(scores_of(on_torch), scores_of(on_cpu), atol=1e-4)
    stopped = commands.doublets(model, data, tmp_path / "early", schedule="scvi-tools")
    assert samples_of(stopped)["epochs"].between(31, 400).all()
    assert auroc(stopped, scores_of(stopped)) > least_auroc


def test_what_cannot_be_judged_is_named_and_left_unscored(model, tmp_path):
    adata = inputs.with_doublets()
    names = report.HOSTILE[:3]
    adata.obs["sample"] = pd.Categorical.from_codes(np.repeat([0, 1, 2, -1], [740, 50, 105, 5]), names)
    adata.X = adata.X.multiply(~np.isin(np.arange(900), [0, *range(790, 800)])[:, None]).tocsr()
    data = inputs.save(adata, tmp_path / "data.h5ad")
    with pytest.warns(syncyte.SyncyteWarning) as warned:
        result = syncyte.doublets(model.path, data, tmp_path / "run", sample_key="sample")
    assert any("2 samples have fewer than 100 cells" in str(warning.message) for warning in warned)
    assert list(np.flatnonzero(result.obs["doublet_score"].notna())) == list(range(1, 740))
    assert not result.obs["predicted_doublet"].iloc[740:].any()
    assert result.samples["scored_cells"].to_dict() == dict(zip(names, [739, 0, 0], strict=True))
    assert result.summary["unscored_samples"] == names[1:]

    singlets = program.inspect(data, obs=result.path / "latent.h5ad", cells="not predicted_doublet")
    assert singlets["cells"] == 900 - result.summary["doublets"]
    with report.chromium() as browser, report.opened(browser, program.Run(result.path)) as page:
        assert report.texts(page, "#samples .number") == ["739"]
        assert page.locator("#scores rect").count() == 100
        assert names[1] in page.locator("#samples").text_content()


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--sample-key=lanes", "lane"),
        ("--min-sample-cells=500", "the largest has"),
        ("--threshold=2", "--threshold"),
        ("--max-memory=100K", "more memory"),
    ],
)
def test_refusals(option, named, model, data, tmp_path):
    words = ["doublets", model.path, data, option, "--quiet"]
    assert named in program.refusal(*words, "--out", tmp_path / "run", ranks=2)
    assert not (tmp_path / "run").exists()


def test_neither_the_model_nor_a_classifier_is_taken_for_the_other(model, data, tmp_path):
    assert "holds a model" in program.refusal(
        "doublets", model.path, data, "--out", model.path, "--overwrite"
    )
    assert "not of SOLO" in program.refusal(
        "doublets", model.path, data, "--classifier", model.path, "--out", tmp_path / "run"
    )
