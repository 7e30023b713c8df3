"""The same counts give the same latent, to the bit, in every format and layout."""

import shutil

import anndata
import h5py
import hdf5plugin
import mudata
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.sparse
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec

from support import formats, inputs, program
from support.inputs import save

OPTIONS = {"max_epochs": 1, "n_hidden": 16, "threads": 1}


@pytest.fixture(scope="module")
def clean(small, tmp_path_factory):
    return program.train(small, tmp_path_factory.mktemp("clean") / "run", **OPTIONS)


def laid_out(adata, layout):
    adata.X = adata.X.toarray() if layout == "dense" else adata.X.asformat(layout)
    return adata


def h5ad(layout, **how):
    return lambda adata, path: save(laid_out(adata, layout), path, **how)


def h5ad_with(plugin, layout, chunks, dtype="f4"):
    """A `dtype` is for the codecs that take only some numbers."""

    def write(adata, path):
        adata.X = adata.X.astype(dtype)
        save(laid_out(adata, layout), path)
        for name in ["X"] if layout == "dense" else ["X/data", "X/indices", "X/indptr"]:
            formats.replace(path, name, chunks=chunks, **plugin)
        # Text takes another way through the reader than numbers do.
        with h5py.File(path, "r+") as file:
            del file["obs/_index"]
            file["obs/_index"] = formats.fixed(adata.obs_names)
        return formats.replace(path, "obs/_index", chunks=(250,), **plugin if dtype == "f4" else {})

    return write


def store(version, layout, dtype="f4", **how):
    """`how` is how zarr is to store the matrix's arrays."""

    def write(adata, path):
        adata.X = adata.X.astype(dtype)
        root = zarr.open_group(path, mode="w", zarr_format=version)
        anndata.io.write_elem(root, "/", laid_out(adata, layout))
        for name in ["X"] if layout == "dense" else ["X/data", "X/indices"]:
            values, attributes = root[name][:], dict(root[name].attrs)
            values = values.astype(values.dtype.newbyteorder(how.get("byte_order", "<")))
            settings = {key: value for key, value in how.items() if key != "byte_order"}
            root.create_array(name, data=values, attributes=attributes, overwrite=True, **settings)
        return path

    return write


def zarr_default(adata, path):
    adata.write_zarr(path)
    return path


def zipped_folder(write):
    """As `zip -r` leaves it: deflated, and under the folder's name."""
    return lambda adata, path: shutil.make_archive(path, "zip", path.parent, write(adata, path).name)


def zip_store(adata, path):
    with zarr.storage.ZipStore(path, mode="w") as archive:
        anndata.io.write_elem(zarr.open_group(archive, mode="w"), "/", adata)
    return path


def collection(adata, path):
    """As annbatch lays one out: sharded datasets in a group, numbered past 9 so that their order matters."""
    root = zarr.open_group(path, mode="w", attributes={"encoding-type": "annbatch-preshuffled"})
    how = {"chunks": (40,), "shards": (400,), "compressors": BloscCodec(cname="lz4", shuffle="shuffle")}
    for i, cells in zip([0, 2, 10], np.array_split(np.arange(adata.n_obs), 3), strict=True):
        part = anndata.AnnData(adata.X[cells], obs=adata.obs.iloc[cells, :0], var=adata.var)
        anndata.io.write_elem(root, f"dataset_{i}", part)
        anndata.io.write_elem(root[f"dataset_{i}"], "X", part.X, dataset_kwargs=how)
    return path


def table(genes_in_rows, pack=False, **how):
    def write(adata, path):
        frame = adata.to_df()
        (frame.T.astype(int) if genes_in_rows else frame).to_csv(path, **how)
        return formats.gzipped(path) if pack else path

    return write


def two_labels(adata, path):
    frame = adata.to_df().T
    frame.insert(0, "description", "a gene, of some kind")
    frame.to_csv(path, index_label="Geneid")
    return path


def with_prefix(adata, path):
    formats.matrix_market(adata[:5], path, prefix="GSM1_")
    return formats.matrix_market(adata, path, prefix="GSM2_") / "GSM2_matrix.mtx.gz"


SHARDS_WITH_INDEX_FIRST = ShardingCodec(
    chunk_shape=(32, 16),
    codecs=[TransposeCodec(order=(1, 0)), BytesCodec(endian="big"), GzipCodec(), Crc32cCodec()],
    index_location="start",
)

