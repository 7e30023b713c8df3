"""The whole of `atlas` on up to 20 million simulated cells, and a model of 100 million streamed ones.

The two need 60 GB of disk, one after the other, and delete what they write.
"""

import argparse
import shutil
import time

import h5py
import numpy as np
from sklearn.metrics import homogeneity_score

from bench import common
from bench.atlas import megabytes
from support import memory, program

FOLDER = common.WORK / "largest"


def timed(*words, **options):
    """The command's seconds, and samples of its memory."""
    line = [*common.on_cores(2), *program.command(*words, *program.flags(**options))]
    start = time.perf_counter()
    samples = memory.watch_command(line, common.WORK / "largest.log", pause=0.25)
    return time.perf_counter() - start, samples


def simulated(**options):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    program.run("simulate", *program.flags(out=FOLDER / "cells.h5ad", gzip=True, **options), timeout=7200)
    return FOLDER / "cells.h5ad"


def atlas(arguments):
    for cells in arguments.cells:
        data, out = simulated(cells=cells, genes=2000), FOLDER / "atlas"
        seconds, samples = timed("atlas", data, batch_key="batch", sample_key="library", out=out)
        facts = program.Run(out).facts
        common.heading(f"{cells:,} cells", "Seconds", "Peak memory")
        for number, step in enumerate(facts["steps"], 1):
            peak = max((each.total for each in samples if each.step == number), default=0)
            common.row(step["name"], f"{step['seconds']:,.1f}", megabytes(peak) if peak else "")
        common.row("report", f"{facts['report_seconds']:,.1f}", "")
        common.row("all", f"{seconds:,.1f}", megabytes(memory.peak(samples)))
        with h5py.File(out / "atlas.h5ad") as file:
            types, clusters = (file[f"obs/{key}/codes"][-100_000:] for key in ("cell_type", "leiden"))
        purity, n_clusters = homogeneity_score(types, clusters), facts["clusterings"][0]["clusters"]
        print(f"\n{facts['cells']:,} cells are kept, in {n_clusters} clusters of homogeneity {purity:.3f}.")
        shutil.copy(out / "report.html", common.WORK / f"largest-{cells}.html")


def streamed(arguments):
    data, pack = (
        simulated(cells=arguments.narrow_cells, genes=200, nonzeros_per_cell=30),
        FOLDER / "cells.pack",
    )
    common.heading(f"{arguments.narrow_cells:,} cells of 200 genes", "Seconds", "Peak memory")

    def measure(*words, **options):
        seconds, samples = timed(*words, max_memory="4G", **options)
        common.row(words[0], f"{seconds:,.1f}", megabytes(memory.peak(samples)))

    measure("pack", data, out=pack)
    measure("train", pack, batch_key="batch", placement="stream", out=FOLDER / "run")
    with h5py.File(FOLDER / "run/latent.h5ad") as file:
        trained = file["obsm/X_scVI"][-10_000:]
    (FOLDER / "run/latent.h5ad").unlink()
    measure("embed", FOLDER / "run", data, out=FOLDER / "embedded.h5ad")
    with h5py.File(FOLDER / "embedded.h5ad") as file:
        assert len(file["obsm/X_scVI"]) == arguments.narrow_cells
        np.testing.assert_allclose(file["obsm/X_scVI"][-10_000:], trained, atol=1e-4)


def main():
    parts = {part.__name__: part for part in (atlas, streamed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cells", nargs="+", type=int, default=[200_000, 2_000_000, 20_000_000])
    parser.add_argument("--narrow-cells", type=int, default=100_000_000)
    arguments = parser.parse_args()
    try:
        for name in arguments.parts:
            parts[name](arguments)
    finally:
        shutil.rmtree(FOLDER, ignore_errors=True)


if __name__ == "__main__":
    main()
