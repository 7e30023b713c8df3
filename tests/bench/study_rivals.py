"""What `qc`, `markers`, `export` and `atlas` are timed against. Each task runs in a process of its own.

Imports are not timed, and neither is numba's compiling, for which a task first runs on a few cells.
"""

import json
import math
import re
import sys
import time
from pathlib import Path

import anndata
import numba
import numpy as np
import pandas as pd
import scanpy
import scipy.stats


def measure_cells(adata):
    names = adata.var_names.str
    adata.var["mt"] = names.startswith("MT-")
    adata.var["ribo"] = names.fullmatch(r"RP([LS]\d+[AXYL]?\d?L?|LP[0-2]|SA)")
    adata.var["hb"] = names.fullmatch(r"HB[ABDEGMQZ]\d?")
    scanpy.pp.calculate_qc_metrics(adata, qc_vars=["mt", "ribo", "hb"], inplace=True)


def qc(path, out):
    adata = anndata.read_h5ad(path)
    measure_cells(adata)
    anndata.AnnData(obs=adata.obs, var=adata.var).write_h5ad(out)


def normalized(path):
    adata = anndata.read_h5ad(path)
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    return adata


@numba.njit(parallel=True)
def take_log1p(values):
    """The C library's. With AVX-512, numpy has its own, whose last bit makes and breaks ties."""
    for i in numba.prange(len(values)):
        values[i] = math.log1p(values[i])


def scanpy_markers(path, out, tie_correct):
    adata = normalized(path)
    take_log1p(adata.X.data)
    # It takes a few genes at a time, each of which would otherwise cost a pass over the matrix.
    adata.X = adata.X.tocsc()
    scanpy.tl.rank_genes_groups(adata, "cell_type", method="wilcoxon", tie_correct=tie_correct, pts=True)
    scanpy.get.rank_genes_groups_df(adata, None).to_pickle(out)


def illico_markers(path, out, threads, by_gene):
    import illico

    adata = normalized(path)
    scanpy.pp.log1p(adata)
    if by_gene:
        adata.X = adata.X.tocsc()
    start = time.perf_counter()
    table = illico.asymptotic_wilcoxon(
        adata, is_log1p=True, group_keys="cell_type", n_threads=threads, precompile=False
    )
    seconds = time.perf_counter() - start
    table.to_pickle(out)
    return {"test_seconds": seconds}


def concat(paths, out, compression):
    merged = anndata.concat(
        {path: anndata.read_h5ad(path) for path in paths}, label="source", index_unique="-"
    )
    merged.write_h5ad(out, compression=compression)


def are_outliers(obs):
    def off(values):
        return (values - values.median()) / (scipy.stats.median_abs_deviation(values) or np.inf)

    far = obs.groupby("source", observed=True)[
        ["log1p_total_counts", "log1p_n_genes_by_counts", "pct_counts_mt"]
    ].transform(off)
    return (far.iloc[:, :2] < -5).any(axis=1) | ((far["pct_counts_mt"] > 5) & (obs["pct_counts_mt"] > 5))


def atlas(sheet, out):
    """The steps of `syncyte atlas`, each with its tool's defaults where ours has no option."""
    import scvi

    from support import peer

    times, start = {}, time.perf_counter()

    def note(step):
        times[step] = time.perf_counter() - start - sum(times.values())

    samples = pd.read_csv(sheet)
    parts = {Path(path).stem: scanpy.read_10x_h5(path) for path in samples["path"]}
    adata = anndata.concat(parts, label="source", index_unique="-")
    note("pack")
    measure_cells(adata)
    adata = adata[adata.obs["n_genes_by_counts"] >= 100]
    adata = adata[~are_outliers(adata.obs)].copy()
    note("qc")
    # scanpy's loess fails on the smallest samples, which are left out of the ranking.
    is_large = adata.obs.groupby("source", observed=True)["source"].transform("size") >= 200
    genes = scanpy.pp.highly_variable_genes(
        adata[is_large].copy(),
        flavor="seurat_v3_paper",
        n_top_genes=2000,
        batch_key="source",
        span=0.5,
        inplace=False,
    )
    chosen = adata[:, genes["highly_variable"].reindex(adata.var_names).to_numpy()].copy()
    note("genes")
    model = peer.train(
        peer.new_model(chosen, 0, batch_key="source", n_layers=2, n_latent=30, gene_likelihood="nb")
    )
    adata.obsm["X_scVI"] = model.get_latent_representation(batch_size=1024)
    note("train")
    sizes = chosen.obs["source"].value_counts()
    solos = (
        scvi.external.SOLO.from_scvi_model(model, restrict_to_batch=name)
        for name in sizes.index[sizes >= 100]
    )
    scores = pd.concat([peer.train(solo).predict()["doublet"] for solo in solos])
    adata = adata[~(scores.reindex(adata.obs_names) > 0.5)].copy()
    note("doublets")
    scanpy.pp.neighbors(adata, use_rep="X_scVI")
    scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2)
    scanpy.tl.umap(adata)
    note("cluster")
    levels = adata.copy()
    scanpy.pp.normalize_total(levels, target_sum=1e4)
    scanpy.pp.log1p(levels)
    levels.X = levels.X.tocsc()
    scanpy.tl.rank_genes_groups(levels, "leiden", method="wilcoxon", pts=True)
    scanpy.get.rank_genes_groups_df(levels, None).to_csv(Path(out).with_suffix(".csv"))
    note("markers")
    adata.write_h5ad(out, compression="gzip")
    note("export")
    return {"steps": times, "seconds": sum(times.values())}


if __name__ == "__main__":
    name, warm_up, *arguments = json.loads(sys.argv[1])
    task = globals()[name]
    if warm_up:
        task(warm_up, *arguments[1:])
    began = time.perf_counter()
    found = task(*arguments) or {}
    # getrusage would count the parent's peak too.
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(json.dumps({"seconds": time.perf_counter() - began, "peak": peak} | found))
