"""Data for the tests and benchmarks."""

import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from support.program import ROOT

REAL_DATA = Path(os.environ.get("SYNCYTE_DATA", ROOT.parent / "shared/data"))
# The file that docs/tutorial.md downloads, byte for byte.
TUTORIAL_DATA = "wild/r-sceasy_pbmcsca_dense.h5ad"

# The model of the headline benchmark, for simulated cells of 2,000 genes.
BRAIN = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["library"],
    "n_layers": 2,
    "dispersion": "gene-batch",
}


# What --preset reference stands for.
REFERENCE = {
    "use_batch_norm": "none",
    "use_layer_norm": "both",
    "encode_covariates": True,
    "deeply_inject_covariates": False,
}


def real(name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"the real data set {name} is absent; set SYNCYTE_DATA to a folder that has it")
    return REAL_DATA / name


def small_atlas(n_cells=600, n_genes=70, seed=0):
    """Overdispersed counts of four cell types, and a column of every kind."""
    rng = np.random.default_rng(seed)
    types = rng.integers(4, size=n_cells)
    means = np.exp(rng.normal(-1, 1.3, (4, n_genes)))[types] * rng.lognormal(0, 0.4, (n_cells, 1))
    counts = rng.negative_binomial(2, 2 / (2 + means))
    counts[np.arange(n_cells), rng.integers(n_genes, size=n_cells)] += 1
    obs = pd.DataFrame(
        {
            "batch": pd.Categorical(
                rng.choice(["b", "a", "c"], n_cells), categories=["c", "never", "a", "b"]
            ),
            "cell_type": pd.Categorical([f"type {i}" for i in types]),
            "lane": rng.choice([2, 10, 33], n_cells),
            "sick": rng.random(n_cells) < 0.5,
            "dose": rng.choice([0.5, 2.0], n_cells),
            "age": rng.normal(size=n_cells),
            "size": rng.uniform(0.5, 2, n_cells),
            "species": "human",
        },
        index=[f"cell{i}" for i in range(n_cells)],
    )
    var = pd.DataFrame({"chosen": np.arange(n_genes) % 3 > 0}, index=[f"gene{i}" for i in range(n_genes)])
    return anndata.AnnData(scipy.sparse.csr_matrix(counts.astype(np.float32)), obs=obs, var=var)


def cite_atlas(n_cells=600, n_genes=70, seed=0):
    """The same with twelve proteins, three for each type. Batch "a" lacks four of them, and "b" has none."""
    adata = small_atlas(n_cells, n_genes, seed)
    rng = np.random.default_rng(seed)
    is_on = adata.obs["cell_type"].cat.codes.to_numpy()[:, None] == np.arange(12) % 4
    means = np.where(is_on, 800, 12) * rng.lognormal(0, 0.3, (n_cells, 1))
    names = [f"CD{i}" for i in range(11)] + ["HLA-DR"]
    true = pd.DataFrame(rng.negative_binomial(8, 8 / (8 + means)), adata.obs_names, names)
    measured = true.copy()
    measured.loc[adata.obs["batch"] == "a", names[:4]] = 0
    measured.loc[adata.obs["batch"] == "b"] = 0
    adata.obsm["protein"], adata.obsm["true"] = measured, true
    return adata


def with_doublets(n_cells=900, seed=0):
    """A tenth of the cells are the sum of two. `doublet` marks those of two types."""
    adata = small_atlas(n_cells, 200, seed)
    rng = np.random.default_rng([seed, 1])
    others = adata[rng.permutation(n_cells)].copy()
    is_sum = rng.random(n_cells) < 0.1
    adata.X = scipy.sparse.csr_matrix(adata.X + others.X.multiply(is_sum[:, None]), dtype=np.float32)
    adata.obs["doublet"] = is_sum & (adata.obs["cell_type"].to_numpy() != others.obs["cell_type"].to_numpy())
    return adata


def raw_study(n_cells=600, n_genes=600, seed=0):
    """Some genes are mitochondrial, ribosomal or haemoglobin's, and some cells are dying or nearly empty."""
    adata = small_atlas(n_cells, n_genes, seed)
    named = ["MT-CO1", "MT-ND1", "RPS6", "RPL13A", "HBB", "RPS6KA1", "HBEGF", "MTOR"]
    adata.var_names = [*named, *adata.var_names[len(named) :]]
    counts = adata.X.toarray()
    counts[:, :2] += 1
    counts[10:20, :2] += 150
    counts[20:30, 40:] = 0
    counts[30, 9] = 70_000
    adata.X = scipy.sparse.csr_matrix(counts)
    return adata


def cloud(n_cells, width=10, seed=0):
    """A latent with eight types, and columns of several kinds."""
    random = np.random.default_rng(seed)
    types = random.integers(8, size=n_cells)
    latent = 1.6 * random.standard_normal((8, width))[types] + random.standard_normal((n_cells, width))
    obs = {
        "batch": pd.Categorical.from_codes(random.integers(3, size=n_cells), ["a", "b", "c"]),
        "cell_type": pd.Categorical.from_codes(types, [f"type {i}" for i in range(8)]),
        "depth": latent[:, 0],
        "sick": types == 0,
    }
    index = np.arange(n_cells).astype(str)
    return anndata.AnnData(obs=pd.DataFrame(obs, index), obsm={"X_scVI": latent.astype(np.float32)})


def save(adata, path, **how):
    adata.write_h5ad(path, **how)
    return path


def at_2000_genes(source, path):
    """The 2,000 most variable genes, by Seurat v3."""
    import scanpy

    adata = anndata.read_h5ad(source)
    if adata.n_vars > 2000:
        scanpy.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=2000, subset=True)
    return save(adata, path)
