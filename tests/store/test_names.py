"""A cell, a sample, a label and a column keep their identity."""

import itertools
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

from support import commands, faults, formats, inputs, program
from support.choosing import chosen, refusal, train, write_parts
from support.inputs import save


def patients(adata, names="abc"):
    """200 cells each. One barcode in ten is in all of them."""
    parts = {}
    for i, name in enumerate(names):
        parts[name] = part = adata[200 * i : 200 * i + 200].copy()
        part.obs_names = [f"AC{cell}-1" if cell % 10 == 0 else f"{name}{cell}-1" for cell in range(200)]
    return parts


@pytest.fixture
def study(adata, tmp_path):
    """Three patients' files, and a table of the first two."""
    parts = patients(adata)
    rows = [pd.DataFrame({"source": name, "label": f"of {name}"}, parts[name].obs_names) for name in "ab"]
    pd.concat(rows).to_csv(tmp_path / "obs.csv")
    return {name: save(part, tmp_path / f"{name}.h5ad") for name, part in parts.items()}


@pytest.mark.parametrize("names", ["a", "b", "bc", "cab"])
def test_a_cell_gets_only_its_own_patient_s_label(names, study, tmp_path):
    obs, _, _ = chosen([study[name] for name in names], tmp_path, ranks=2, obs=tmp_path / "obs.csv")
    expected = [None if name == "c" else f"of {name}" for name in names for _ in range(200)]
    assert list(obs["label"].astype(object).where(obs["label"].notna(), None)) == expected


def test_the_same_where_the_file_has_the_column(study, adata, tmp_path):
    parts = patients(adata)
    merged = anndata.concat({"b": parts["b"][1::2], "c": parts["c"]}, label="source")
    obs, _, _ = chosen(save(merged, tmp_path / "merged.h5ad"), tmp_path, obs=tmp_path / "obs.csv")
    assert list(obs["label"].notna()) == list(obs["source"] == "b")


@pytest.mark.parametrize("options", [{}, {"batch_key": "source"}])
def test_a_table_of_other_patients_is_refused(options, study, tmp_path):
    table = pd.read_csv(tmp_path / "obs.csv", index_col=0)
    for rows in [table, table[:200]]:
        rows.to_csv(tmp_path / "obs.csv")
        message = refusal(study["c"], tmp_path, ranks=2, obs=tmp_path / "obs.csv", **options)
        assert 'starts with "a", and the data with "c"' in message


def test_a_lone_input_s_table_may_mean_something_else_by_source(adata, small, tmp_path):
    adata.obs[["lane"]].assign(source="blood").to_csv(tmp_path / "obs.csv")
    obs, _, said = chosen(small, tmp_path, obs=tmp_path / "obs.csv")
    assert (obs["source"] == "blood").all()
    assert "matched by name alone" in said


def cell_ranger_file(part, folder):
    (folder / "outs").mkdir(parents=True)
    formats.tenx_v3(part, path := folder / "outs/filtered_feature_bc_matrix.h5")
    return path


def test_a_second_donor_is_not_the_first(adata, tmp_path):
    parts = patients(adata, ["ref", "donor1", "donor2"])
    files = {name: cell_ranger_file(part, tmp_path / name) for name, part in parts.items()}
    model = train(files["ref"], tmp_path / "run", batch_key="source", preset="reference")
    for name in ["donor1", "donor2"]:
        model = commands.map_query(model, files[name], tmp_path / f"{name}.run", max_steps=1, report=False)
        assert f'Column "source" has 1 new category: {name}.' in model.stdout
    together, _, _ = chosen([files["donor2"], save(adata, tmp_path / "atlas.h5ad")], tmp_path)
    assert list(together["source"].cat.categories) == ["donor2", "atlas"]


def test_another_sample_under_a_known_name_is_pointed_out(study, tmp_path):
    model = train([study["a"], study["b"]], tmp_path / "run", batch_key="source", preset="reference")
    assert "warning" not in commands.embed(model, study["a"], tmp_path / "same.h5ad").uns["said"]
    (tmp_path / "elsewhere").mkdir()
    other = shutil.copy(study["c"], tmp_path / "elsewhere/a.h5ad")
    for name in ["model.h5", "model.pt"]:
        said = commands.embed(model.path / name, other, tmp_path / f"{name}.h5ad").uns["said"]
        assert "the name of a sample that the model knows, but other cells" in said


