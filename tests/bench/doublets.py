"""doublets beside scvi-tools' SOLO and Scrublet, on doublets known from hashtags and from genotypes."""

import argparse
import json
import sys
import time

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from bench import common, model_sets, model_time, rivals
from support import inputs, program

# Each with the column that tells, and its values for a doublet and a singlet.
SETS = {"hashing": ("doublet", "Doublet", "Singlet"), "lines": ("demuxlet_cls", "DBL", "SNG")}


def data(name):
    return inputs.real("stoeckius2018_hashing_lines.h5ad") if name == "hashing" else model_sets.data(name)


def samples_of(adata):
    return list(adata.obs["batch"].unique())


def solo(path, model, seed):
    """From the files to the scores, as scvi-tools' tutorial does it for each sample."""
    import scvi

    from support import peer

    scvi.settings.seed = seed
    start = time.perf_counter()
    adata = common.read_for_peer(path)
    base = scvi.model.SCVI.load(model, adata, accelerator="cpu")
    samples = samples_of(adata) if base.summary_stats.n_batch > 1 else [None]
    classifiers = (scvi.external.SOLO.from_scvi_model(base, restrict_to_batch=each) for each in samples)
    scores = pd.concat([peer.train(each).predict()["doublet"] for each in classifiers])
    return scores[adata.obs_names], time.perf_counter() - start


def scrublet(path, _model, seed):
    import scanpy

    start = time.perf_counter()
    adata = anndata.read_h5ad(path)
    scanpy.pp.scrublet(adata, batch_key="batch", threshold=0.25, random_state=seed)
    return adata.obs["doublet_score"].fillna(0), time.perf_counter() - start


def rival(tool, cores, *task):
    words = [sys.executable, "-m", "bench.doublets", "--task", json.dumps([tool, *task], default=str)]
    return common.number_from(words, cores, common.environment(cores) | rivals.KEPT_HEAP)


def ours(path, model, seed, cores, schedule):
    seconds = model_time.seconds(["doublets", model, path], cores, seed=seed, schedule=schedule)
    return program.Run(model_time.OUT).adata.obs["doublet_score"], seconds


def judged(name, scores):
    column, doublet, singlet = SETS[name]
    truth = anndata.read_h5ad(data(name), backed="r").obs[column].to_numpy()
    is_known = np.isin(truth, [doublet, singlet])
    return [
        score(truth[is_known] == doublet, np.asarray(scores)[is_known])
        for score in (roc_auc_score, average_precision_score)
    ]


def quality(arguments):
    """With each seed, both SOLOs start from one scVI model."""
    common.heading("Data", "Tool", "AUROC", "Average precision", "Seconds")
    for name in arguments.sets:
        results = {}
        for seed in arguments.seeds:
            task = data(name), common.train(data(name), batch_key="batch", seed=seed, report=False).path, seed
            found = {
                "syncyte": ours(*task, arguments.cores, "fast"),
                "syncyte, scvi-tools' schedule": ours(*task, arguments.cores, "scvi-tools"),
                "scvi-tools": rival("solo", arguments.cores, *task),
                "Scrublet": rival("scrublet", arguments.cores, *task),
            }
            for tool, (scores, seconds) in found.items():
                results.setdefault(tool, []).append([*judged(name, scores), seconds])
        for tool, by_seed in results.items():
            *scores, seconds = np.transpose(by_seed)
            shown = [f"{each.mean():.3f} ({each.min():.3f}\u2013{each.max():.3f})" for each in scores]
            common.row(name, tool, *shown, f"{seconds.mean():.2f}")


def memory(arguments):
    """Simulated samples of 500 cells, on average."""
    common.heading("Samples", "Cells", "Seconds", "Peak MB")
    model = common.train(common.simulated(cells=5000, genes=2000, libraries=10), report=False).path
    for n in arguments.samples:
        path = common.simulated(cells=500 * n, genes=2000, libraries=n)
        seconds = model_time.seconds(["doublets", model, path], arguments.cores, 1, sample_key="library")
        run = program.Run(model_time.OUT)
        peak = max(run.by_rank("peak_resident_bytes")) / 1e6
        common.row(f"{run.facts['samples']:,}", f"{500 * n:,}", f"{seconds:.1f}", f"{peak:.0f}")


def main(words=None):
    parts = {part.__name__: part for part in (quality, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--samples", nargs="+", type=int, default=[20, 200, 2000])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--task", help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.task:
        tool, *task = json.loads(arguments.task)
        scores, seconds = {"solo": solo, "scrublet": scrublet}[tool](*task)
        print(json.dumps([scores.tolist(), seconds]))
        return
    common.prepare_folder()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
