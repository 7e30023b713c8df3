"""Files as people have them, which must give the clean file's result."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from support import inputs, program
from support.formats import replace
from support.inputs import save

OPTIONS = {"max_epochs": 1, "batch_key": "batch", "n_hidden": 16, "threads": 1}


@pytest.fixture(scope="module")
def clean(small, tmp_path_factory):
    return program.train(small, tmp_path_factory.mktemp("clean") / "run", **OPTIONS)


def assert_same(path, clean, tmp_path, **options):
    np.testing.assert_array_equal(
        program.train(path, tmp_path / "run", **OPTIONS | options).latent, clean.latent
    )


@pytest.mark.parametrize(
    ("values", "indices", "how"),
    [
        ("u1", "i8", {}),
        ("f2", "u2", {"compression": "gzip"}),
        (">f8", ">i4", {"compression": "gzip", "chunks": (100,)}),
        ("f8", "i8", {"compression": "gzip", "chunks": (777,), "shuffle": True}),
        ("i2", "u8", {"compression": "gzip", "chunks": (64,)}),
        ("u4", "i1", {"compression": "gzip", "chunks": (500,), "fletcher32": True}),
    ],
)
def test_any_number_type_and_chunking(values, indices, how, adata, clean, tmp_path):
    path = save(adata, tmp_path / "data.h5ad")
    replace(path, "X/data", lambda array: array.astype(values), **how)
    replace(path, "X/indices", lambda array: array.astype(indices), **how)
    assert_same(path, clean, tmp_path)


def test_unsorted_and_repeated_genes_and_stored_zeros(adata, clean, tmp_path):
    rng = np.random.default_rng(0)
    entries = adata.X.tocoo()
    part = rng.binomial(entries.data.astype(int), 0.5)
    rows, genes = (
        np.tile(entries.row, 3),
        np.r_[entries.col, entries.col, rng.integers(adata.n_vars, size=entries.nnz)],
    )
    order = np.lexsort((rng.random(len(rows)), rows))
    values = np.r_[part, entries.data - part, 0 * part]
    adata.X = scipy.sparse.csr_matrix((values[order], genes[order], 3 * adata.X.indptr), adata.shape)
    assert_same(save(adata, tmp_path / "data.h5ad"), clean, tmp_path)


@pytest.mark.parametrize("where", [{"layer": "raw counts"}, {"use_raw": True}])
def test_counts_in_a_layer_or_in_raw(where, adata, clean, tmp_path):
    adata.raw = adata.copy()
    adata.layers["raw counts"] = adata.X.copy()
    adata.X = adata.X.log1p().toarray()
    assert_same(save(adata, tmp_path / "data.h5ad", compression="gzip"), clean, tmp_path, **where)


@pytest.mark.parametrize("use_raw", [False, True])
def test_a_gene_mask_is_the_same_as_cutting_the_file(use_raw, adata, tmp_path):
    adata.obs["batch"] = adata.obs["batch"].cat.remove_unused_categories()  # as cutting does
    cut = program.train(
        save(adata[:, adata.var["chosen"]].copy(), tmp_path / "cut.h5ad"), tmp_path / "cut", **OPTIONS
    )
    if use_raw:  # as scanpy leaves it: raw has every gene and no mask
        adata.raw = anndata.AnnData(adata.X, var=adata.var[[]])
        adata = adata[:, adata.var["chosen"]].copy()
    assert_same(save(adata, tmp_path / "data.h5ad"), cut, tmp_path, gene_mask="chosen", use_raw=use_raw)
    assert list(program.Run(tmp_path / "run").adata.var_names) == list(cut.adata.var_names)


@pytest.mark.parametrize("kind", ["object", "string", "fixed width", "int64", "Int32", "float32"])
def test_a_batch_column_of_any_kind(kind, adata, tmp_path):
    numbers = adata.obs["lane"]
    texts = numbers.map("{:03d}".format)
    adata.obs["as category"] = texts.astype("category")
    adata.obs["batch"] = (
        numbers.astype(kind) if kind[-1].isdigit() else texts.astype(kind.replace("fixed width", "object"))
    )
    adata.obs.index = adata.obs.index.astype("string" if kind == "string" else object)
    path = save(adata, tmp_path / "data.h5ad", convert_strings_to_categoricals=False)
    if kind == "fixed width":
        replace(path, "obs/batch", lambda array: array.astype("S5"))
    assert_same(
        path, program.train(path, tmp_path / "expected", **OPTIONS | {"batch_key": "as category"}), tmp_path
    )
    pd.testing.assert_frame_equal(
        program.Run(tmp_path / "run").adata.obs.drop(columns="split"), anndata.read_h5ad(path).obs
    )


@pytest.mark.parametrize(
    ("n_cells", "ranks", "options"),
    [
        (4409, 1, {}),
        (4409, 1, {"train_size": 0.9}),
        (257, 2, {"train_size": 1}),
        (40, 1, {}),
        (130, 3, {}),
        (3, 3, {}),
    ],
)
def test_any_number_of_cells(n_cells, ranks, options, tmp_path):
    path = save(inputs.small_atlas(n_cells), tmp_path / "data.h5ad")
    run = program.train(path, tmp_path / "run", ranks=ranks, **OPTIONS | options)
    assert run.latent.shape == (n_cells, 10)
    assert np.isfinite(run.latent).all()
    assert np.isfinite(run.history["elbo_train"]).all()


@pytest.mark.parametrize("options", [{"dispersion": "gene-batch"}, {"use_observed_lib_size": False}])
def test_a_batch_of_one_cell(options, adata, tmp_path):
    adata.obs.loc["cell7", "batch"] = "never"
    run = program.train(
        save(adata, tmp_path / "data.h5ad"), tmp_path / "run", **OPTIONS | options | {"train_size": 1}
    )
    assert np.isfinite(run.history["elbo_train"]).all()


def test_empty_cells_are_embedded_but_not_trained_on(adata, tmp_path):
    empty = np.arange(adata.n_obs) % 7 == 0
    adata.X = scipy.sparse.csr_matrix(adata.X.multiply(~empty[:, None]))
    run = program.train(save(adata, tmp_path / "data.h5ad"), tmp_path / "run", ranks=2, **OPTIONS)
    assert run.stderr.count(f"{empty.sum()} cells have no counts") == 1
    np.testing.assert_array_equal(run.adata.obs["split"] == "unused", empty)
    assert np.isfinite(run.latent).all()


def test_fractional_and_very_large_counts_keep_their_values(adata, tmp_path):
    adata.X.data *= np.random.default_rng(0).uniform(0.5, 1, adata.X.nnz).astype("f4")
    adata.X.data[::500] = 70_001
    run = program.train(save(adata, tmp_path / "data.h5ad"), tmp_path / "run", **OPTIONS)
    assert run.facts["total_counts"] == pytest.approx(adata.X.data.sum(dtype="f8"), rel=1e-12)
    assert "not whole numbers" in run.stderr
    assert np.isfinite(run.history["elbo_validation"]).all()


def test_plain_reads_take_over_where_mpi_io_fails(small, tmp_path):
    usual = program.train(small, tmp_path / "usual", ranks=2, **OPTIONS)
    plain = program.train(
        small, tmp_path / "plain", ranks=2, env={"OMPI_MCA_io": "^ompio,romio341"}, **OPTIONS
    )
    assert (usual.by_rank("read_method"), plain.by_rank("read_method")) == (["mpi-io"] * 2, ["posix"] * 2)
    np.testing.assert_array_equal(plain.latent, usual.latent)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("anndata-0.11.4_counts_in_layers.h5ad", {"layer": "counts"}),
        ("cellxgene-schema_example_valid.h5ad", {"use_raw": True}),
    ],
)
def test_files_from_other_writers(name, options, tmp_path):
    path = inputs.real(f"wild/{name}")
    adata = anndata.read_h5ad(path)
    counts = adata.raw.X if "use_raw" in options else adata.layers["counts"]
    run = program.train(path, tmp_path / "run", max_epochs=1, **options)
    assert (run.facts["nonzeros"], run.facts["total_counts"]) == (counts.count_nonzero(), counts.sum())
    pd.testing.assert_frame_equal(run.adata.obs.drop(columns="split"), adata.obs)


def test_names_stay_text(adata, tmp_path):
    name = 'a "b",\t$(c) \u00e9\x1b[2J'
    adata.obs[name] = adata.obs["batch"]
    adata.obs["split"] = 1
    run = program.train(
        save(adata, tmp_path / "it's $HOME.h5ad"), tmp_path / "a b/c", **OPTIONS | {"batch_key": name}
    )
    assert json.loads((run.path / "run.json").read_text())["options"]["batch_key"] == name
    assert (run.adata.obs["split_input"] == 1).all()
    assert "\x1b" not in program.run("inspect", tmp_path / "it's $HOME.h5ad").stdout
