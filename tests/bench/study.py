"""qc, markers, export and atlas, beside scanpy, illico, anndata and scvi-tools.

The script that `atlas` is timed against takes over half an hour, so its results are kept in build/bench.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time

import anndata
import numpy as np
import pandas as pd
import sklearn.metrics

from bench import common, rivals
from support import formats, inputs, program

OUT = common.WORK / "study"
# A child's peak starts from that of its parent, so a small process comes between.
PEAK_OF = """
import os, sys
_, status, use = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(1024 * use.ru_maxrss)
sys.exit(status > 0)
"""


def wide():
    return common.simulated(cells=200_000, genes=30_000, nonzeros_per_cell=2000, cell_types=30)


def few_cells():
    return common.simulated(cells=3000, genes=3000)


def rival(cores, *task, overlays=()):
    words = [sys.executable, "-m", "bench.study_rivals", json.dumps(task, default=str)]
    environment = common.environment(cores, overlays) | rivals.KEPT_HEAP | {"NUMBA_NUM_THREADS": str(cores)}
    return common.number_from(words, cores, environment)


def ours(cores, *words, repeats=3, **options):
    """The whole command's seconds, as a median, and its peak memory."""
    runs = []
    for _ in range(repeats):
        os.sync()
        line = [
            *common.on_cores(cores),
            *program.command(*words, *program.flags(overwrite=True, quiet=True, **options)),
        ]
        start = time.perf_counter()
        peak = subprocess.run(
            [sys.executable, "-S", "-c", PEAK_OF, *line], check=True, stdout=subprocess.PIPE
        ).stdout
        runs.append((time.perf_counter() - start, int(peak)))
    return {
        "seconds": statistics.median(seconds for seconds, _ in runs),
        "peak": max(peak for _, peak in runs),
    }


def compare(task, name, theirs, own):
    common.row(
        task,
        name,
        *(f"{each['seconds']:,.1f} s, {each['peak'] / 1e6:,.0f} MB" for each in (theirs, own)),
        common.times(theirs["seconds"] / own["seconds"]),
    )


def qc(arguments):
    own = ours(arguments.cores, "qc", wide(), out=OUT / "qc", sample_key="library")
    theirs = rival(arguments.cores, "qc", few_cells(), wide(), OUT / "scanpy.h5ad")
    found, expected = anndata.read_h5ad(OUT / "qc/qc.h5ad"), anndata.read_h5ad(OUT / "scanpy.h5ad")
    for table, other in [(found.obs, expected.obs), (found.var, expected.var)]:
        pd.testing.assert_frame_equal(table[list(other)], other, check_dtype=False, rtol=1e-5)
    compare("`qc`", "scanpy", theirs, own)


def markers(arguments):
    subprocess.run([program.ROOT / "jobs/setup.sh", "markers"], check=True)
    for tie_correct in [False, True]:
        own = ours(
            arguments.cores,
            "markers",
            wide(),
            out=OUT / "markers.csv",
            groupby="cell_type",
            tie_correct=tie_correct,
        )
        theirs = rival(
            arguments.cores, "scanpy_markers", few_cells(), wide(), OUT / "scanpy.pickle", tie_correct
        )
        both = pd.read_csv(OUT / "markers.csv").merge(
            pd.read_pickle(OUT / "scanpy.pickle"), on=["group", "names"]
        )
        assert len(both) == 30 * 30_000
        np.testing.assert_allclose(both["scores_x"], both["scores_y"], rtol=1e-5, atol=1e-5)
        for column in ["pvals", "pvals_adj"]:
            np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], rtol=1e-5, atol=1e-300)
        compare("`markers --tie-correct`" if tie_correct else "`markers`", "scanpy", theirs, own)
    task = ["illico_markers", few_cells(), wide(), OUT / "illico.pickle", arguments.cores]
    runs = [
        rival(arguments.cores, *task, by_gene, overlays=[program.ROOT / ".deps/markers"])
        for by_gene in (False, True)
    ]
    best = min(runs, key=lambda run: run["seconds"])
    compare("`markers --tie-correct`", f"illico, whose test takes {best['test_seconds']:.1f} s", best, own)


def files_of(n_files, **shape):
    """One simulated atlas, cut into files of Cell Ranger's kind by its libraries."""
    folder = common.WORK / "_".join(["files", str(n_files), *map(str, shape.values())])
    if not (folder / "sheet.csv").exists():
        folder.mkdir(exist_ok=True)
        whole = program.simulate(folder / "whole.h5ad", libraries=n_files, **shape)
        libraries = anndata.read_h5ad(whole, backed="r").obs["library"].unique()
        for name in libraries:
            program.run(
                "export",
                whole,
                *program.flags(cells=f"library == '{name}'", out=folder / f"{name}.h5", overwrite=True),
            )
        whole.unlink()
        pd.DataFrame({"library": libraries, "path": [f"{name}.h5" for name in libraries]}).to_csv(
            folder / "sheet.csv", index=False
        )
    return folder


