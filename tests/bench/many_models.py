"""A sweep beside one model, and `compare` beside scib-metrics."""

import argparse
import json
import shutil
import sys
import time

import anndata
import pandas as pd

from bench import common, model_sets
from support import memory, program

OUT = common.WORK / "many"
EIGHT = ("n-latent=10,30", "gene-likelihood=nb,zinb", "n-layers=1,2")
KEYS = {"batch_key": "batch", "labels_key": "cell_type"}


def sweep(arguments):
    """Every rank has one thread. Memory is watched in runs of its own, since that takes time."""
    data = common.simulated(cells=1_000_000, genes=2000)
    options = {"batch_key": "batch", "schedule": "fast", "threads": 1, "overwrite": True}
    seconds = []
    for ranks in (1, 2):
        start = time.perf_counter()
        program.train(
            data, OUT / "runs", ranks=ranks, sweep=EIGHT, max_steps=arguments.steps, timeout=7200, **options
        )
        seconds.append(time.perf_counter() - start)
    common.heading("Eight models on one rank", "On two", "Ratio")
    common.row(*(f"{each:.1f} s" for each in seconds), f"{seconds[0] / seconds[1]:.2f}")
    peaks = [
        memory.peak(memory.watch(data, OUT / name, ranks, 0.05, max_steps=100, **options, **more)[1])
        for name, ranks, more in [("one", 1, {}), ("one", 2, {}), ("runs", 2, {"sweep": EIGHT})]
    ]
    common.heading("One model on one rank", "On two", "Eight models on two")
    common.row(*(f"{peak / 1e6:,.0f} MB" for peak in peaks))


def benchmarker(data, folder):
    """In a process of its own, with the same scores as `compare`. Its imports are not timed."""
    import scanpy
    from scib_metrics.benchmark import BatchCorrection, Benchmarker

    start = time.perf_counter()
    adata = anndata.read_h5ad(data)
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    scanpy.pp.pca(adata)
    names = list(pd.read_csv(folder / "runs.csv")["run"])
    for name in names:
        adata.obsm[name] = program.Run(folder / name).latent
    scores = Benchmarker(
        adata,
        *KEYS.values(),
        [*sorted(names), "X_pca"],
        batch_correction_metrics=BatchCorrection(kbet_per_label=False),
        pre_integrated_embedding_obsm_key="X_pca",
        n_jobs=-1,
        progress_bar=False,
    )
    scores.benchmark()
    table = scores.get_results(clean_names=False).drop(index="Metric Type").astype(float)
    return {"seconds": time.perf_counter() - start, "scores": table.to_dict("list")}


def compare(arguments):
    data = model_sets.data(arguments.data)
    program.train(data, OUT / "real", sweep=EIGHT[:2], batch_key="batch", ranks=2, overwrite=True)
    start = time.perf_counter()
    program.run("compare", OUT / "real", *program.flags(out=OUT / "scores", overwrite=True, **KEYS))
    seconds = time.perf_counter() - start
    theirs = common.number_from([sys.executable, "-m", "bench.many_models", "--benchmarker", data], 2)
    common.heading("scib-metrics", "syncyte", "Ratio")
    common.row(f"{theirs['seconds']:.1f} s", f"{seconds:.1f} s", common.times(theirs["seconds"] / seconds))
    ours = pd.read_csv(OUT / "scores/scores.csv")
    common.heading("Score", "Largest difference, for a run", "For the baseline")
    for name, values in theirs["scores"].items():
        own = name.lower().replace(" ", "_").removeprefix("nmi_ari_cluster_labels_").removesuffix("_knn")
        differences = (ours[own] - values).abs()
        common.row(own, f"{differences[:-1].max():.5f}", f"{differences.iloc[-1]:.5f}")


def main(words=None):
    parts = {part.__name__: part for part in (sweep, compare)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", choices=model_sets.REAL, default="aml")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--benchmarker", help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.benchmarker:
        print(json.dumps(benchmarker(arguments.benchmarker, OUT / "real")))
        return
    common.prepare_folder()
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
