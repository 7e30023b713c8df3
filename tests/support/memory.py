"""The memory of a job's processes, seen from outside."""

import contextlib
import subprocess
import time

import psutil

from support.program import Run, command, flags, started


def watch(data, out, ranks=1, **options):
    """Trains. Returns the run, and samples of (epochs done, PSS of all its processes, each rank's RSS)."""
    log = out.with_suffix(".log")
    samples = []
    words = command("train", data, *flags(out=out, **options), ranks=ranks)
    with log.open("w") as file, started(words, stdout=file, stderr=subprocess.STDOUT) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                top = psutil.Process(job.pid)
                sizes = [(p.name(), p.memory_full_info()) for p in [top, *top.children(recursive=True)]]
                resident = [size.rss for name, size in sizes if name == "syncyte"]
                samples.append(
                    (log.read_text().count("Epoch "), sum(size.pss for _, size in sizes), resident)
                )
            time.sleep(0.02)
    assert job.returncode == 0, log.read_text()
    return Run(out, log.read_text()), samples


def peak(samples):
    return max(total for _, total, _ in samples)


def resident_in_epoch(samples, epoch):
    """The median over that epoch's samples, of the sum over ranks. Epochs count from 1."""
    totals = sorted(sum(resident) for done, _, resident in samples if done == epoch - 1)
    return totals[len(totals) // 2]
