"""`atlas`: its steps are the commands that it prints, and it redoes only what has changed."""

import json
import re
import shlex
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import syncyte
from support import commands, inputs, program, report
from support.choosing import write_parts

QUICK = {
    "n_top_genes": 200,
    "n_hidden": 32,
    "n_latent": 5,
    "n_layers": 1,
    "schedule": "fast",
    "max_epochs": 25,
    "threads": 1,
}
STEPS = ["pack", "qc", "genes", "train", "doublets", "cluster", "markers", "export"]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheet")
    study = inputs.raw_study()
    study.obs_names = [f"barcode{i % 200}" for i in range(600)]
    files = write_parts([study[i : i + 200] for i in (0, 200, 400)], folder)
    pd.DataFrame({"file": files, "donor": ["<b>", "it's", "it's"]}).to_csv(folder / "sheet.csv", index=False)
    return f"@{folder}/sheet.csv"


@pytest.fixture(scope="module")
def built(sheet, tmp_path_factory):
    return commands.atlas(sheet, tmp_path_factory.mktemp("built") / "my atlas", batch_key="donor", **QUICK)


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "copy")


def redone(run):
    return re.findall(r"^Step \d: syncyte (\w+)", run.stdout, re.MULTILINE)


def test_the_atlas_has_the_sound_cells_and_their_types(built):
    study, found = inputs.raw_study(), anndata.read_h5ad(built.path / "atlas.h5ad")
    study.obs_names = [f"barcode{i % 200}-part{i // 200}" for i in range(600)]
    assert redone(built) == STEPS
    assert "warning" not in built.stderr
    assert (found.X != study[found.obs_names].X).nnz == 0
    assert not set(found.obs_names) & set(study.obs_names[10:30])
    assert not (found.obs["outlier"] | found.obs["predicted_doublet"]).any()
    removed = sum(reason["cells"] for step in built.facts["steps"] for reason in step["removed"])
    assert 600 - removed == found.n_obs > 520
    assert sklearn.metrics.homogeneity_score(found.obs["cell_type"], found.obs["leiden"]) > 0.95
    assert {name: array.shape[1] for name, array in found.obsm.items()} == {"X_scVI": 5, "X_umap": 2}
    assert len(pd.read_csv(built.path / "markers.csv")) == 600 * found.obs["leiden"].nunique()


def test_each_printed_command_gives_its_steps_result(built, copy):
    for step in built.facts["steps"]:
        assert step["command"] in built.stdout
        words = [word.replace(str(built.path), str(copy)) for word in shlex.split(step["command"])[1:]]
        program.run(*words, "--threads=1")
    for name in ["counts.pack", "qc/qc.h5ad", "genes.csv", "markers.csv", "atlas.h5ad"]:
        assert (copy / name).stat().st_mtime_ns != (built.path / name).stat().st_mtime_ns
        assert (copy / name).read_bytes() == (built.path / name).read_bytes(), name


def test_only_what_an_option_affects_is_redone(sheet, copy):
    options = {"batch_key": "donor", "report": False, **QUICK}
    assert redone(commands.atlas(sheet, copy, **options)) == []
    for change, steps in [
        ({"method": "t-test"}, ["markers"]),
        ({"resolution": "0.3,2"}, STEPS[5:]),
        ({"doublets": False}, STEPS[5:]),
        ({"max_epochs": 2, "resolution": 1}, ["train", *STEPS[5:]]),
    ]:
        options |= change
        assert redone(commands.atlas(sheet, copy, **options)) == steps
    assert "predicted_doublet" not in anndata.read_h5ad(copy / "atlas.h5ad").obs
    (copy / "markers.csv").write_text("spoilt")
    assert redone(commands.atlas(sheet, copy, **options)) == ["markers"]


def test_a_stopped_atlas_resumes(sheet, built, tmp_path):
    options = {"batch_key": "donor", "report": False, "blocks_per_step": 1, "doublets": False, **QUICK}
    out = tmp_path / "atlas"
    program.run("atlas", sheet, *program.flags(out=out, max_time="0s", **options), status=75)
    assert (out / "model/checkpoint.h5").exists()
    assert not (out / "run.json").exists()
    resumed = commands.atlas(sheet, out, **options)
    assert redone(resumed) == ["train", *STEPS[5:]]
    np.testing.assert_array_equal(program.Run(out / "model").latent, program.Run(built.path / "model").latent)


def test_nothing_is_replaced_unasked(sheet, small, copy, tmp_path):
    before = json.loads((copy / "steps.json").read_text())
    assert "other inputs" in program.refusal("atlas", small, "--out", copy, ranks=2)
    assert "is the input" in program.refusal("atlas", copy / "atlas.h5ad", "--out", copy, "--overwrite")
    assert json.loads((copy / "steps.json").read_text()) == before
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/genes.csv").write_text("mine")
    assert "did not write" in program.refusal("atlas", sheet, "--out", tmp_path / "mine")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_key": "donr"}, 'Did you mean "donor"'),
        ({"resolution": "high"}, "--resolution"),
        ({"exclude_genes": "gone.txt"}, "gone.txt"),
    ],
)
def test_a_later_steps_fault_is_refused_before_the_first(options, words, sheet, tmp_path):
    assert words in program.refusal("atlas", sheet, *program.flags(out=tmp_path / "atlas", **options))
    assert not (tmp_path / "atlas/counts.pack").exists()


def test_the_page_has_the_markers_levels(built):
    adata = anndata.read_h5ad(built.path / "atlas.h5ad")
    counts = adata.to_df()
    levels = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0)).groupby(
        adata.obs["leiden"], observed=True
    )
    with report.chromium() as browser, report.opened(browser, built) as page:
        dots = page.evaluate("data.dots")
        genes = [gene["name"] for gene in dots["genes"]]
        np.testing.assert_allclose([row["means"] for row in dots["rows"]], levels.mean()[genes], atol=1e-4)
        np.testing.assert_allclose(
            [row["shares"] for row in dots["rows"]], levels.agg(lambda x: (x > 0).mean())[genes], atol=1e-4
        )
        page.get_by_label("Marker genes").select_option(label=genes[0])
        assert "Log-normalised" in page.inner_text(".legend")
        assert report.texts(page, "#steps .command") == [step["command"] for step in built.facts["steps"]]


def test_python_builds_one_on_two_ranks(tmp_path):
    study = inputs.raw_study(300)
    found = syncyte.atlas(study, ranks=2, batch_key="batch", qc_vars={"ig": ["gene10"]}, **QUICK)
    assert len(found.obs) == (~found.qc.obs["outlier"]).sum() - sum(
        r["cells"] for r in found.summary["steps"][4]["removed"]
    )
    assert "pct_counts_ig" in found.obs
    markers = syncyte.markers(study, obs=found, listed_only=True, groupby="leiden")
    pd.testing.assert_frame_equal(markers, found.markers)
    study.obsm["X_own"] = np.ones((300, 2))
    out = syncyte.export(study, tmp_path / "a.zarr", obs=found, listed_only=True)
    assert sorted(anndata.read_zarr(out).obsm) == ["X_own", "X_scVI", "X_umap"]