WRITERS = {
    "h5ad csr lzf": h5ad("csr", compression="lzf"),
    "h5ad csr zstd": h5ad_with(hdf5plugin.Zstd(), "csr", (333,)),
    "h5ad csc gzip": h5ad("csc", compression="gzip"),
    "h5ad dense": h5ad("dense"),
    "h5ad dense lzf": h5ad("dense", compression="lzf"),
    "h5ad dense blosc": h5ad_with(hdf5plugin.Blosc("zstd"), "dense", (97, 23)),
    "h5ad csr bzip2": h5ad_with(hdf5plugin.BZip2(), "csr", (333,)),
    "h5ad csr blosc2": h5ad_with(hdf5plugin.Blosc2(), "csr", (333,)),
    "h5ad dense blosc2": h5ad_with(hdf5plugin.Blosc2("zstd"), "dense", (97, 23)),
    "h5ad csr bitshuffle": h5ad_with(hdf5plugin.Bitshuffle(cname="none"), "csr", (333,)),
    "h5ad csc bitshuffle lz4": h5ad_with(hdf5plugin.Bitshuffle(nelems=64), "csc", (61,)),
    "h5ad dense bitshuffle zstd": h5ad_with(hdf5plugin.Bitshuffle(cname="zstd"), "dense", (97, 23)),
    "h5ad csr zfp": h5ad_with(hdf5plugin.Zfp(reversible=True), "csr", (333,), "f8"),
    "h5ad dense jpeg-ls": h5ad_with(hdf5plugin.FciDecomp(), "dense", (97, 23), "u2"),
    "h5ad 0.6 csc": lambda adata, path: formats.h5ad_06(laid_out(adata, "csc"), path),
    "h5ad 0.7": formats.h5ad_07,
    "zarr": zarr_default,
    "zarr 2 csr blosc": store(2, "csr", chunks=(500,), compressors=numcodecs.Blosc("zstd", shuffle=2)),
    "zarr 2 csr bz2": store(2, "csr", chunks=(500,), compressors=numcodecs.BZ2()),
    "zarr 2 csc lz4": store(
        2, "csc", "u2", chunks=(777,), compressors=numcodecs.LZ4(), filters=numcodecs.Shuffle(2)
    ),
    "zarr 2 dense fortran": store(
        2,
        "dense",
        "f8",
        chunks=(50, 9),
        order="F",
        byte_order=">",
        compressors=numcodecs.Zlib(),
        chunk_key_encoding={"name": "v2", "separator": "/"},
    ),
    "zarr 3 csr sharded": store(3, "csr", chunks=(300,), shards=(1500,)),
    "zarr 3 dense with absent chunks": store(
        3, "dense", "i8", chunks=(4, 2), shards=(200, 40), compressors=None
    ),
    "zarr 3 dense transposed": store(
        3, "dense", chunks=(128, 32), serializer=SHARDS_WITH_INDEX_FIRST, compressors=None
    ),
    "zarr zip": zip_store,
    "zarr zipped folder": zipped_folder(store(3, "csr", chunks=(300,), shards=(6000,))),
    "annbatch": collection,
    "10x v2": lambda adata, path: formats.tenx_v2({"hg19": adata}, path),
    "10x v3": formats.tenx_v3,
    "mtx v2": lambda adata, path: formats.matrix_market(adata, path, version=2),
    "mtx v3": formats.matrix_market,
    "mtx with cells in rows": lambda adata, path: formats.matrix_market(adata, path, cells_in_rows=True),
    "mtx from GEO": with_prefix,
    "loom": lambda adata, path: formats.loom(adata, path, chunks=(64, 64), compression="gzip"),
    "loom in one piece": formats.loom,
    "csv": table(False),
    "tsv gzipped": table(True, pack=True, sep="\t"),
    "R's write.table": table(True, sep=" ", quoting=2, index_label=False),
    "Excel in German": table(False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"),
    "Excel's Unicode text": table(True, sep="\t", encoding="utf-16"),
    "two columns of labels": two_labels,
}


def assert_same(run, clean):
    np.testing.assert_array_equal(run.latent, clean.latent)
    assert list(run.adata.obs_names) == list(clean.adata.obs_names)
    assert list(run.adata.var_names) == list(clean.adata.var_names)


# The name has no extension, so the format must be told from the content.
@pytest.mark.parametrize("kind", WRITERS)
def test_one_result(kind, adata, clean, tmp_path):
    path = WRITERS[kind](adata, tmp_path / "data")
    assert_same(program.train(path, tmp_path / "run", **OPTIONS), clean)


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        ("h5ad 0.6 csc", anndata.read_h5ad),
        ("h5ad 0.7", anndata.read_h5ad),
        ("10x v2", scanpy.read_10x_h5),
        ("10x v3", scanpy.read_10x_h5),
        ("mtx v2", scanpy.read_10x_mtx),
        ("mtx v3", scanpy.read_10x_mtx),
    ],
)
def test_scanpy_agrees_with_our_writers(kind, read, adata, tmp_path):
    theirs = read(WRITERS[kind](adata.copy(), tmp_path / "data"))
    pd.testing.assert_frame_equal(theirs.to_df(), adata.to_df(), check_dtype=False, check_names=False)


