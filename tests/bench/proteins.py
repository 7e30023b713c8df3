"""totalVI beside scvi-tools' on real CITE-seq: a step, the time to a trained model, and its quality.

scvi-tools takes half an hour for each seed, so its results are kept in build/bench.
"""

import argparse
import json
import sys
import time

import numpy as np

from bench import common, model_time, rivals
from support import commands, inputs, program

MODEL = {"model": "totalvi", "protein_expression_obsm_key": "protein_expression", "batch_key": "batch"}
SCORES = {"elbo": ".1f", "accuracy": ".3f", "mixing": ".3f", "imputation": ".3f"}
FULL_PANEL = "pbmc10k"
DRAWS = 25


def data():
    return inputs.real("cite_pbmc_3batches.h5ad")


def scores(model, latent, imputed, held_out):
    """Accuracy is that of the two batches that have labels, and mixing that of all three."""
    from support import peer

    adata = model.adata
    has_label = (adata.obs["cell_type"] != "unknown").to_numpy()
    true = np.asarray(adata.obsm["protein_heldout"], float)
    has_truth = ~np.isnan(true).all(axis=1)
    pairs = zip(np.log1p(true[has_truth]).T, np.log1p(np.asarray(imputed)[has_truth]).T, strict=True)
    return {
        "elbo": peer.elbo(model, held_out),
        "accuracy": peer.neighbour_scores(latent[has_label], adata.obs[has_label])["accuracy"],
        "mixing": peer.neighbour_scores(latent, adata.obs)["mixing"],
        "imputation": np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs if not np.isnan(pair[0]).any()]),
    }


def rival_task(seed, split=None):
    """In a process of its own. Without the file of a split, it only times some steps."""

    from support import peer

    start = time.perf_counter()
    adata = common.read_for_peer(data())
    adata.X.data = adata.X.data.astype("float32")
    model = peer.new_model(adata, seed, **MODEL)
    if split is None:
        return rivals.cells_per_second(model)
    trains = np.load(split)
    peer.train(model, external_indexing=[np.flatnonzero(trains), np.flatnonzero(~trains)])
    latent = model.get_latent_representation(batch_size=1024)
    found = {"seconds": time.perf_counter() - start, "epochs": model.trainer.current_epoch}
    imputed = model.get_normalized_expression(transform_batch=FULL_PANEL, n_samples=DRAWS, gene_list=[])[1]
    return found | scores(model, latent, imputed, np.flatnonzero(~trains))


def rival(cores, *task, overlays=()):
    words = [sys.executable, "-m", "bench.proteins", "--task", json.dumps(task, default=str)]
    return common.number_from(words, cores, common.environment(cores, overlays) | rivals.KEPT_HEAP)


def ours(seed, cores, **options):
    import anndata

    from support import peer

    words = ["train", data(), *program.flags(**MODEL)]
    seconds = model_time.seconds(words, cores, repeats=1, seed=seed, report=False, **options)
    run = program.Run(model_time.OUT)
    embedded = commands.embed(run, data(), common.WORK / "proteins.h5ad", overwrite=True, n_samples=DRAWS)
    trains = (run.adata.obs["split"] == "train").to_numpy()
    model = peer.load(run, anndata.read_h5ad(data()))
    found = scores(model, run.latent, embedded.obsm["denoised_protein"], np.flatnonzero(~trains))
    return found | {"seconds": seconds, "epochs": run.facts["epochs"]}, trains


def quality(arguments):
    """scvi-tools holds out the same cells as syncyte does with that seed."""
    common.heading(
        "Seed", "Trained by", "Epochs", "Time", "Held-out ELBO", "Accuracy", "Mixing", "Imputation"
    )
    for seed in arguments.seeds:
        results = {}
        for schedule in arguments.schedules:
            results[f"syncyte, {schedule}"], trains = ours(seed, arguments.cores, schedule=schedule)
        kept = common.WORK / f"totalvi-{seed}-{arguments.cores}.json"
        if not kept.exists():
            np.save(common.WORK / f"split-{seed}.npy", trains)
            kept.write_text(json.dumps(rival(arguments.cores, seed, common.WORK / f"split-{seed}.npy")))
        for name, found in (results | {"scvi-tools": json.loads(kept.read_text())}).items():
            shown = [format(found[key], form) for key, form in SCORES.items()]
            common.row(seed, name, found["epochs"], f"{found['seconds']:,.1f} s", *shown)


def step(arguments):
    """Cells a second when every step takes every gene. The rival is its faster release."""
    common.heading("scvi-tools", "syncyte", "Ratio")
    theirs = max(rival(arguments.cores, 0, overlays=overlays) for overlays in ([], rivals.NEWEST[:1]))
    run = common.train(data(), prefix=common.on_cores(arguments.cores), max_epochs=10, report=False, **MODEL)
    speed = run.facts["cells_per_second"]
    common.row(f"{theirs:,.0f}", f"{speed:,.0f}", common.times(speed / theirs))


def main(words=None):
    parts = {part.__name__: part for part in (step, quality)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--schedules", nargs="+", choices=["fast", "scvi-tools"], default=["fast"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--task", help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.task:
        print(json.dumps(rival_task(*json.loads(arguments.task)), default=float))
        return
    common.prepare_folder()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
