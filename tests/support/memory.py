"""The memory of a job's processes, seen from outside."""

import contextlib
import subprocess
import time
from typing import NamedTuple

import psutil

from support.program import Run, command, flags, started


class Sample(NamedTuple):
    epoch: int  # 0 while loading, and one past the last during output
    total: int  # the PSS of all processes, the launcher's too
    resident: int  # the sum over ranks
    private: dict  # by each rank's process
    step: int  # of an atlas, counted from 1


def sample(job, log):
    text = log.read_text()
    top = psutil.Process(job.pid)
    sizes = {process: process.memory_full_info() for process in [top, *top.children(recursive=True)]}
    ranks = {process.pid: size for process, size in sizes.items() if process.name() == "syncyte"}
    return Sample(
        text.count("Schedule") + text.count("Epoch "),
        sum(size.pss for size in sizes.values()),
        sum(size.rss for size in ranks.values()),
        {pid: size.rss - size.shared for pid, size in ranks.items()},
        text.count("Step "),
    )


def watch_command(words, log, env=None, pause=0.02):
    """Samples of a command's memory. Each costs time in proportion to that memory."""
    samples = []
    with log.open("w") as file, started(words, env, stdout=file, stderr=subprocess.STDOUT) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                samples.append(sample(job, log))
            time.sleep(pause)
    assert job.returncode == 0, log.read_text()
    return samples


def watch(data, out, ranks=1, pause=0.02, **options):
    """Trains. Returns the run, and samples of its memory."""
    log = out.with_suffix(".log")
    samples = watch_command(command("train", data, *flags(out=out, **options), ranks=ranks), log, pause=pause)
    return Run(out, log.read_text()), samples


def peak(samples):
    return max(each.total for each in samples)


def resident_in_epoch(samples, epoch):
    """The median over that epoch's samples. Epochs count from 1."""
    totals = sorted(each.resident for each in samples if each.epoch == epoch)
    return totals[len(totals) // 2]


def private_peaks(samples):
    """Each rank's most private memory through training, validation and output."""
    after_loading = [each.private for each in samples if each.epoch > 0]
    return [max(private.get(pid, 0) for private in after_loading) for pid in sorted(after_loading[0])]
