"""Scripts that use scvi-tools, with and without the one line."""

import argparse
import json
import subprocess
import sys

import anndata
import numpy as np

from bench import common, model_sets, rivals
from support import memory, program

PIPELINES = program.ROOT / "tests/support/pipelines.py"
NAMES = ["seurat", "scib_scvi", "scib_scanvi", "scdownstream", "openpipelines"]
OUT = common.WORK / "accelerate"
SCRIPT = """
import sys, anndata, scvi
adata = anndata.read_h5ad(sys.argv[1])
scvi.model.SCVI.setup_anndata(adata, batch_key="batch")
model = scvi.model.SCVI(adata, n_layers=2)
if sys.argv[2] == "train":
    model.train(max_steps=2000, accelerator="cpu", devices=2, strategy="ddp_find_unused_parameters_true")
"""


def python(schedule):
    return [sys.executable, *(["-m", "syncyte.accelerate", "--schedule", schedule] if schedule else [])]


def environment(cores):
    overlays = [program.ROOT / "src/python", program.ROOT / ".deps/scib"]
    return common.environment(cores, overlays) | rivals.KEPT_HEAP


def run_pipelines(arguments, names, epochs, schedule):
    """By pipeline, the seconds in `train` and the latent's scores. With no schedule, scvi-tools trains."""
    from support import peer

    data = model_sets.data(arguments.data)
    words = [*common.on_cores(arguments.cores), *python(schedule), PIPELINES, data, OUT, str(epochs), *names]
    result = subprocess.run(words, env=environment(arguments.cores), cwd=OUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "trains in scvi-tools" not in result.stderr
    obs = anndata.read_h5ad(data).obs
    seconds = json.loads((OUT / "seconds.json").read_text())
    return {
        name: {"seconds": seconds[name], **peer.neighbour_scores(np.load(OUT / f"{name}.npy"), obs)}
        for name in names
    }


def show(name, tool, found, base):
    ratio = common.times(base["seconds"] / found["seconds"])
    common.row(
        name, tool, f"{found['seconds']:,.1f} s", ratio, f"{found['accuracy']:.3f}", f"{found['mixing']:.2f}"
    )


def pipelines(arguments):
    """Each with so many epochs in place of its own."""
    common.heading("Pipeline", "Trained by", "In `train`", "Ratio", "Accuracy", "Mixing")
    theirs, ours = (
        run_pipelines(arguments, NAMES, arguments.epochs, schedule) for schedule in (None, "scvi-tools")
    )
    for name in NAMES:
        show(name, "scvi-tools", theirs[name], theirs[name])
        show("", "syncyte", ours[name], theirs[name])


def whole(arguments):
    """With the script's own epochs."""
    common.heading("Pipeline", "Trained by", "In `train`", "Ratio", "Accuracy", "Mixing")
    found = {
        schedule: run_pipelines(arguments, ["seurat"], 0, schedule)["seurat"]
        for schedule in (None, "scvi-tools", "fast")
    }
    for schedule, each in found.items():
        show("seurat", f"syncyte, {schedule}" if schedule else "scvi-tools", each, found[None])


def footprint(arguments):
    """The proportional set size of all processes, on a million simulated cells."""
    (OUT / "script.py").write_text(SCRIPT)
    data = common.simulated(cells=1_000_000, genes=2000)
    peaks = [
        memory.peak(
            memory.watch_command(
                [*python(schedule), OUT / "script.py", data, task], OUT / "log", environment(1), 0.1
            )
        )
        for schedule, task in [(None, "nothing"), ("scvi-tools", "train")]
    ]
    assert "2 ranks on 1 node" in (OUT / "log").read_text()
    common.heading("With no training", "Training on two ranks", "Ratio")
    common.row(*(f"{peak / 1e6:,.0f} MB" for peak in peaks), f"{peaks[1] / peaks[0]:.2f}")


def main(words=None):
    parts = {part.__name__: part for part in (pipelines, whole, footprint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", choices=model_sets.REAL, default="pbmc")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args(words)
    common.prepare_folder()
    OUT.mkdir(exist_ok=True)
    subprocess.run([program.ROOT / "jobs/setup.sh", "scib"], check=True)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
