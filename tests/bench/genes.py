"""Highly variable genes, from file to list, beside scanpy on the same cores."""

import argparse
import json
import subprocess
import sys
import tempfile
import time

import anndata
import numpy as np
import pandas as pd
import scanpy

from bench import common
from bench.common import heading, row
from support import inputs, program
from support.variable_genes import REAL_SETS, assert_same_genes, read_table, singular_batches

N_TOP_GENES = 2000

# The clock starts after the imports, and after a small call has compiled scanpy's kernels.
PEER = """
import json, sys, time, scanpy
path, small, out, key = sys.argv[1:5]
how = dict(flavor="seurat_v3", n_top_genes=int(sys.argv[5]), batch_key=key or None, inplace=False)
def rank(path):
    adata = scanpy.read_h5ad(path)
    adata.X.indptr = adata.X.indptr.astype(adata.X.indices.dtype)  # its kernels need one type for both
    return scanpy.pp.highly_variable_genes(adata, **how)
rank(small)
start = time.perf_counter()
rank(path).to_csv(out, index_label="gene")
print(json.dumps(time.perf_counter() - start))
"""

# A child's peak starts from its parent's, so each job is started from a small process.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(words):
    """Its seconds, what it printed, and its peak resident bytes."""
    start = time.perf_counter()
    lines = subprocess.check_output(
        [sys.executable, "-S", "-c", PEAK, *map(str, words)], text=True
    ).splitlines()
    return time.perf_counter() - start, lines[:-1], int(lines[-1])


def n_differing(table, expected):
    return int((table["highly_variable"].to_numpy() & ~expected["highly_variable"].to_numpy()).sum())


def speed(arguments):
    shape = {"cells": 200_000, "genes": 30_000, "nonzeros_per_cell": arguments.nonzeros_per_cell}
    small = common.simulated(cells=3000, genes=3000)
    ours, theirs = common.WORK / "genes.csv", common.WORK / "genes_by_scanpy.csv"
    heading(
        "File", "Batches", "scanpy", "syncyte", "Speed", "scanpy's memory", "syncyte's", "Genes not shared"
    )
    files = {"plain": common.simulated(**shape)}
    files["gzip"] = files["plain"].with_suffix(".gzip.h5ad")
    if not files["gzip"].exists():
        anndata.read_h5ad(files["plain"]).write_h5ad(files["gzip"], compression="gzip")
    for name, data in files.items():
        with data.open("rb") as file:  # into the page cache
            while file.read(1 << 24):
                pass
        for key in ["", "batch"]:
            options = {"out": ours, "overwrite": True, "quiet": True, "n_top_genes": N_TOP_GENES}
            words = program.command(
                "genes", data, *program.flags(**options | ({"hvg_batch_key": key} if key else {}))
            )
            seconds, _, peak = measured(words)
            _, lines, peer_peak = measured(
                [sys.executable, "-c", PEER, data, small, theirs, key, N_TOP_GENES]
            )
            peer_seconds = json.loads(lines[-1])
            table, expected = read_table(ours), read_table(theirs)
            if key:
                np.testing.assert_allclose(table["variances_norm"], expected["variances_norm"], rtol=1e-2)
            else:
                assert_same_genes(table, expected)
            row(
                f"{name}, {data.stat().st_size / 1e9:.1f} GB",
                3 if key else "none",
                f"{peer_seconds:.1f} s",
                f"{seconds:.1f} s",
                f"{peer_seconds / seconds:.1f} \u00d7",
                f"{peer_peak / 1e6:,.0f} MB",
                f"{peak / 1e6:,.0f} MB",
                n_differing(table, expected),
            )


def agreement(_):
    """With batch_key, beside how far scanpy is from itself when the cells are in reverse order."""
    heading("Data", "Top genes", "Not shared, no batches", "Batches", "Not shared", "scanpy against itself")
    for name in REAL_SETS:
        path = inputs.real(f"{name}.h5ad")
        adata = anndata.read_h5ad(path)
        n = min(N_TOP_GENES, adata.n_vars // 2)

        def by_scanpy(cells, n=n, **how):
            return scanpy.pp.highly_variable_genes(
                cells.copy(), flavor="seurat_v3", n_top_genes=n, inplace=False, **how
            )

        def by_syncyte(path=path, n=n, **options):
            with tempfile.TemporaryDirectory() as folder:
                program.run(
                    "genes", path, *program.flags(out=f"{folder}/genes.csv", n_top_genes=n, **options)
                )
                return read_table(f"{folder}/genes.csv")

        singular = singular_batches(adata)
        fitted = adata[~adata.obs["batch"].isin(singular)]
        expected = by_scanpy(fitted, batch_key="batch")
        row(
            name,
            n,
            n_differing(by_syncyte(), by_scanpy(adata)),
            pd.unique(fitted.obs["batch"]).size,
            n_differing(by_syncyte(hvg_batch_key="batch", cells=f"batch not in {singular}"), expected),
            n_differing(by_scanpy(fitted[::-1], batch_key="batch"), expected),
        )


def main(arguments=None):
    parts = {part.__name__: part for part in [speed, agreement]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--nonzeros-per-cell", type=int, default=2000)
    arguments = parser.parse_args(arguments)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
