"""Uncompressed arrays, which the threads read straight from the file, however HDF5 has laid them out."""

import anndata
import h5py
import numpy as np
import pytest
import scipy.sparse

from support import commands, inputs
from support.formats import replace

ARRAYS = ["X/data", "X/indices"]


@pytest.fixture(scope="module")
def counts():
    dense = np.random.default_rng(0).poisson(0.7, (900, 250)).astype("f4")
    return scipy.sparse.csr_matrix(dense)


@pytest.fixture
def path(counts, tmp_path):
    return inputs.save(anndata.AnnData(counts), tmp_path / "data.h5ad")


def assert_holds(path, expected):
    out = commands.export(path, path.with_name("out.h5ad"), threads=3, overwrite=True)
    np.testing.assert_array_equal(anndata.read_h5ad(out).X.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("values", "indices", "how"),
    [
        ("f4", "i4", {}),
        ("u1", "i8", {}),
        ("i4", "u2", {"chunks": (4099,)}),
        ("f8", "u8", {"chunks": (50_000,), "maxshape": (None,)}),
        (">f4", ">i4", {"chunks": (5000,)}),
    ],
)
@pytest.mark.parametrize("file", [{}, {"libver": "latest", "userblock_size": 1024}])
def test_any_type_and_layout(values, indices, how, file, counts, path):
    other = path.with_name("other.h5ad")
    with h5py.File(path) as source, h5py.File(other, "w", **file) as copy:
        copy.attrs.update(source.attrs)
        for name in source:
            source.copy(name, copy)
        for name, kind in zip(ARRAYS, [values, indices], strict=True):
            del copy[name]
            copy.create_dataset(name, data=source[name][:].astype(kind), **how)
    assert_holds(other, counts)


def test_chunks_out_of_order_and_one_never_written(counts, path):
    with h5py.File(path, "r+") as file:
        del file["X/data"]
        array = file.create_dataset("X/data", (counts.nnz,), "f4", chunks=(5000,), fillvalue=7)
        for start in reversed(range(5000, counts.nnz, 5000)):
            array[start : start + 5000] = counts.data[start : start + 5000]
    assert_holds(path, anndata.read_h5ad(path).X)
    with h5py.File(path, "r+") as file:
        file["X/data"][:5000] = counts.data[:5000]
    assert_holds(path, counts)


@pytest.mark.parametrize("way", ["link", "virtual", "raw"])
def test_values_kept_in_another_file(way, counts, path):
    other = path.with_name("values")
    if way == "raw":
        other.touch()
        replace(path, "X/data", external=[(other, 16, counts.data.nbytes)])
        return assert_holds(path, counts)
    with h5py.File(other, "w") as elsewhere, h5py.File(path, "r+") as file:
        values = elsewhere.create_dataset("values", data=counts.data)
        del file["X/data"]
        if way == "link":
            file["X/data"] = h5py.ExternalLink(other, "values")
        else:
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            layout[:] = h5py.VirtualSource(values)
            file.create_virtual_dataset("X/data", layout)
    assert_holds(path, counts)