def test_a_model_keeps_the_names_that_the_first_release_gave(adata, tmp_path):
    parts = patients(adata)
    files = [cell_ranger_file(parts["a"], tmp_path / "a"), save(parts["b"], tmp_path / "b.h5ad")]
    former = anndata.concat({"filtered_feature_bc_matrix": parts["a"], "b": parts["b"]}, label="source")
    run = train(
        save(former, tmp_path / "former.h5ad"), tmp_path / "run", batch_key="source", preset="reference"
    )
    program.run("embed", run.path, *files, "--out", tmp_path / "out.h5ad")
    np.testing.assert_allclose(anndata.read_h5ad(tmp_path / "out.h5ad").obsm["X_scVI"], run.latent, atol=1e-5)
    obs, _, _ = chosen(files, tmp_path, obs=run.path / "latent.h5ad")
    assert list(obs["split"]) == list(run.adata.obs["split"])


def test_and_so_does_a_checkpoint_of_that_release(tmp_path):
    data = program.ROOT / "tests/data"
    adata = anndata.read_h5ad(data / "cells.h5ad")
    (tmp_path / "s1").mkdir()
    with anndata.settings.override(remove_unused_categories=False):
        parts = {"s1/counts.h5ad": adata[:70].copy(), "b.h5ad": adata[70:].copy()}
    files = [save(part, tmp_path / name) for name, part in parts.items()]
    options = faults.put_first_checkpoint_in(tmp_path / "run")
    program.train(files, tmp_path / "run", resume=True, max_time="0s", status=75, **options)
    run = program.train(files, tmp_path / "run", resume=True, **options)
    assert list(run.adata.obs["source"].cat.categories) == ["counts", "b"]


def test_index_unique_is_that_of_anndata(study, adata, tmp_path):
    files = list(study.values())
    repeating = train(files, tmp_path / "repeating", 2)
    assert '40 cells have the name of another, such as "AC0-1"' in repeating.stderr
    run = train(files, tmp_path / "run", 2, index_unique="-")
    assert "name of another" not in run.stderr
    assert list(run.adata.obs_names) == list(anndata.concat(patients(adata), index_unique="-").obs_names)
    # A table may have either kind of name.
    for table in [run, repeating]:
        obs, _, _ = chosen(study["b"], tmp_path, index_unique="-", obs=table.path / "latent.h5ad")
        pd.testing.assert_series_equal(obs["split"].astype(str), run.adata.obs["split"][200:400].astype(str))


def test_one_repeat_among_many_cells_is_found(tmp_path):
    adata = inputs.small_atlas(30_000, 3)
    adata.obs_names = [*adata.obs_names[:-1], "cell17"]
    assert (
        '1 cell has the name of another, such as "cell17"'
        in chosen(save(adata, tmp_path / "a.h5ad"), tmp_path)[2]
    )


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10", "2"], ["1E2", "10E1", "3E1"], ["1.10", "1.2", "2.0"], ["1", "1.0", "2"]]
)
def test_a_label_is_its_text(labels, adata, small, tmp_path):
    given = pd.Series(labels * 200, adata.obs_names, name="sub")
    given.to_csv(table := tmp_path / "obs.csv")
    sums = commands.pseudobulk(small, tmp_path / "sums.h5ad", obs=table, groupby="sub")
    assert sorted(sums.obs_names) == sorted(labels)
    for label in labels:
        np.testing.assert_array_equal(sums[label].X, adata[given == label].X.sum(0))
    assert list(chosen(small, tmp_path, obs=table, batch_key="sub")[0]["sub"]) == list(given)


def test_subclusters_stay_apart_whatever_their_use_and_numbers_stay_numbers(adata, small, tmp_path):
    table = pd.DataFrame(
        {"sub": ["1.1", "1.10", "2.5"] * 200, "dose": ["0.50", "2", "2.0"] * 200}, adata.obs_names
    )
    table.to_csv(path := tmp_path / "obs.csv")
    obs, _, _ = chosen(small, tmp_path, obs=path)
    assert (list(obs["sub"]), list(obs["dose"])) == (list(table["sub"]), [0.5, 2, 2] * 200)
    for query, n in [("sub == '1.10'", 200), ("sub > 2", 200), ("dose > 1", 400)]:
        assert len(chosen(small, tmp_path, obs=path, cells=query, batch_key="dose")[0]) == n


