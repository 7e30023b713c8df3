"""Inputs that are damaged, of a kind that is not read, or past a limit get one message with the cause."""

import gzip
import json
import os
import shutil
import tarfile
import zipfile

import h5py
import hdf5plugin
import numcodecs
import pytest
import zarr

from support import formats, program
from support.inputs import save


def assert_refused(path, words, *options):
    # Reading what a file past a limit claims would take more address space than this.
    limited = ["sh", "-c", 'ulimit -v 6000000 && exec "$@"', "sh"]
    if sanitizer := os.environ.get("ASAN_OPTIONS"):  # which reserves terabytes, and has a limit of its own
        limited = ["env", f"ASAN_OPTIONS={sanitizer}:max_allocation_size_mb=6000"]
    assert words in program.refusal(
        "train", path, "--out", path.parent / "run", "--threads=1", *options, prefix=limited
    )


def test_archives_and_other_programs_formats(small, tmp_path):
    with tarfile.open(tmp_path / "a", "w:gz") as archive:
        archive.add(small, "small.h5ad")
    assert_refused(tmp_path / "a", "Unpack it first")
    with zipfile.ZipFile(tmp_path / "b", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert_refused(tmp_path / "b", "Save the sheet as CSV")
    assert_refused(formats.gzipped(shutil.copy(small, tmp_path / "c")), "gunzip it first")
    (tmp_path / "d").write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    assert_refused(tmp_path / "d", "R's own format")


def test_a_10x_folder_that_is_incomplete(adata, tmp_path):
    folder = formats.matrix_market(adata, tmp_path / "data")
    whole = (folder / "matrix.mtx.gz").read_bytes()
    (folder / "matrix.mtx.gz").write_bytes(whole[:-100])
    assert_refused(folder, "matrix.mtx.gz is truncated")
    (folder / "matrix.mtx.gz").write_bytes(whole)
    (folder / "barcodes.tsv.gz").unlink()
    assert_refused(folder, "no barcodes.tsv")
    (folder / "barcodes.tsv").write_text("AAAC-1\n")
    assert_refused(folder, "74 features and 1 barcode")


@pytest.fixture
def store(adata, tmp_path):
    adata.write_zarr(tmp_path / "data")
    root = zarr.open_group(tmp_path / "data", use_consolidated=False)
    root.create_array("X/data", data=adata.X.data, chunks=(500,), shards=(2000,), overwrite=True)
    return tmp_path / "data"


def test_a_store_that_was_copied_in_part(store):
    shard = store / "X/data/c/1"
    shard.write_bytes(shard.read_bytes()[:-9])
    assert_refused(store, "a shard that is truncated")
    shard.unlink()
    assert_refused(store, "X/data/c/1 is missing")
    (store / "X/zarr.json").write_text('{"zarr_format": 3, ')
    assert_refused(store, "damaged at X/zarr.json")


def test_a_codec_that_is_not_read(adata, store):
    root = zarr.open_group(store, use_consolidated=False)
    root.create_array("X/data", data=adata.X.data, compressors=zarr.codecs.numcodecs.LZMA(), overwrite=True)
    assert_refused(store, 'stored with "lzma"')


def test_a_zarr_chunk_past_the_limit(store):
    path = store / "X/data/zarr.json"
    metadata = json.loads(path.read_text())
    metadata["chunk_grid"]["configuration"]["chunk_shape"] = [2**40]
    metadata["codecs"][0]["configuration"]["chunk_shape"] = [2**40]
    path.write_text(json.dumps(metadata))
    assert_refused(store, "limit of 1 GiB")


def test_a_chunk_that_inflates_past_its_size(adata, tmp_path):
    path = formats.replace(save(adata, tmp_path / "data"), "X/data", chunks=(1000,), **hdf5plugin.Zstd())
    with h5py.File(path, "r+") as file:
        file["X/data"].id.write_direct_chunk((0,), numcodecs.Zstd().encode(bytes(10**7)))
    assert_refused(path, "does not decompress")


@pytest.mark.parametrize(
    ("name", "how", "words"),
    [
        ("var/_index", {"shape": (10**10,), "dtype": "S8"}, "genes, and the limit is 10,000,000"),
        ("obs/_index", {"shape": (10**12,), "dtype": "S8"}, "cells, and the limit"),
        ("obs/_index", {"shape": (600,), "dtype": "S100000000"}, "the limit is 1 MiB"),
        ("obs/batch/categories", {"shape": (10**10,), "dtype": "S8"}, "categories, and the limit"),
        (
            "X/data",
            {"shape": (10,), "dtype": "f4", "maxshape": (None,), "chunks": (10**9,), "compression": "gzip"},
            "1 GiB",
        ),
    ],
)
def test_an_h5ad_file_past_a_limit(name, how, words, adata, tmp_path):
    path = save(adata, tmp_path / "data")
    with h5py.File(path, "r+") as file:
        del file[name]
        file.create_dataset(name, **{"chunks": (1,)} | how)
    assert_refused(path, words, "--batch-key=batch")


@pytest.mark.parametrize(
    ("sizes", "words"),
    [("70 600 9000000000000", "header claims"), ("5000000000 5000000000 1", "and the limit is")],
)
def test_a_matrix_market_header_past_a_limit(sizes, words, adata, tmp_path):
    folder = formats.matrix_market(adata, tmp_path / "data", version=2)
    (folder / "matrix.mtx").write_text(f"%%MatrixMarket matrix coordinate integer general\n{sizes}\n1 1 1\n")
    assert_refused(folder, words)