@pytest.mark.parametrize("kind", ["h5ad csc gzip", "zarr 3 csr sharded", "mtx v3", "tsv gzipped"])
def test_ranks_share_the_reading_and_leave_no_scratch(kind, adata, small, tmp_path):
    (tmp_path / "scratch").mkdir()
    how = OPTIONS | {"ranks": 2, "scratch": tmp_path / "scratch"}
    run = program.train(WRITERS[kind](adata, tmp_path / "data"), tmp_path / "run", **how)
    assert_same(run, program.train(small, tmp_path / "clean", **how))
    assert not list((tmp_path / "scratch").iterdir())


def test_matrices_too_large_for_one_buffer(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (4300, 1100)).astype("u1")
    adata = anndata.AnnData(scipy.sparse.csr_matrix(counts))
    how = OPTIONS | {"threads": 2, "max_steps": 3}
    expected = program.train(save(adata, tmp_path / "csr"), tmp_path / "expected", **how)
    save(laid_out(adata, "csc"), tmp_path / "csc")
    formats.loom(adata, tmp_path / "loom", chunks=(64, 64), compression="lzf")
    save(laid_out(adata, "dense"), tmp_path / "dense")
    formats.replace(tmp_path / "dense", "X", chunks=(4000, 70), compression="lzf")
    for name in ["csc", "loom", "dense"]:
        assert_same(program.train(tmp_path / name, tmp_path / f"{name} run", **how), expected)


def with_every_kind_of_column(adata):
    holes = np.arange(adata.n_obs) % 5 == 0
    numbers = pd.Series(np.arange(adata.n_obs) % 100, adata.obs_names)
    texts = numbers.map("Größe {} 細胞".format)
    for kind in ["int8", "uint16", "int32", "float16", "float32"]:
        adata.obs[kind] = numbers.astype(kind)
    for kind in ["Int8", "UInt32", "Int64", "float64"]:
        adata.obs[f"{kind} with holes"] = numbers.astype(kind).mask(holes)
    adata.obs["huge"] = numbers.astype("uint64") + 2**63
    adata.obs["boolean"] = (numbers > 50).astype("boolean").mask(holes)
    adata.obs["string"] = texts.astype("string").mask(holes)
    adata.obs["str"] = texts.astype("str").mask(holes)
    adata.obs["ordered"] = pd.Categorical(texts.mask(holes), sorted(set(texts))[::-1], ordered=True)
    adata.obs["numbered"] = numbers.astype("int16").astype("category")
    adata.obs.index = (adata.obs_names + "é").rename("barcode")
    return adata


@pytest.mark.parametrize("version", ["h5ad", 2, 3])
def test_obs_survives(version, adata, tmp_path):
    path = tmp_path / "data"
    with_every_kind_of_column(adata)
    if version == "h5ad":
        save(adata, path, compression="lzf", convert_strings_to_categoricals=False)
    else:
        root = zarr.open_group(path, mode="w", zarr_format=version)
        anndata.io.write_elem(root, "/", adata)
        anndata.io.write_elem(root, "obs", adata.obs, dataset_kwargs={"chunks": (256,)})
    expected = (anndata.read_h5ad if version == "h5ad" else anndata.read_zarr)(path).obs
    run = program.train(path, tmp_path / "run", **OPTIONS)
    pd.testing.assert_frame_equal(run.adata.obs.drop(columns="split"), expected)


@pytest.mark.parametrize("write", [formats.h5ad_06, formats.h5ad_07])
def test_old_categoricals_survive(write, adata, tmp_path):
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.as_ordered().mask(adata.obs["sick"])
    path = write(adata, tmp_path / "data")
    run = program.train(path, tmp_path / "run", batch_key="batch", **OPTIONS)
    pd.testing.assert_frame_equal(run.adata.obs.drop(columns="split"), anndata.read_h5ad(path).obs)


def test_layers_and_attributes_of_a_loom_file(adata, clean, tmp_path):
    adata.layers["spliced"], adata.X = adata.X, adata.X * 2
    adata.obs["species"] = "Mäuse & 鼠"
    run = program.train(formats.loom(adata, tmp_path / "data"), tmp_path / "run", layer="spliced", **OPTIONS)
    assert_same(run, clean)
    for name, column in adata.obs.items():
        assert list(run.adata.obs[name]) == list(column)


