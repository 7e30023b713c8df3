"""The accuracy of annotate and map under the fast schedule, beside scvi-tools' schedule."""

import argparse
import functools
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd

from bench import common, model_sets
from support import inputs, program

WORK = common.WORK / "labels"


class Task(NamedTuple):
    command: str
    model: Path
    data: Path
    truth: pd.Series  # of the cells whose labels are hidden

    def words(self):
        labels = ["--labels-key=label"] if self.command == "annotate" else []
        return [self.command, self.model, self.data, *labels]


def kept(name, *words):
    """A run that is made only once."""
    if not (WORK / name / "run.json").exists():
        program.run(*words, *program.flags(out=WORK / name, overwrite=True, threads=1), timeout=36000)
    return program.Run(WORK / name)


def annotating(name, source, model):
    """A fifth of the cells are labelled."""
    data = WORK / f"{name}.h5ad"
    if not data.exists():
        adata = anndata.read_h5ad(source)
        hidden = np.random.default_rng(0).random(adata.n_obs) >= 0.2
        adata.obs["label"] = adata.obs["cell_type"].astype(str).where(~hidden, "Unknown")
        inputs.save(adata, data)
    obs = anndata.read_h5ad(data, backed="r").obs
    base = kept(f"{name}-base", "train", data, *program.flags(**model))
    return Task("annotate", base.path, data, obs["cell_type"][obs["label"] == "Unknown"])


def mapping(name, source):
    """Every fifth batch is mapped, without its labels, onto a scANVI model of the others."""
    adata = anndata.read_h5ad(source)
    held_out = adata.obs["batch"].cat.codes % 5 == 0
    query = adata[held_out].copy()
    truth = query.obs.pop("cell_type")
    reference = inputs.save(adata[~held_out].copy(), WORK / f"{name}-reference.h5ad")
    base = kept(f"{name}-base", "train", reference, *program.flags(**model_sets.MODELS["reference"]))
    labelled = kept(f"{name}-labelled", "annotate", base.path, reference, "--labels-key=cell_type")
    return Task("map", labelled.path, inputs.save(query, WORK / f"{name}.h5ad"), truth)


TASKS = {
    "annotate-pbmc": lambda name: annotating(name, model_sets.data("pbmc"), common.REAL_MODEL),
    "annotate-20": lambda name: annotating(name, common.simulated(cells=100_000, genes=2000), inputs.BRAIN),
    "annotate-200": lambda name: annotating(
        name, common.simulated(cells=100_000, genes=2000, cell_types=200), inputs.BRAIN
    ),
    "map-aml": lambda name: mapping(name, model_sets.data("aml")),
    "map-cite": lambda name: mapping(name, model_sets.data("cite")),
}


@functools.cache
def task(name):
    common.prepare_folder()
    WORK.mkdir(exist_ok=True)
    return TASKS[name](name)


def accuracy(name, run):
    truth = task(name).truth
    return np.mean(run.adata.obs["predicted_label"][truth.index].astype(str) == truth.astype(str))


def usual(name, seed):
    return kept(f"{name}-usual-{seed}", *task(name).words(), "--schedule=scvi-tools", f"--seed={seed}")


def fast(name, seed):
    out = WORK / "fast"
    program.run(*task(name).words(), *program.flags(out=out, overwrite=True, seed=seed))
    return program.Run(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    common.heading("Task", "scvi-tools' schedule", "Fast")
    for name in arguments.tasks:
        seeds = range(arguments.seeds)
        means = [np.mean([accuracy(name, run(name, seed)) for seed in seeds]) for run in (usual, fast)]
        common.row(f"`{name}`", *(f"{mean:.3f}" for mean in means))


if __name__ == "__main__":
    main()
