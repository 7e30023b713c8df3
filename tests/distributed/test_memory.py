"""One copy on a node, a flat footprint, and --max-memory."""

import re
import subprocess
from pathlib import Path

import pytest

from support import faults, inputs, memory, program
from support.program import train

SMALL_MODEL = {"n_hidden": 16, "gene_likelihood": "nb", "batch_key": "batch", "threads": 1}


def held_in_training(data, out, ranks):
    """The proportional memory of all ranks, in which what they share counts once."""
    options = SMALL_MODEL | {"max_epochs": 100_000, "placement": "replicate"}
    with faults.training(data, out, ranks=ranks, **options) as job:
        job.wait_for("Epoch 2/")
        # Pages of libraries are left out, since other tests share those.
        sizes = [Path(f"/proc/{rank.pid}/smaps_rollup").read_text() for rank in job.ranks().values()]
    return 1024 * sum(int(size) for text in sizes for size in re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text))


def test_a_second_rank_shares_the_counts_and_a_second_node_does_not(atlas, tmp_path, request):
    few = program.simulate(tmp_path / "few.h5ad", cells=2000, genes=500, nonzeros_per_cell=200)
    store = program.inspect(atlas)["store_bytes"] - program.inspect(few)["store_bytes"]

    def copies(ranks):
        much, little = (
            held_in_training(data, tmp_path / f"{data.stem}{ranks}", ranks) for data in [atlas, few]
        )
        return (much - little) / store

    assert copies(2) == pytest.approx(1, abs=0.2)
    request.getfixturevalue("hosts")
    assert copies((1, 1)) == pytest.approx(2, abs=0.4)


def test_memory_stays_flat_and_alike_on_the_ranks(atlas, tmp_path):
    run, two = memory.watch(atlas, tmp_path / "two", ranks=2, max_epochs=5, **SMALL_MODEL)
    assert memory.resident_in_epoch(two, 5) == pytest.approx(memory.resident_in_epoch(two, 2), rel=0.01)
    for moment in ["private_bytes_after_training", "private_bytes_after_output"]:
        private = run.by_rank(moment)
        assert max(private) < 1.1 * min(private)
        assert max(private) < run.facts["store_bytes"]


def test_no_rank_peaks_above_the_others_in_validation_or_output(tmp_path):
    data = program.simulate(tmp_path / "data.h5ad", cells=40_000, genes=2000)
    _, samples = memory.watch(data, tmp_path / "run", ranks=2, max_steps=50, threads=1, **inputs.BRAIN)
    peaks = memory.private_peaks(samples)
    assert max(peaks) < 1.1 * min(peaks)


def test_the_placement_follows_the_memory_as_inspect_foretold(hosts, atlas, tmp_path):
    need = program.inspect(atlas, nodes=2, **SMALL_MODEL)["memory"][0]
    assert need["replicate_bytes"] > need["shard_bytes"] > need["stream_bytes"]
    said = {"replicate": "They take", "shard": "divided among the nodes", "stream": "stay on disk"}
    for placement, words in said.items():
        cap = int(1.03 * (need[f"{placement}_bytes"] - need["program_bytes"]))
        run = train(atlas, tmp_path / placement, ranks=(1, 1), max_steps=2, max_memory=cap, **SMALL_MODEL)
        assert run.facts["placement"] == placement
        assert words in run.stdout
        assert max(run.by_rank("peak_resident_bytes")) < cap + need["program_bytes"]


@pytest.mark.slow
def test_streaming_a_file_sorted_by_library_reaches_the_same_elbo(atlas, tmp_path):
    # At a KL weight near 0 nothing holds the KL term, and the ELBO swings by 1% from one epoch to the next.
    options = SMALL_MODEL | {"max_epochs": 3, "n_epochs_kl_warmup": 1}
    resident = train(atlas, tmp_path / "resident", **options)
    streamed = train(atlas, tmp_path / "streamed", max_memory=resident.facts["store_bytes"] // 4, **options)
    assert streamed.facts["placement"] == "stream"
    assert streamed.history["elbo_validation"].iloc[-1] == pytest.approx(
        resident.history["elbo_validation"].iloc[-1], rel=0.005
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_memory": "1M"}, "for the model"),
        ({"max_memory": "30M", "placement": "replicate"}, "give --placement stream"),
    ],
)
def test_too_little_memory_is_refused_with_the_size_and_the_ways_out(options, words, atlas, tmp_path):
    message = program.refusal("train", atlas, *program.flags(out=tmp_path / "run", **options), ranks=2)
    for expected in ["The run needs", "Raise --max-memory", words]:
        assert expected in message


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_memory_plan_keeps_within_ulimit(ranks, atlas, tmp_path):
    options = SMALL_MODEL | {"max_steps": 2, "report": False, "overwrite": True, "ranks": ranks}
    wrapper = tmp_path / "limited"

    def limited_to(megabytes):
        """The ranks, and not their launcher."""
        wrapper.write_text(f'#!/bin/sh\nulimit -v {1024 * megabytes}\nexec "{program.BIN}/syncyte" "$@"\n')
        wrapper.chmod(0o755)
        return wrapper

    # With less, the system cannot load the program.
    least = next(
        size
        for size in range(40, 2000, 10)
        if subprocess.run([limited_to(size)], capture_output=True).returncode == 2
    )
    outcomes = set()
    for megabytes in range(least, least + 240, 30):
        with faults.training(atlas, tmp_path / "run", binary=limited_to(megabytes), **options) as job:
            status, said = job.wait(), job.errors.read_text()
        assert (status, said) == (0, "") or (status, said.count("\n"), "ulimit" in said) == (2, 1, True), said
        outcomes.add(program.Run(tmp_path / "run").facts["placement"] if status == 0 else "refused")
    assert outcomes >= {"refused", "replicate"}
