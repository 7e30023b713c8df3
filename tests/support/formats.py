"""Writes an AnnData in the formats and old layouts for which the test environment has no writer."""

import gzip
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import zarr


def replace(path, name, change=lambda values: values, **how):
    """Stores one array of an HDF5 file in another way."""
    with h5py.File(path, "r+") as file:
        values, attributes = change(file[name][:]), dict(file[name].attrs)
        del file[name]
        array = file.create_dataset(name, data=values, **how)
        array.attrs.update(attributes)
    return path


def zarr_store(adata, path, version=3, is_consolidated=True, **how):
    """`how` is how the matrix's arrays are stored."""
    root = zarr.open_group(path, mode="w", zarr_format=version)
    anndata.io.write_elem(root, "/", adata)
    if how:
        anndata.io.write_elem(root, "X", adata.X, dataset_kwargs=how)
    if is_consolidated:
        zarr.consolidate_metadata(path)
    return path


def fixed(texts):
    return np.array([text.encode() for text in texts])


def add_sparse(group, matrix, **attributes):
    for name in ["data", "indices", "indptr"]:
        group.create_dataset(name, data=getattr(matrix, name), compression="gzip", shuffle=True)
    group.attrs.update(attributes)
    return group


def h5ad_06(adata, path):
    """Tables are arrays of records, and their categories are in uns."""
    with h5py.File(path, "w") as file:
        add_sparse(
            file.create_group("X"), adata.X, h5sparse_format=adata.X.format, h5sparse_shape=adata.shape
        )
        for name, table in [("obs", adata.obs), ("var", adata.var)]:
            fields = {"index": fixed(table.index)}
            for key, column in table.items():
                if isinstance(column.dtype, pd.CategoricalDtype):
                    file[f"uns/{key}_categories"] = fixed(column.cat.categories)
                    column = column.cat.codes
                fields[key] = fixed(column) if pd.api.types.is_string_dtype(column) else column.to_numpy()
            file[name] = np.rec.fromarrays(fields.values(), names=list(fields))
    return path


def h5ad_07(adata, path):
    """A categorical column refers to an array in __categories."""
    with h5py.File(path, "w") as file:
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
        add_sparse(file.create_group("X"), adata.X, shape=adata.shape, **encoding)
        for name, table in [("obs", adata.obs), ("var", adata.var)]:
            group = file.create_group(name)
            group.attrs.update(
                encoding | {"encoding-type": "dataframe", "_index": "_index", "column-order": list(table)}
            )
            group["_index"] = list(table.index)
            for key, column in table.items():
                if isinstance(column.dtype, pd.CategoricalDtype):
                    labels = group.create_dataset(f"__categories/{key}", data=list(column.cat.categories))
                    labels.attrs["ordered"] = column.cat.ordered
                    group.create_dataset(key, data=column.cat.codes).attrs["categories"] = labels.ref
                else:
                    group[key] = list(column) if pd.api.types.is_string_dtype(column) else column.to_numpy()
    return path


def with_antibodies(adata):
    """The counts, names and types of the genes, with other features before and among them."""
    places = [0, 0, 9, adata.n_vars]
    return (
        scipy.sparse.csr_matrix(np.insert(adata.X.toarray(), places, 7, axis=1).astype("i4")),
        np.insert(adata.var_names.to_numpy(object), places, [f"CD{i}_TotalSeqB" for i in range(4)]),
        np.insert(np.full(adata.n_vars, "Gene Expression", object), places, "Antibody Capture"),
    )


def tenx_v3(adata, path, genomes=None):
    counts, names, types = with_antibodies(adata)
    with h5py.File(path, "w") as file:
        group = add_sparse(file.create_group("matrix"), counts)
        group["shape"], group["barcodes"] = counts.shape[::-1], fixed(adata.obs_names)
        genome = np.full(len(names), "", object)
        genome[types == "Gene Expression"] = "GRCh38" if genomes is None else genomes
        columns = {"id": "ID-" + names, "name": names, "feature_type": types, "genome": genome}
        for key, texts in columns.items():
            group[f"features/{key}"] = fixed(texts)
    return path


def tenx_v2(by_genome, path):
    with h5py.File(path, "w") as file:
        for genome, adata in by_genome.items():
            group = add_sparse(file.create_group(genome), adata.X.astype("i4"))
            group["shape"], group["barcodes"] = adata.shape[::-1], fixed(adata.obs_names)
            group["genes"], group["gene_names"] = fixed("ID-" + adata.var_names), fixed(adata.var_names)
    return path


def gzipped(path):
    packed = path.with_name(path.name + ".gz")
    with path.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as out:
        shutil.copyfileobj(plain, out)
    path.unlink()
    return packed


def matrix_market(adata, folder, version=3, prefix="", cells_in_rows=False):
    folder.mkdir(parents=True, exist_ok=True)
    counts, names, types = with_antibodies(adata) if version == 3 else (adata.X, adata.var_names, None)
    features = pd.DataFrame({"id": "ID-" + names, "name": names, "type": types}).dropna(axis=1)
    files = [
        folder / (prefix + name)
        for name in ["matrix.mtx", "features.tsv" if version == 3 else "genes.tsv", "barcodes.tsv"]
    ]
    scipy.io.mmwrite(files[0], counts if cells_in_rows else counts.T.tocsr(), symmetry="general")
    features.to_csv(files[1], sep="\t", header=False, index=False)
    files[2].write_text("".join(f"{name}\n" for name in adata.obs_names))
    if version == 3:
        for file in files:
            gzipped(file)
    return folder


def loom(adata, path, **how):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=adata.X.T.toarray(), **how)
        for name, layer in adata.layers.items():
            if name is not None:
                file.create_dataset(f"layers/{name}", data=layer.T.toarray(), **how)
        for group, key, table in [("col_attrs", "CellID", adata.obs), ("row_attrs", "Gene", adata.var)]:
            file[f"{group}/embedding"] = np.zeros((len(table), 2))
            for name, column in [(key, table.index.to_series()), *table.items()]:
                if not pd.api.types.is_numeric_dtype(column):
                    column = np.array([text.encode("ascii", "xmlcharrefreplace") for text in column])
                file[f"{group}/{name}"] = np.asarray(column)
    return path