@pytest.mark.parametrize("twin", ["T\u00a0cell", "T cell\u200b", "T cell ", "T  cell"])
def test_labels_that_look_alike(twin, adata, tmp_path):
    adata.obs["label"] = ["T cell", "B cell", twin] * 200
    data = save(adata, tmp_path / "data.h5ad")
    said = program.run("pseudobulk", data, "--groupby=label", "--out", tmp_path / "sums.h5ad", ranks=2).stderr
    assert said.count("differ only in spaces") == 1
    assert '"T cell"' in said


AWKWARD = [
    ["CD4", "CD4/CD8", "CD4_CD8"],
    ["type/codes", "type"],
    ["_index", ".", "cells/", "/root", "a//b", "a/./b", "__categories/x"],
    ["split/merge", "confidence/low", "predicted_label/codes"],
    ["barcode/short", "reads/UMI"],
]


@pytest.mark.parametrize("names", AWKWARD, ids=lambda names: names[0])
def test_any_name_of_a_column_gives_a_file_that_anndata_opens(names, adata, tmp_path):
    adata.obs.index.name = "barcode"
    data = save(adata, tmp_path / "data.h5ad")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.choice([f"{i}a", f"{i}b"], 600) for i, name in enumerate(names)}, adata.obs_names
    )
    table.to_csv(path := tmp_path / "obs.csv")
    run = train(data, tmp_path / "run", obs=path)
    labelled = commands.annotate(
        run, data, tmp_path / "labelled", obs=path, labels_key="cell_type", max_steps=1
    )
    for obs in [run.adata.obs, labelled.adata.obs, chosen(data, tmp_path, obs=path)[0]]:
        assert list(obs.index) == list(adata.obs_names)
        np.testing.assert_array_equal(obs.iloc[:, adata.obs.shape[1] :].iloc[:, : len(names)], table)
    assert set(run.adata.obs["split"]) == {"train", "validation"}
    sums = commands.pseudobulk(data, tmp_path / "sums.h5ad", obs=path, groupby=",".join(names))
    assert set(map(tuple, sums.obs.iloc[:, : len(names)].to_numpy())) == set(map(tuple, table.to_numpy()))
    # A name that HDF5 can hold as it is stays.
    assert ("reads/UMI" in run.adata.obs) == ("reads/UMI" in names)


def test_a_column_with_the_name_of_the_index_does_not_rename_the_cells(adata, tmp_path):
    adata.obs.index.name = "barcode"
    pd.DataFrame({"barcode": [f"other{i}" for i in range(600)]}, list(adata.obs_names)).to_csv(
        tmp_path / "obs.csv"
    )
    obs, _, _ = chosen(save(adata, tmp_path / "data.h5ad"), tmp_path, obs=tmp_path / "obs.csv")
    assert (list(obs.index), obs["barcode"].iloc[7]) == (list(adata.obs_names), "other7")


def test_a_missing_folder_is_never_a_heading(adata, tmp_path):
    for name in ["s2", "Patient 2"]:
        formats.matrix_market(adata[:20], tmp_path / name)
    write_parts([adata[:20]], tmp_path)

    def status(*lines):
        (tmp_path / "files.txt").write_text("\n".join(lines))
        return program.run("inspect", f"@{tmp_path}/files.txt", status=2 if lines[0] in missing else 0).stderr

    missing = ["s1", "sample_1", "Patient 1", "one,s1,T cells"]
    for lines in [
        ["s1", "s2"],
        ["sample_1", "part0.h5ad"],
        ["Patient 1", "Patient 2"],
        ["one,s1,T cells", "two,s2,B cells"],
    ]:
        assert "line 1" in status(*lines)
    for heading, line in itertools.product(
        ["path", "Sample ID", "x", "Samples of 2024"], ["s2", "part0.h5ad"]
    ):
        assert "taken as a heading" in status(heading, line)
    assert status("sample,Pfad,group", "two,s2,B cells") == ""


def test_a_collection_that_lacks_a_dataset(adata, tmp_path):
    for number in [0, 1, 3]:
        save(adata[:20].copy(), tmp_path / f"dataset_{number}.h5ad")
        assert ("has no dataset_2" in program.run("inspect", tmp_path).stderr) == (number == 3)
