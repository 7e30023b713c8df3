"""annotate, map and de beside scvi-tools on real data. Each tool goes on from the same trained model."""

import argparse
import itertools

import anndata
import numpy as np
import scvi

from bench import common
from support import commands, inputs, peer, program

REFERENCE = {"batch_key": "batch", "n_layers": 2, **inputs.REFERENCE}
WORK = common.WORK / "workflow"


def report(task, accuracies):
    common.row(
        task,
        *(
            f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})"
            for each in zip(*accuracies, strict=True)
        ),
    )


def agreement(predicted, truth):
    return np.mean(np.asarray(predicted, dtype=str) == np.asarray(truth, dtype=str))


def annotate(seed):
    """A fifth of the cells are labelled, and the others are scored."""
    adata = anndata.read_h5ad(common.real("ding2020_pbmc"))
    hidden = np.random.default_rng(seed).random(adata.n_obs) >= 0.2
    adata.obs["label"] = adata.obs["cell_type"].astype(str).where(~hidden, "Unknown")
    data = inputs.save(adata, WORK / "fifth.h5ad")
    base = program.train(data, WORK / "base", overwrite=True, max_epochs=40, seed=seed, **common.REAL_MODEL)
    options = {"overwrite": True, "schedule": "scvi-tools", "seed": seed}
    ours = commands.annotate(base, data, WORK / "labelled", labels_key="label", **options)
    scvi.settings.seed = seed
    theirs = peer.train(
        scvi.model.SCANVI.from_scvi_model(peer.load(base, adata), "Unknown", "label"), max_epochs=10
    )
    truth = adata.obs["cell_type"][hidden]
    return agreement(theirs.predict()[hidden], truth), agreement(
        ours.adata.obs["predicted_label"][hidden], truth
    )


def map_donors(seed, epochs=30):
    """Every fifth donor is held out."""
    adata = anndata.read_h5ad(common.real("vangalen2019_aml"))
    held_out = adata.obs["batch"].cat.codes % 5 == seed % 5
    reference, query = inputs.save(adata[~held_out].copy(), WORK / "reference.h5ad"), adata[held_out].copy()
    truth = query.obs.pop("cell_type")
    base = program.train(reference, WORK / "base", overwrite=True, max_epochs=30, seed=seed, **REFERENCE)
    options = {"overwrite": True, "schedule": "scvi-tools", "seed": seed}
    labelled = commands.annotate(base, reference, WORK / "labelled", labels_key="cell_type", **options)
    options |= {"max_epochs": epochs, "reference_latent": labelled.path}
    ours = commands.map_query(
        labelled, inputs.save(query, WORK / "query.h5ad"), WORK / "mapped", **options
    ).adata.obs
    scvi.settings.seed = seed
    theirs = peer.train(scvi.model.SCANVI.load_query_data(query, str(labelled.path)), max_epochs=epochs)
    return (
        agreement(theirs.predict(), truth),
        agreement(ours["predicted_label"], truth),
        agreement(ours["transferred_label"], truth),
    )


def compare_de():
    data = common.real("ding2020_pbmc")
    run = program.train(data, WORK / "base", overwrite=True, max_epochs=40, **common.REAL_MODEL)
    model = peer.load(run, anndata.read_h5ad(data))
    common.heading("Mean absolute difference", "Two seeds of scvi-tools", "syncyte and scvi-tools")
    for mode, columns in {"vanilla": ["proba_m1"], "change": ["proba_de", "lfc_mean", "lfc_median"]}.items():
        tables = [commands.de(run, data, WORK / "de.csv", overwrite=True, groupby="cell_type", mode=mode)]
        for seed in range(2):
            scvi.settings.seed = seed
            tables.append(model.differential_expression(groupby="cell_type", mode=mode, silent=True))
        tables = [table.set_index("comparison", append=True).sort_index() for table in tables]
        for column in columns:
            *to_ours, among = (
                np.abs(a[column].to_numpy() - b[column].to_numpy()).mean()
                for a, b in itertools.combinations(tables, 2)
            )
            common.row(f"`{column}`", f"{among:.4f}", f"{np.mean(to_ours):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", nargs="+", choices=["annotate", "map", "de"], default=["annotate", "map", "de"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    common.prepare_folder()
    WORK.mkdir(exist_ok=True)

    common.heading("Accuracy", "scvi-tools", "syncyte", "syncyte, by neighbours")
    for name, task in [("annotate", annotate), ("map", map_donors)]:
        if name in arguments.tasks:
            report(f"`{name}`", [task(seed) for seed in range(arguments.seeds)])
    if "de" in arguments.tasks:
        compare_de()


if __name__ == "__main__":
    main()