def test_a_modality_has_its_own_columns_and_the_shared_ones(adata, clean, tmp_path):
    both = mudata.MuData({"rna": adata, "prot": anndata.AnnData(adata.X[:, :5], obs=adata.obs[[]])})
    both.obs["site"] = adata.obs["lane"] + 1
    both.write(tmp_path / "data")
    assert "prot, rna. Give one to --modality" in program.refusal("inspect", tmp_path / "data")
    run = program.train(tmp_path / "data", tmp_path / "run", modality="rna", **OPTIONS)
    assert_same(run, clean)
    assert list(run.adata.obs) == [*adata.obs, "site", "split"]
    assert list(run.adata.obs["site"]) == list(both.obs["site"])


def test_a_modality_with_some_cells_in_another_order_has_the_shared_columns_too(tmp_path):
    n = 70_000  # more than are put in order at once
    rng = np.random.default_rng(0)
    names = np.array([f"cell{i}" for i in range(n)], object)
    modalities = {
        name: anndata.AnnData(np.ones((len(cells), 2), "f4"), obs=pd.DataFrame(index=cells))
        for name, cells in [("prot", names), ("rna", rng.permutation(names)[100:])]
    }
    both = mudata.MuData(modalities)
    both.obs["site"], both.obs["score"] = pd.Categorical(rng.choice(list("abc"), n)), rng.random(n)
    both.write(tmp_path / "data")
    program.run("pack", tmp_path / "data", "--modality=rna", "--out", tmp_path / "pack")
    with h5py.File(tmp_path / "pack") as file:
        pd.testing.assert_frame_equal(
            anndata.io.read_elem(file["obs"]), both.obs.loc[modalities["rna"].obs_names]
        )


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_takes_a_backslash_for_a_slash(version, adata, tmp_path):
    adata.obs = pd.DataFrame({"CD4\\CD8": adata.obs["lane"], "a\\\\b": adata.obs["batch"]})
    store = formats.zarr_store(adata, tmp_path / "store", version)
    run = program.train(store, tmp_path / "run", report=False, **OPTIONS)
    pd.testing.assert_frame_equal(run.adata.obs.iloc[:, :2], anndata.read_zarr(store).obs)


@pytest.mark.parametrize("kind", ["v2", "v3", "folders"])
def test_a_choice_of_genome(kind, adata, tmp_path):
    genomes = np.where(adata.var["chosen"], "mm10", "hg19")
    parts = {genome: adata[:, genomes == genome].copy() for genome in ["hg19", "mm10"]}
    path = tmp_path / "filtered_gene_bc_matrices"
    if kind == "folders":
        for genome, part in parts.items():
            formats.matrix_market(part, path / genome, version=2)
    else:
        formats.tenx_v2(parts, path) if kind == "v2" else formats.tenx_v3(adata, path, genomes)
    facts = program.inspect(path, genome="mm10")
    assert (facts["genes"], facts["total_counts"]) == (parts["mm10"].n_vars, parts["mm10"].X.sum())
    assert "It has hg19, mm10. Give one to --genome" in program.refusal("inspect", path, "--genome=mm39")


def test_a_table_whose_names_do_not_tell_which_way_round_it_is(adata, tmp_path):
    adata.obs_names, adata.var_names = (
        adata.obs_names.str.replace("cell", "a"),
        adata.var_names.str.replace("gene", "b"),
    )
    path = table(True)(adata, tmp_path / "data.csv")
    assert "--genes-in" in program.refusal("inspect", path)
    assert program.inspect(path, genes_in="rows")["cells"] == adata.n_obs
    assert program.inspect(path, genes_in="columns")["cells"] == adata.n_vars


def test_features_that_are_left_out_are_reported(adata, tmp_path):
    run = program.train(formats.tenx_v3(adata, tmp_path / "data"), tmp_path / "run", ranks=2, **OPTIONS)
    assert (run.stdout + run.stderr).count("4 of Antibody Capture") == 1


@pytest.mark.slow
def test_a_real_set_in_every_format(tmp_path):
    source = inputs.real("kang2018_pbmc_ifnb.h5ad")
    expected = program.train(source, tmp_path / "expected", **OPTIONS)
    for kind in ["h5ad csc gzip", "h5ad dense lzf", "zarr", "10x v3", "mtx v3", "loom", "tsv gzipped"]:
        path = WRITERS[kind](anndata.read_h5ad(source), tmp_path / kind)
        assert_same(program.train(path, tmp_path / f"{kind} run", **OPTIONS), expected)
