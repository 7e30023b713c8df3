#!/usr/bin/env python3
"""Builds an atlas from start to end: train, annotate, retrain on each predicted class, map a donor that was
held out, and compare groups. Run it again to go on after a stop."""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build/bin/syncyte"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", metavar="DATA")
    parser.add_argument("--out", type=Path, required=True, help="the folder for all results")
    parser.add_argument("--donor-key", required=True, help="the column of obs with each cell's donor")
    parser.add_argument("--labels-key", required=True, help="the column with the known labels")
    parser.add_argument("--unlabeled-category", default="Unknown")
    parser.add_argument("--held-out", required=True, metavar="EXPR", help="the query's cells, as for --cells")
    parser.add_argument("--n-top-genes", type=int, default=2000)
    parser.add_argument("--least-cells", type=int, default=500, help="smaller classes are not retrained")
    parser.add_argument("--data-options", default="", help="for every step, such as '--layer counts'")
    parser.add_argument(
        "--training-options", default="", help="for every training, such as '--max-epochs 20'"
    )
    parser.add_argument("--launcher", default="", help="such as 'mpirun -np 8' or srun")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    return parser.parse_args()


class Job:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.data = [*arguments.data, *shlex.split(arguments.data_options)]

    def run(self, command: str, *words: str | Path) -> None:
        line = [*shlex.split(self.arguments.launcher), *map(str, [self.arguments.program, command, *words])]
        print(f"\n$ {shlex.join(line)}", flush=True)
        if status := subprocess.run(line, check=False).returncode:
            sys.exit(status)

    def fit(self, command: str, out: Path, *words: str | Path) -> None:
        """A step that trains. It resumes from a checkpoint, and does nothing if it has finished."""
        self.run(command, *words, *shlex.split(self.arguments.training_options), "--resume", f"--out={out}")

    def write(self, command: str, out: Path, *words: str | Path) -> None:
        if not out.exists():
            self.run(command, *words, f"--out={out}")


def main() -> None:
    arguments = parse_arguments()
    job, out = Job(arguments), arguments.out
    (out / "classes").mkdir(parents=True, exist_ok=True)
    data = job.data
    reference = f"--cells=not ({arguments.held_out})"
    scvi = [f"--batch-key={arguments.donor_key}", f"--n-top-genes={arguments.n_top_genes}"]
    labels = [f"--labels-key={arguments.labels_key}", f"--unlabeled-category={arguments.unlabeled_category}"]
    predictions = f"--obs={out / 'scanvi/latent.h5ad'}"

    job.fit("train", out / "scvi", *data, reference, *scvi, "--preset=reference")
    job.fit("annotate", out / "scanvi", out / "scvi", *data, reference, *labels)

    # Each class gets its own variable genes. Its folder is named by number, as a label may be any text.
    for number, predicted in enumerate(json.loads((out / "scanvi/run.json").read_text())["predicted_labels"]):
        if predicted["cells"] >= arguments.least_cells:
            cells = f"--cells=predicted_label == {predicted['label']!r}"
            job.fit("train", out / f"classes/{number}", *data, predictions, cells, *scvi)

    query = [f"--cells={arguments.held_out}", "--ignore-labels"]
    neighbours = f"--reference-latent={out / 'scanvi/latent.h5ad'}"
    job.fit("map", out / "query", out / "scanvi", *data, *query, neighbours)

    annotated = [*data, predictions, reference]
    job.write(
        "de", out / "markers.csv", out / "scanvi", *annotated, "--groupby=predicted_label", "--mode=change"
    )
    job.write(
        "pseudobulk", out / "pseudobulk.h5ad", *annotated, f"--groupby={arguments.donor_key},predicted_label"
    )


if __name__ == "__main__":
    main()
