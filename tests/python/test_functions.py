"""The functions give what the program gives."""

import html
import inspect
import json
import re
import subprocess
import sys
import typing

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import syncyte
from support import commands, inputs, program

QUICK = {"max_epochs": 2, "threads": 1}
NOT_OPTIONS = {"data", "ranks", "launcher", "accelerator", "devices", "strategy"}
# The last three are train_many's.
NOT_KEYWORDS = {"config", "progress", "json", "sweep", "split_by", "ranks_per_model"}
WITHOUT_OWN_KEYWORDS = {"accelerate", "inspect", "train_many"}


@pytest.fixture(scope="module")
def reference():
    return syncyte.train(inputs.small_atlas(), batch_key="batch", preset="reference", **QUICK)


@pytest.mark.parametrize(
    "name", [name for name in syncyte.__all__ if name.islower() and name not in WITHOUT_OWN_KEYWORDS]
)
def test_keywords_keep_up_with_the_options(name):
    script = program.run("completion", "fish").stdout
    found = re.findall(rf"contains -- {name} .*?' -l (\S+)( -[rx])?(?: -a '(.*?)')? -d", script)
    options = {option.replace("-", "_"): (value, choices.split()) for option, value, choices in found}
    parameters = inspect.signature(getattr(syncyte, name)).parameters
    keywords = set(parameters) - NOT_OPTIONS - (set() if name == "train" else {"model"})
    assert keywords == set(options) - NOT_KEYWORDS
    for keyword in keywords - {"device", "simd", "library_size"}:
        value, choices = options[keyword]
        kinds = typing.get_args(parameters[keyword].annotation)
        assert (kinds == (bool, type(None))) == (not value), keyword
        literals = [kind for kind in kinds if typing.get_origin(kind) is typing.Literal]
        assert {choice for kind in literals for choice in typing.get_args(kind)} == set(choices), keyword


def test_every_command_has_a_function():
    listed = re.findall(r"^  (\w+)  ", program.run("--help").stdout, re.MULTILINE)
    assert set(listed) - set(syncyte.__all__) == {"completion"}


def test_the_commands_around_an_analysis(adata, tmp_path):
    path = syncyte.simulate(tmp_path / "cells.h5ad", cells=300, genes=50)
    packed = syncyte.pack(path, tmp_path / "cells.pack", cells="batch != 'absent'", min_genes=0)
    assert syncyte.inspect(packed, nodes=[1, 3]) == program.inspect(packed, nodes="1,3")
    assert syncyte.inspect(adata, model="linear")["cells"] == 600
    assert list(syncyte.doctor(ranks=2)) == list(json.loads(program.run("doctor", "--json").stdout)[0])


def test_lightnings_words_for_devices(adata):
    run = syncyte.train(
        adata, accelerator="cpu", devices=2, strategy="ddp_find_unused_parameters_true", **QUICK
    )
    assert (run.summary["ranks"], run.summary["options"]["device"]) == (2, "cpu")
    for options, cure in [
        ({"accelerator": "mps"}, '"cpu"'),
        ({"strategy": "fsdp"}, "Leave it out"),
        ({"devices": 2, "ranks": 3}, "ranks=2"),
        ({"devices": "many"}, "number of ranks"),
    ]:
        with pytest.raises(syncyte.InputError, match=cure):
            syncyte.train(adata, **options)


def test_a_notebook_shows_the_report(reference):
    page = re.search(r'srcdoc="(.*)"></iframe>$', reference._repr_html_(), re.DOTALL)[1]
    assert '"' not in page
    assert html.unescape(page) == (reference.path / "report.html").read_text(encoding="utf-8")


def test_to_scvi_has_the_history_and_the_split(reference, adata):
    model = reference.to_scvi(adata[::-1].copy(), accelerator="cpu")
    np.testing.assert_array_equal(model.history["elbo_train"]["elbo_train"], reference.history["elbo_train"])
    for part, indices in {"train": model.train_indices, "validation": model.validation_indices}.items():
        assert set(model.adata.obs_names[indices]) == set(reference.obs.index[reference.obs["split"] == part])


