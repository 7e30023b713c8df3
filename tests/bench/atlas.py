"""Memory, loading, streaming and scaling on simulated atlases of the brain shape."""

import argparse
import shutil
import statistics
import subprocess
import time

import anndata
import h5py
import numpy as np

from bench import common, rivals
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


def annbatch():
    """scvi-tools' own way to stream, beside syncyte's. Both start from a file that is already shuffled."""
    data = common.simulated(**MILLION)
    settings, log = rivals.Settings(newest=True, threads=2, annbatch=True), common.WORK / "peer.log"
    if not data.with_suffix(".zarr").exists():
        rivals.measure("speed", settings, 2, "brain", data, 0)
    words, env = rivals.command("speed", settings, "brain", data, 20)
    samples = memory.watch_command([*common.on_cores(2), *map(str, words)], log, env, pause=0.5)
    speed = float(log.read_text().split()[-1])
    heading("Streaming 1,000,000 cells on two cores", "Peak PSS", "Cells/s")
    row("scvi-tools with annbatch", megabytes(memory.peak(samples)), f"{speed:,.0f}")
    run, samples = watch(
        common.packed(data), placement="stream", max_steps=4000, threads=2, pause=0.5, **BRAIN
    )
    row("syncyte", megabytes(memory.peak(samples)), f"{run.facts['cells_per_second']:,.0f}")


def check_the_whole_was_read(run):
    with h5py.File(run.path / "latent.h5ad") as file:
        assert run.facts["total_counts"] == file["obs/total_counts"][:].sum(dtype="i8")
        assert np.isfinite(file["obsm/X_scVI"][:]).all()
        types, latent = file["obs/cell_type/codes"][-20_000:], file["obsm/X_scVI"][-20_000:]
    if run.facts["nonzeros"] < 2**32:
        return
    # The last cells lie past 2^32 nonzeros. Read from elsewhere, they would not sit with their own type.
    distances = ((latent[-500:, None] - latent[:-500]) ** 2).sum(axis=2)
    assert (types[:-500][distances.argmin(axis=1)] == types[-500:]).mean() > 0.9


def growth():
    """simulate refuses to start without the room, which is 15 GB for the largest."""
    heading("Cells", "Nonzeros", "Store", "Load", "Epoch", "Output", "Report")
    for cells in [200_000, 2_000_000, 20_000_000]:
        data = common.simulated(cells=cells, genes=2000, gzip=True)
        try:
            run, samples = watch(data, ranks=2, max_epochs=1, pause=max(0.1, cells / 10e6), **BRAIN)
        finally:
            data.unlink()
        peaks = [memory.peak(each for each in samples if each.epoch == number) for number in range(3)]
        seconds = [run.facts[f"{phase}_seconds"] for phase in ["load", "train", "output"]]
        phases = [f"{each:.1f} s, {megabytes(peak)}" for each, peak in zip(seconds, peaks, strict=True)]
        sizes = f"{cells:,}", f"{run.facts['nonzeros']:,}", megabytes(run.facts["store_bytes"])
        row(*sizes, *phases, f"{run.facts['report_seconds']:.1f} s")
        check_the_whole_was_read(run)
        shutil.rmtree(run.path)


PARTS = {part.__name__: part for part in [footprint, loading, streaming, annbatch, scaling, growth]}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS)[:-1], help="growth runs only if named"
    )
    for name in parser.parse_args(arguments).parts:
        PARTS[name]()


if __name__ == "__main__":
    main()
