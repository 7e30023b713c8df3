"""Any AnnData trains as its file would, and is left as it was."""

import datetime
import gc
import tempfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import syncyte
from support import inputs, program
from syncyte import _counts

OPTIONS = {"batch_key": "batch", "max_steps": 5, "threads": 1}
KEPT = np.arange(600) % 5 > 0


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return program.train(inputs.save(inputs.small_atlas()[KEPT].copy(), folder / "a.h5ad"), folder, **OPTIONS)


def with_x(adata, matrix):
    return anndata.AnnData(matrix, obs=adata.obs, var=adata.var)


def in_a_layer(adata):
    return anndata.AnnData(adata.X.log1p(), obs=adata.obs, var=adata.var, layers={"counts": adata.X})


def in_raw(adata):
    normalised = with_x(adata, adata.X.log1p())
    normalised.raw = adata
    return normalised[:, :10]


def backed(adata, folder):
    return anndata.read_h5ad(inputs.save(adata, folder / "backed.h5ad"), backed="r")


FORMS = {
    "view": lambda whole, kept, folder: (whole[KEPT], {}),
    "dense view": lambda whole, kept, folder: (with_x(whole, whole.X.toarray().astype(np.float16))[KEPT], {}),
    "csc": lambda whole, kept, folder: (with_x(kept, scipy.sparse.csc_array(kept.X, dtype=np.int64)), {}),
    "layer": lambda whole, kept, folder: (in_a_layer(kept), {"layer": "counts"}),
    "raw": lambda whole, kept, folder: (in_raw(kept), {"use_raw": True}),
    "backed": lambda whole, kept, folder: (backed(kept, folder), {}),
    "backed view": lambda whole, kept, folder: (backed(whole, folder)[KEPT], {}),
    "backed csc": lambda whole, kept, folder: (backed(with_x(kept, kept.X.tocsc()), folder), {}),
    "backed dense": lambda whole, kept, folder: (backed(with_x(kept, kept.X.toarray()), folder), {}),
    "backed raw": lambda whole, kept, folder: (backed(in_raw(kept).copy(), folder), {"use_raw": True}),
    "list": lambda whole, kept, folder: ([kept[:100], inputs.save(kept[100:].copy(), folder / "b.h5ad")], {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_files_latent(form, adata, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(_counts, "SLAB_VALUES", 9000)
    data, options = FORMS[form](adata, adata[KEPT].copy(), tmp_path)
    was_view = getattr(data, "is_view", None)
    run = syncyte.train(data, **options, **OPTIONS)
    np.testing.assert_array_equal(run.latent, expected.latent)
    assert list(run.obs.index) == list(adata.obs_names[KEPT])
    assert getattr(data, "is_view", None) == was_view


def test_odd_columns_arrive_and_the_anndata_is_unchanged(adata):
    cycles = {
        "nullable": pd.array([1, None, 3], "Int64"),
        "maybe": pd.array([True, None, False], "boolean"),
        "share": pd.array([0.5, None, 2], "Float64"),
        "text": pd.array(["a", None, "b"], "string"),
        "mixed": np.array(["a", 1, 2.5], object),
        "flags": np.array([True, None, False], object),
        "empty": np.array([None] * 3, object),
        "day": pd.to_datetime(["2020-01-01", "2020-01-02", None]).array,
        "dates": np.array([datetime.date(2020, 1, 1)] * 3),
        "bins": pd.cut([1, 5, 9], [0, 3, 6, 10]),
        "lists": pd.Series([[1], [2, 3], []]).array,
        "CD4/CD8": np.array([1, 2, 3]),
        "CD4": np.array([1, 2, 3]),
        "reads/UMI": np.array([1, 2, 3]),
        7: np.array([1, 2, 3], np.uint8),
    }
    for name, values in cycles.items():
        adata.obs[name] = values.take(np.arange(600) % 3)
    adata.obs.index.name = "batch"
    adata.X.indices[:2], adata.X.data[:2] = adata.X.indices[1::-1].copy(), adata.X.data[1::-1].copy()
    adata.X.has_sorted_indices = False
    obs, indices = adata.obs.copy(), adata.X.indices.copy()

    with pytest.warns(syncyte.SyncyteWarning, match=r"\['CD4/CD8'\] are left out"):
        run = syncyte.train(adata, batch_key="mixed", categorical_covariate_keys=["bins", "7"], max_steps=1)
    assert {
        name: [None if pd.isna(value) else value for value in run.obs[name][:3]] for name in list(cycles)[:7]
    } == {
        "nullable": [1, None, 3],
        "maybe": [True, None, False],
        "share": [0.5, None, 2],
        "text": ["a", None, "b"],
        "mixed": ["a", "1", "2.5"],
        "flags": [True, None, False],
        "empty": [None] * 3,
    }
    assert list(run.obs["bins"].cat.categories) == ["(0, 3]", "(3, 6]", "(6, 10]"]
    pd.testing.assert_frame_equal(adata.obs, obs)
    np.testing.assert_array_equal(adata.X.indices, indices)
    assert (list(adata.obsm), list(adata.uns)) == ([], [])


def test_only_the_counts_are_written_and_nothing_stays(adata, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    adata = in_a_layer(adata)
    adata.layers["other"], adata.obsm["X_pca"], adata.raw = adata.X, np.ones((600, 2)), adata
    spy = ["sh", "-c", 'for last; do :; done; cp "$last" "$0"; exec "$@"', tmp_path / "seen.h5ad"]

    def written():
        with h5py.File(tmp_path / "seen.h5ad") as file:
            return sorted(file), list(file["layers"])

    run = syncyte.train(adata, layer="counts", max_steps=1, launcher=spy)
    assert written() == (["layers", "obs", "var"], ["counts"])
    assert not list(temporary.rglob("adata*"))
    for model, matrices in ((run, []), (run.path / "model.pt", ["X"])):
        cells = syncyte.embed(model, adata, launcher=spy)
        assert written() == ([*matrices, "layers", "obs", "var"], ["counts"])
        np.testing.assert_allclose(cells.latent, run.latent, atol=1e-5)

    saved, latent = run.save(tmp_path / "saved"), run.latent
    del run, cells
    gc.collect()
    assert not list(temporary.iterdir())
    np.testing.assert_array_equal(saved.latent, latent)


def test_to_scvi_picks_the_genes_and_columns(adata):
    adata = in_a_layer(adata)
    adata.var["symbol"] = adata.var_names.str.upper()
    options = {"layer": "counts", "gene_mask": "chosen", "gene_key": "symbol", "encode_covariates": True}
    run = syncyte.train(
        adata, batch_key=["batch", "sick"], continuous_covariate_keys="age", max_epochs=2, **options
    )
    columns = list(adata.obs)
    model = run.to_scvi(adata[::-1, ::-1], accelerator="cpu")
    np.testing.assert_allclose(model.get_latent_representation(), run.latent[::-1], rtol=0, atol=1e-4)

    adata.obs["known"] = adata.obs["cell_type"].where(KEPT)
    labelled = syncyte.annotate(run, adata, labels_key="known", gene_key="symbol", max_epochs=1)
    model = labelled.to_scvi(adata, accelerator="cpu")
    np.testing.assert_allclose(model.get_latent_representation(), labelled.latent, rtol=0, atol=1e-4)
    assert list(model.predict()) == list(labelled.obs["predicted_label"])
    assert list(adata.obs) == [*columns, "known"]


def test_to_scvi_counts_missing_genes_as_zero_as_embed_does(adata):
    run = syncyte.train(in_raw(adata), use_raw=True, max_epochs=2)
    with pytest.warns(syncyte.SyncyteWarning, match="lacks 5 of the model's 70 genes"):
        model = run.to_scvi(in_raw(adata[:, 5:].copy()), accelerator="cpu")
    expected = syncyte.embed(run, adata[:, 5:]).latent
    np.testing.assert_allclose(model.get_latent_representation(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("form", "cure"), [(in_a_layer, "give layer='counts'"), (in_raw, "give use_raw=True")]
)
def test_the_refusal_of_normalised_values_says_where_the_counts_are(form, cure, adata):
    with pytest.raises(syncyte.InputError, match=cure) as refusal:
        syncyte.train(form(adata), **OPTIONS)
    assert "No other matrix" not in str(refusal.value)


def test_a_model_remembers_raw_and_the_advice_names_no_temporary_file(adata, tmp_path):
    both = with_x(adata, adata.X.sign())
    both.raw = adata
    run = syncyte.train(both, tmp_path / "run", use_raw=True, **OPTIONS)
    for model in [run, run.path / "model.pt"]:
        np.testing.assert_allclose(syncyte.embed(model, both).latent, run.latent, atol=1e-5)
    assert np.abs(syncyte.embed(run, both, layer="X").latent - run.latent).max() > 0.01
    assert run.summary["advice"]
    assert not any("command" in advice for advice in run.summary["advice"])


def test_a_column_with_the_name_of_the_index_names_the_genes(adata):
    """Files from Seurat have one."""
    genes = list(adata.var_names)
    adata.var = pd.DataFrame({"_index": genes}, index=map(str, range(adata.n_vars)))
    run = syncyte.train(adata, gene_key="_index", max_steps=1, report=False)
    assert list(anndata.read_h5ad(run.path / "latent.h5ad").var_names) == genes