def export(arguments):
    parts = [
        common.simulated(cells=10_000, genes=20_000, nonzeros_per_cell=2000, seed=seed) for seed in range(10)
    ]
    for compress in [False, True]:
        own = ours(
            arguments.cores, "export", *parts, out=OUT / "ours.h5ad", index_unique="-", compress=compress
        )
        os.sync()
        theirs = rival(
            arguments.cores, "concat", None, parts, OUT / "theirs.h5ad", "gzip" if compress else None
        )
        assert (anndata.read_h5ad(OUT / "ours.h5ad").X != anndata.read_h5ad(OUT / "theirs.h5ad").X).nnz == 0
        compare("`export --compress`" if compress else "`export`", "anndata", theirs, own)
    for n in [1, 10]:
        peak = ours(
            arguments.cores, "export", *parts[:n], out=OUT / "ours.h5ad", index_unique="-", repeats=1
        )["peak"]
        common.row(f"`export`, {10_000 * n:,} cells", "", "", f"{peak / 1e6:.0f} MB", "")


def aml_files():
    """The AML cells as Cell Ranger would have left them, and their labels by their names in an atlas."""
    adata = anndata.read_h5ad(inputs.real("vangalen2019_aml.h5ad"))
    rows = []
    for name, cells in adata.obs.groupby("batch", observed=True).indices.items():
        formats.tenx_v3(adata[cells].copy(), OUT / f"{name}.h5")
        rows.append(
            {"donor": name, "condition": adata.obs["condition"].iloc[cells[0]], "path": OUT / f"{name}.h5"}
        )
    pd.DataFrame(rows).to_csv(OUT / "aml.csv", index=False)
    return OUT / "aml.csv", adata.obs.set_index(adata.obs_names + "-" + adata.obs["batch"].astype(str))


def aml(arguments):
    """Both sets of clusters are scored on the cells that both keep."""
    sheet, labels = aml_files()
    runs = {}
    for seed in range(3):
        found = ours(
            arguments.cores, "atlas", f"@{sheet}", out=OUT / "aml", batch_key="donor", seed=seed, repeats=1
        )
        found["steps"] = {step["name"]: step["seconds"] for step in program.Run(OUT / "aml").facts["steps"]}
        runs[f"syncyte, seed {seed}"] = (
            found,
            anndata.read_h5ad(OUT / "aml/clusters/latent.h5ad").obs["leiden"],
        )
    kept = common.WORK / f"aml-script-{arguments.cores}.json"
    if not kept.exists():
        kept.write_text(json.dumps(rival(arguments.cores, "atlas", None, sheet, kept.with_suffix(".h5ad"))))
    runs["scanpy and scvi-tools"] = (
        json.loads(kept.read_text()),
        anndata.read_h5ad(kept.with_suffix(".h5ad"), backed="r").obs["leiden"],
    )
    shared = labels.loc[sorted(set.intersection(*(set(clusters.index) for _, clusters in runs.values())))]
    common.heading("Made by", "Time", "Memory", "Cells", "Clusters", "NMI", "ARI", "Seconds by step")
    for name, (found, clusters) in runs.items():
        pair = shared["cell_type"], clusters[shared.index]
        scores = [
            sklearn.metrics.normalized_mutual_info_score(*pair),
            sklearn.metrics.adjusted_rand_score(*pair),
        ]
        common.row(
            name,
            f"{found['seconds']:,.1f} s",
            f"{found['peak'] / 1e6:,.0f} MB",
            f"{len(clusters):,}",
            clusters.nunique(),
            *(f"{score:.3f}" for score in scores),
            ", ".join(f"{step} {seconds:.1f}" for step, seconds in found["steps"].items()),
        )


def million(arguments):
    folder = files_of(100, cells=1_000_000, genes=20_000, nonzeros_per_cell=2000)
    found = ours(arguments.cores, "atlas", f"@{folder}/sheet.csv", out=OUT / "million", repeats=1)
    facts = program.Run(OUT / "million").facts
    common.heading("Step", "Seconds")
    for step in [*facts["steps"], {"name": "report", "seconds": facts["report_seconds"]}]:
        common.row(step["name"], f"{step['seconds']:.1f}")
    common.row("all", f"{found['seconds']:.1f} s, {found['peak'] / 1e6:,.0f} MB")


def main(words=None):
    parts = {part.__name__: part for part in (qc, markers, export, aml, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args(words)
    common.prepare_folder()
    common.heading("Command", "Peer", "The peer's", "syncyte's", "Ratio")
    for name in arguments.parts:
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        parts[name](arguments)


if __name__ == "__main__":
    main()
