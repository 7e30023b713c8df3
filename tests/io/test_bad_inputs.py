"""Each fault gets exit status 2 and one message that names it, and leaves nothing behind."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy

from support import inputs, program
from support.inputs import save


@pytest.fixture
def refused(tmp_path):
    def check(path, *words, ranks=(1, 3), **options):
        for n in ranks:
            message = program.refusal(
                "train", path, *program.flags(out=tmp_path / "new/run", **options), ranks=n
            )
            for word in words:
                assert word in message
            assert not (tmp_path / "new").exists()

    return check


def test_a_missing_file(small, refused):
    refused(small.with_name("smal.h5ad"), "no such file", 'Did you mean "small.h5ad"')


def test_the_output_is_not_offered_for_a_missing_input(tmp_path):
    assert "Did you mean" not in program.refusal("train", tmp_path / "run", "--out", tmp_path / "runs")


def test_a_folder(tmp_path, refused):
    refused(tmp_path, "is a folder", ranks=[1])


@pytest.mark.parametrize(("share", "words"), [(0, "is empty"), (0.02, "truncated"), (0.99, "truncated")])
def test_a_truncated_file(share, words, small, tmp_path, refused):
    whole = small.read_bytes()
    (tmp_path / "cut.h5ad").write_bytes(whole[: int(share * len(whole))])
    refused(tmp_path / "cut.h5ad", "cut.h5ad", words, ranks=[2])


def test_files_that_are_not_h5ad(tmp_path, refused):
    (tmp_path / "table.h5ad").write_text("cell,gene\n" * 500)
    refused(tmp_path / "table.h5ad", "not a table of counts", "Give h5ad", ranks=[1])
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["numbers"] = [1, 2]
    refused(tmp_path / "other.h5", "not an h5ad file", ranks=[2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_layer": 2}, ['Did you mean "--n-layers"', "--n-latent"]),
        ({"batch_key": "Batch"}, ['Did you mean "batch"', "cell_type, lane", "--batch-key"]),
        ({"continuous_covariate_keys": "age,dosis"}, ['Did you mean "dose"', "--continuous-covariate-keys"]),
        ({"continuous_covariate_keys": "cell_type"}, ['holds "type ', "finite numbers"]),
        ({"size_factor_key": "age"}, ["not negative"]),
        ({"gene_mask": "highly_variable"}, ["var has no column", "chosen"]),
        ({"layer": "count"}, ['no layer "count"', 'Did you mean "counts"']),
        ({"use_raw": True}, ["no raw.X", "--layer counts"]),
        ({"n_latent": 0}, ["--n-latent is 0"]),
        ({"train_size": 1, "early_stopping": True}, ["leaves none"]),
        ({"engine": "cpu", "latent_distribution": "ln"}, ["--engine torch"]),
        ({"n_hidden": 16384, "n_layers": 64}, ["for the model"]),
    ],
)
def test_options_that_do_not_fit(options, words, adata, tmp_path, refused):
    adata.layers["counts"] = adata.X
    refused(save(adata, tmp_path / "data.h5ad"), *words, ranks=[2], **options)


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("category", "batch_key"),
        ("string", "categorical_covariate_keys"),
        ("Int64", "labels_key"),
        ("float64", "batch_key"),
        ("float32", "continuous_covariate_keys"),
        ("boolean", "size_factor_key"),
    ],
)
def test_missing_values_are_counted(kind, option, adata, tmp_path, refused):
    column = pd.Series(1, adata.obs_names).astype(kind)
    column.iloc[[0, 300, 599]] = None
    adata.obs["holes"] = column
    path = save(adata, tmp_path / "data.h5ad", convert_strings_to_categoricals=False)
    refused(path, '"holes"', "missing for 3 of 600 cells", ranks=[3], **{option: "holes"})


@pytest.mark.parametrize(
    ("array", "place", "value", "words"),
    [
        ("data", -1, -2, "negative"),
        ("data", 0, np.nan, "not finite"),
        ("data", 40_000, np.inf, "not finite"),
        ("data", -9, 3e12, "above the limit"),
        ("indices", -1, 70, "out of range for 70 genes"),
        ("indices", 5, -1, "out of range"),
        ("indptr", 7000, 3, "fall"),
        ("indptr", -1, 10**9, "overrun"),
        ("indptr", 0, 1, "start at 1"),
    ],
)
def test_a_damaged_matrix(array, place, value, words, tmp_path, refused):
    path = save(inputs.small_atlas(8000), tmp_path / "data.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"][array][place] = value
    refused(path, words)


def test_a_damaged_gzip_chunk(tmp_path, refused):
    path = save(inputs.small_atlas(8000), tmp_path / "data.h5ad", compression="gzip")
    with h5py.File(path) as file:
        chunk = file["X/data"].id.get_chunk_info(file["X/data"].id.get_num_chunks() - 1)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"damage")
    refused(path, "does not decompress")


@pytest.mark.parametrize(
    ("keep", "words"),
    [("layer", "give --layer 'raw counts'"), ("raw", "give --use-raw"), ("none", "No other matrix")],
)
def test_log_normalised_values_point_to_the_counts(keep, words, adata, tmp_path, refused):
    if keep == "layer":
        adata.layers["raw counts"] = adata.X.copy()
    if keep == "raw":
        adata.raw = adata.copy()
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    path = save(adata[:, adata.var["chosen"]].copy(), tmp_path / "data.h5ad")
    refused(path, "looks log-normalised", words, "--allow-non-counts", ranks=[2])
    assert np.isfinite(
        program.train(path, tmp_path / "anyway", max_epochs=1, allow_non_counts=True).latent
    ).all()


@pytest.mark.parametrize("name", ["ding2020_pbmc.h5ad", "tian2019_mixology.h5ad"])
def test_real_log_normalised_values(name, tmp_path, refused):
    adata = scanpy.read_h5ad(inputs.real(name))[:300].copy()
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    refused(save(adata[:, ::2].copy(), tmp_path / "data.h5ad"), "looks log-normalised", ranks=[1])


def test_no_cell_has_counts(adata, tmp_path, refused):
    adata.X.data[:] = 0
    refused(save(adata, tmp_path / "data.h5ad"), "at least 2 cells", ranks=[2])


def test_an_unwritable_out_is_found_before_training(small, tmp_path):
    (tmp_path / "file").write_text("mine")
    for out in [tmp_path / "file", tmp_path / "file/run", "/proc"]:
        assert "--out" in program.refusal("train", small, "--out", out, "--max-epochs=1000000", ranks=2)
    assert (tmp_path / "file").read_text() == "mine"
