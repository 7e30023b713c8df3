"""Neighbours, Leiden and UMAP beside scanpy, scranpy, CyteArc and faiss: their times, and their quality."""

import argparse
import subprocess
import sys
import timeit
from functools import partial

import h5py
import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from bench import common, latents, model_sets
from support import graph_scores, program

STEPS = {"neighbours": "neighbors_seconds", "leiden": "leiden_seconds", "umap": "umap_seconds"}
RIVALS = ["scanpy", "scranpy", "cytearc", "faiss"]
# UMAP's constants were chosen on the first two.
REAL = [("aml", 10), ("aml", 30), ("pbmc", 10), ("cite", 30), ("sorted", 10)]


def ours(source, cores, **options):
    out = common.WORK / "clusters"
    words = ["cluster", source, *program.flags(out=out, overwrite=True, **options)]
    program.run(*words, prefix=common.on_cores(cores), timeout=7200)
    return program.Run(out)


def rival(tool, source, cores, seeds=(0,)):
    """Its seconds by step, and its results for each seed."""
    words = [sys.executable, program.ROOT / "tests/bench/graph_rival.py", tool, source, common.WORK, *seeds]
    seconds = common.number_from(words, cores, common.environment(cores, [program.ROOT / ".deps/graph"]))
    return seconds, [dict(np.load(common.WORK / f"rival-{seed}.npz")) for seed in seeds]


def recall(latent, nearest):
    cells = graph_scores.some_cells(len(latent), 2000)
    return graph_scores.shared(nearest[cells], graph_scores.exact_neighbours(latent, cells, 14)).mean()


def results_of(adata):
    return {
        "nearest": adata.obsp["distances"].indices.reshape(adata.n_obs, -1),
        "clusters": adata.obs["leiden"].cat.codes.to_numpy(),
        "layout": adata.obsm["X_umap"],
    }


def judge_of(adata):
    """Scores anyone's results: modularity on syncyte's graph, and distances between its clusters."""
    latent, graph = adata.obsm["X_scVI"], adata.obsp["connectivities"]
    score_layout = graph_scores.layout_scores(latent, results_of(adata)["clusters"])
    return lambda results: [
        recall(latent, results["nearest"]) if "nearest" in results else np.nan,
        graph_scores.modularity(graph, results["clusters"]) if "clusters" in results else np.nan,
        *(score_layout(results["layout"]) if "layout" in results else [np.nan] * 2),
    ]


def shown(values, digits):
    return ["" if np.isnan(value) else f"{value:.{digits}f}" for value in values]


def ranges(scores_by_seed):
    return [f"{min(each):.3f}\u2013{max(each):.3f}" for each in np.transpose(scores_by_seed)]


def speed(arguments):
    common.heading(
        "Cells",
        "Dimensions",
        "Tool",
        "Neighbours",
        "Leiden",
        "UMAP",
        "All",
        "Against syncyte",
        "Recall",
        "Modularity",
        "Kept",
        "Distances",
    )
    for cells in arguments.cells:
        for width in arguments.dimensions:
            source = latents.grown("aml", width, cells)
            times, scores, judge = [], [], None
            for seed in range(3):
                run = ours(source, arguments.cores, seed=seed, report=False)
                times.append([run.facts[key] for key in STEPS.values()])
                judge = judge or judge_of(run.adata)
                scores.append(judge(results_of(run.adata)))
            own = np.median(times, axis=0)
            common.row(f"{cells:,}", width, "syncyte", *shown([*own, own.sum()], 1), "", *ranges(scores))
            for tool in arguments.rivals:
                seconds, (results,) = rival(tool, source, arguments.cores)
                if tool == "faiss":
                    kinds = [name.removesuffix(" build") for name in seconds if name.endswith("build")]
                    seconds = {
                        "neighbours": min(
                            seconds[f"{kind} build"] + seconds[f"{kind} search"] for kind in kinds
                        )
                    }
                total = sum(seconds.values())
                steps = [*(seconds.get(step, np.nan) for step in STEPS), total]
                ratio = common.times(total / (own[0] if tool == "faiss" else own.sum()))
                common.row("", "", tool, *shown(steps, 1), ratio, *shown(judge(results), 3))


def quality(arguments):
    common.heading("Data", "Dimensions", "Tool", "Recall", "Modularity", "Kept", "Distances")
    for name, width in REAL:
        source = latents.real(name, width)
        runs = [
            ours(source, arguments.cores, seed=seed, report=False).adata for seed in range(arguments.seeds)
        ]
        judge = judge_of(runs[0])
        theirs = rival("scanpy", source, arguments.cores, range(arguments.seeds))[1]
        for tool, results in [("syncyte", map(results_of, runs)), ("scanpy", theirs)]:
            common.row(name, width, tool, *ranges([judge(each) for each in results]))


def largest(arguments):
    common.heading(
        "Cells",
        "Dimensions",
        "Neighbours",
        "Leiden",
        "UMAP",
        "Whole command",
        "Peak GB",
        "Planned GB",
        "Report MB",
        "Recall",
    )
    for width in arguments.dimensions:
        source = latents.grown("aml", width, 10_000_000)
        run = ours(source, arguments.cores)
        with h5py.File(run.path / "latent.h5ad") as file:
            found = recall(file["obsm/X_scVI"][:], file["obsp/distances/indices"][:].reshape(-1, 14))
        seconds = [run.facts[key] for key in [*STEPS.values(), "total_seconds"]]
        sizes = [
            max(run.by_rank("peak_resident_bytes")) / 1e9,
            run.facts["node_planned_bytes"] / 1e9,
            (run.path / "report.html").stat().st_size / 1e6,
        ]
        common.row("10,000,000", width, *shown(seconds, 0), *shown(sizes, 1), f"{found:.3f}")


def mapping(arguments):
    """All that `map` does after its training, beside scikit-learn's search alone."""
    common.heading("Reference cells", "syncyte, with votes and novelty", "scikit-learn's brute force")
    model, out = latents.real("aml", 30).parent, common.WORK / "mapped"
    for cells in (100_000, 1_000_000):
        source = latents.grown("aml", 30, cells)
        options = {"reference_latent": source, "labels_key": "cell_type", "umap": False, "max_steps": 1}
        words = program.flags(out=out, overwrite=True, report=False, **options)
        program.run("map", model, model_sets.data("aml"), *words, prefix=common.on_cores(arguments.cores))
        run = program.Run(out)
        with h5py.File(source) as file:
            search = NearestNeighbors(n_neighbors=50, algorithm="brute").fit(file["obsm/X_scVI"][:])
        with threadpool_limits(arguments.cores):
            theirs = timeit.timeit(partial(search.kneighbors, run.latent), number=1)
        common.row(f"{cells:,}", *shown([run.facts["output_seconds"], theirs], 2))


def main():
    parts = {part.__name__: part for part in (speed, quality, largest, mapping)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cells", nargs="+", type=int, default=[200_000, 1_000_000])
    parser.add_argument("--dimensions", nargs="+", type=int, default=[10, 30])
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    subprocess.run([program.ROOT / "jobs/setup.sh", "graph"], check=True)
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
