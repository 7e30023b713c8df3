"""Memory, loading, streaming and scaling on simulated atlases of the brain shape."""

import argparse
import statistics
import subprocess
import time

import anndata

from bench import common
from bench.common import heading, row
from support import memory, program
from support.inputs import BRAIN

MILLION = {"cells": 1_000_000, "genes": 2000}


def megabytes(n):
    return f"{n / 1e6:,.0f} MB"


def watch(data, **options):
    return memory.watch(data, common.WORK / "watched", overwrite=True, **options)


def median_of(measure, repeats=3):
    return statistics.median(measure() for _ in range(repeats))


def growth():
    """The sizes take turns, so that a machine whose speed drifts treats them alike."""
    files = {cells: common.simulated(**MILLION | {"cells": cells}) for cells in [100_000, 300_000, 1_000_000]}
    rounds = [
        {cells: common.train(data, ranks=2, max_epochs=1, **BRAIN).facts for cells, data in files.items()}
        for _ in range(3)
    ]
    heading("Cells", "Load", "Epoch", "Output")
    for cells in files:
        seconds = [
            [each[cells][f"{phase}_seconds"] for each in rounds] for phase in ["load", "train", "output"]
        ]
        row(f"{cells:,}", *(f"{statistics.median(times):.2f} s" for times in seconds))


def footprint():
    heading("Cells", "Ranks", "Store", "Bytes a nonzero", "Peak PSS", "Private, by rank")
    for cells, ranks in [(100_000, 1), (100_000, 2), (300_000, 2), (1_000_000, 1), (1_000_000, 2)]:
        run, samples = watch(
            common.simulated(**MILLION | {"cells": cells}), ranks=ranks, max_epochs=1, **BRAIN
        )
        row(
            f"{cells:,}",
            ranks,
            megabytes(run.facts["store_bytes"]),
            f"{run.facts['store_bytes'] / run.facts['nonzeros']:.2f}",
            megabytes(memory.peak(samples)),
            ", ".join(f"{most / 1e6:.1f}" for most in memory.private_peaks(samples)) + " MB",
        )
    _, samples = watch(common.simulated(**MILLION | {"cells": 100_000}), ranks=2, max_epochs=20, **BRAIN)
    print(
        "\nResident bytes in epochs 2 and 20:",
        *(memory.resident_in_epoch(samples, epoch) for epoch in [2, 20]),
    )


def seconds_to_start(data):
    """From the launch to the line that announces training."""
    words = program.command(
        "train",
        data,
        *program.flags(out=common.WORK / "start", overwrite=True, max_steps=1, **BRAIN),
        ranks=2,
    )
    start = time.perf_counter()
    with program.started(words, stdout=subprocess.PIPE, text=True) as job:
        seconds = next(time.perf_counter() - start for line in job.stdout if line.startswith("Schedule"))
        job.communicate()
    return seconds


def seconds_for_anndata(data):
    start = time.perf_counter()
    anndata.read_h5ad(data)
    return time.perf_counter() - start


def loading():
    plain = common.simulated(**MILLION)
    gzipped = common.WORK / "written_by_anndata.h5ad"
    if not gzipped.exists():
        anndata.read_h5ad(plain).write_h5ad(gzipped, compression="gzip")
    heading(
        "1,000,000 cells, in the page cache", "Size", "`anndata.read_h5ad`", "syncyte, launch to first step"
    )
    for name, data in [("gzip h5ad", gzipped), ("plain h5ad", plain), ("packed", common.packed(plain))]:
        theirs = "" if name == "packed" else f"{median_of(lambda data=data: seconds_for_anndata(data)):.1f} s"
        row(
            name,
            megabytes(data.stat().st_size),
            theirs,
            f"{median_of(lambda data=data: seconds_to_start(data)):.1f} s",
        )


def streaming():
    data = common.packed(common.simulated(**MILLION))
    heading("Placement", "`--max-memory`", "Peak PSS", "Cells/s", "Validation ELBO after 3 epochs")
    cap = None
    for _ in range(2):
        options = BRAIN | {"ranks": 2, "max_memory": cap}
        _, samples = watch(data, max_steps=500, **options)
        run = common.train(data, max_epochs=3, n_epochs_kl_warmup=1, **options)
        speed, elbo = run.facts["cells_per_second"], run.history["elbo_validation"].iloc[-1]
        row(
            f"`{run.facts['placement']}`",
            megabytes(cap) if cap else "",
            megabytes(memory.peak(samples)),
            f"{speed:,.0f}",
            f"{elbo:.2f}",
        )
        cap = run.facts["store_bytes"] // 4


def scaling():
    data = common.simulated(**MILLION | {"cells": 100_000})
    heading("K", "Layout", "One single-thread rank, cells/s", "Two, cells/s", "Ratio")
    for blocks, ranks, name in [(2, 2, "one node"), (16, 2, "one node"), (16, (1, 1), "two namespace hosts")]:
        options = BRAIN | {"blocks_per_step": blocks, "threads": 1, "max_epochs": 3}
        pairs = [
            [common.train(data, ranks=n, **options).facts["cells_per_second"] for n in (1, ranks)]
            for _ in range(5)
        ]
        one, two = map(statistics.median, zip(*pairs, strict=True))
        row(blocks, name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f} \u00d7")


def size():
    """Past 2^32 nonzeros. It takes 12 GB of disk while it runs."""
    data = common.simulated(cells=4_600_000, genes=2000, nonzeros_per_cell=950, gzip=True)
    run, samples = watch(data, ranks=2, max_epochs=1, **BRAIN)
    data.unlink()
    facts = run.facts
    assert facts["nonzeros"] > 2**32
    assert facts["total_counts"] == run.adata.obs["total_counts"].to_numpy().sum(dtype="i8")
    # The last cells lie past 2^32. Had they been read from elsewhere, they would not sit with their own type.
    types = run.adata.obs["cell_type"].cat.codes.to_numpy()
    distances = ((run.latent[-500:, None] - run.latent[-20_000:-500]) ** 2).sum(axis=2)
    assert (types[-20_000:-500][distances.argmin(axis=1)] == types[-500:]).mean() > 0.9
    heading("Cells", "Nonzeros", "Load", "Epoch", "Output", "Store", "Peak PSS")
    seconds = [f"{facts[f'{phase}_seconds']:.0f} s" for phase in ["load", "train", "output"]]
    row(
        f"{facts['cells']:,}",
        f"{facts['nonzeros']:,}",
        *seconds,
        megabytes(facts["store_bytes"]),
        megabytes(memory.peak(samples)),
    )


def main():
    parts = {part.__name__: part for part in [footprint, growth, loading, streaming, scaling, size]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=parts, default=list(parts)[:-1], help="size runs only if named"
    )
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