def test_train_on_two_ranks(adata, small, tmp_path):
    options = {"batch_key": "batch", "categorical_covariate_keys": ["lane", "sick"], "n_latent": 4, **QUICK}
    options |= {"deeply_inject_covariates": False, "lr": 2e-3}
    run = syncyte.train(adata, tmp_path / "run", ranks=2, n_epochs_kl_warmup=None, **options)
    expected = program.train(small, tmp_path / "expected", ranks=2, n_epochs_kl_warmup=0, **options)
    assert run.summary["ranks"] == 2
    np.testing.assert_array_equal(run.latent, expected.latent)
    np.testing.assert_array_equal(run.history["elbo_train"], expected.history["elbo_train"])
    assert list(run.history["kl_weight"]) == [1, 1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["expected", "run"]


def test_embed(reference, adata, small, tmp_path):
    (tmp_path / "genes.txt").write_text("gene3\ngene7\n")
    options = {"normalized": True, "transform_batch": ["a", "c"], "library_size": "latent"}
    cells = syncyte.embed(reference, adata, gene_list=adata.var_names[[3, 7]], **options)
    expected = commands.embed(
        reference, small, tmp_path / "e.h5ad", gene_list=tmp_path / "genes.txt", **options
    )
    np.testing.assert_array_equal(cells.latent, expected.obsm["X_scVI"])
    np.testing.assert_array_equal(cells.adata.X, expected.X)
    assert cells.adata.shape == (600, 2)


def test_cluster(reference, adata, tmp_path):
    expected = commands.cluster(reference, tmp_path / "c", resolution="0.5,2", min_dist=0.1).adata
    adata.obsm["X_latent"] = pd.DataFrame(reference.latent, adata.obs_names)
    clusters = syncyte.cluster(adata, resolution=[0.5, 2], min_dist=0.1)
    assert "leiden_2" not in adata.obs
    clusters.add_to(adata)
    np.testing.assert_array_equal(clusters.latent, reference.latent)
    np.testing.assert_array_equal(adata.obsm["X_umap"], expected.obsm["X_umap"])
    assert list(adata.obs["leiden_0.5"]) == list(expected.obs["leiden_0.5"])
    assert (adata.obsp["connectivities"] != expected.obsp["connectivities"]).nnz == 0
    assert adata.uns["neighbors"]["params"]["use_rep"] == "X_latent"
    with pytest.raises(syncyte.InputError, match="in their order"):
        clusters.add_to(adata[::-1].copy())


def test_annotate_and_map(reference, adata, small, tmp_path):
    labelled = syncyte.annotate(reference, adata, labels_key="cell_type", **QUICK)
    expected = commands.annotate(reference, small, tmp_path / "a", labels_key="cell_type", **QUICK)
    np.testing.assert_array_equal(labelled.latent, expected.adata.obsm["X_scANVI"])
    assert list(labelled.obs["predicted_label"]) == list(expected.adata.obs["predicted_label"])

    options = {"batch_key": "lane", "labels_key": "cell_type", **QUICK}
    mapped = syncyte.map(reference, adata, reference_latent=reference, **options)
    expected = commands.map_query(
        reference, small, tmp_path / "m", reference_latent=reference.path, **options
    )
    np.testing.assert_array_equal(mapped.latent, expected.latent)
    assert list(mapped.obs["transferred_label"]) == list(expected.adata.obs["transferred_label"])


def test_de(reference, adata, small, tmp_path):
    options = {"groupby": "lane", "group1": 2, "group2": 33, "mode": "change", "n_samples_overall": 200}
    table = syncyte.de(reference, adata, **options)
    expected = commands.de(reference, small, tmp_path / "de.csv", **options)
    pd.testing.assert_frame_equal(table, expected.astype({"group1": str, "group2": str}))


def test_names_stay_text(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "batch": "--a, b",
        "lane": " 'lane', 2 ",
        "sick": '["x"]',
        "age": "-h",
        "cell_type": 'the "type", $HOME',
    }
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(["T, naive", "=B", "01", "None"])
    adata.obs = adata.obs.rename(columns=names)
    adata.var_names = ["NA", "-gene, 1", 'a "b"', *adata.var_names[3:]]
    path = inputs.save(adata, tmp_path / "@-a, 'b'.h5ad").name
    genes = list(adata.var_names[:30])
    covariates = {
        "categorical_covariate_keys": [names["lane"], names["sick"]],
        "continuous_covariate_keys": [names["age"]],
    }
    run = syncyte.train(
        path, "--help", batch_key=names["batch"], gene_list=genes, ranks=2, **covariates, **QUICK
    )
    assert run.path == tmp_path / "--help"
    assert {key: run.summary["options"][key] for key in covariates} == covariates
    assert list(run.adata.var_names) == genes

    groups = {"group1": ["T, naive", "=B", "01"], "group2": "None"}
    table = syncyte.de(run, adata, groupby=names["cell_type"], n_samples_overall=50, ranks=2, **groups)
    assert list(table["group1"].unique()) == groups["group1"]
    assert set(table["group2"]) == {"None"}
    assert set(table.index) == set(genes)


@pytest.mark.slow
def test_the_example_draws_the_cells(small, tmp_path):
    example = program.ROOT / "docs/examples/cells_to_umap.py"
    env = {"PYTHONPATH": str(program.ROOT / "src/python"), "MPLBACKEND": "agg"}
    data = inputs.save(inputs.small_atlas(n_cells=60), tmp_path / "few.h5ad")
    words = [sys.executable, example, data, "batch", tmp_path / "umap.png"]
    with program.started(words, env, stderr=subprocess.PIPE, text=True) as process:
        said = process.communicate(timeout=600)[1]
    assert process.returncode == 0, said
    pixels = matplotlib.image.imread(tmp_path / "umap.png")[..., :3]
    # The first batch's colour is among the dots, left of the legend.
    dots = pixels[:, : pixels.shape[1] * 3 // 4]
    assert (np.abs(dots - matplotlib.colormaps["tab10"].colors[0]).max(axis=2) < 0.01).sum() > 100
    manual = (program.ROOT / "docs/guides/python.md").read_text()
    assert example.read_text().split("\n\n")[-2] in manual
