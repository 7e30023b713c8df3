"""The program with its GPU module on the stand-ins of tests/gpu/host, and with the real module and no GPU."""

import numpy as np
import pytest

from support import inputs, program
from support.gpus import OPTIONS, gpus
from support.program import train


@pytest.mark.parametrize(
    ("ranks", "count", "ordinals", "reducer"),
    [(1, 2, [0], "mpi"), (4, 4, [0, 1, 2, 3], "nccl"), (2, 1, [0, 0], "mpi")],
)
def test_gpus_train_the_cpu_engines_model(ranks, count, ordinals, reducer, data, on_cpu, tmp_path):
    # One rank must not start NCCL, which would fail here.
    settings = gpus(count=count, seed=ranks + count, fault="no_interface" if ranks == 1 else "none")
    run = train(data, tmp_path / "run", ranks=ranks, **settings, **OPTIONS)
    run.assert_matches(on_cpu)
    assert (run.facts["engine"], run.facts["reducer"]) == ("cuda", reducer)
    assert "agrees with the CPUs" in run.stdout
    assert ("share a GPU" in run.stderr) == ("NCCL" in run.stderr) == (count < ranks)
    devices = run.by_rank("device")
    assert [device["ordinal"] for device in devices] == ordinals
    assert all(device["holds_counts"] and device["peak_bytes"] > 0 for device in devices)
    assert run.by_rank("phase_seconds")[0]["heads_and_likelihood"] > 0


def test_gpus_follow_the_fast_schedule(data, tmp_path):
    # At Adam's smallest epsilon, the rounding of a gradient that is 0 would move its weight.
    options = OPTIONS | {"schedule": "fast", "eps": 0.01}
    run = train(data, tmp_path / "gpu", ranks=2, **gpus(), **options)
    assert (run.facts["engine"], run.facts["schedule"]) == ("cuda", "fast")
    run.assert_matches(train(data, tmp_path / "cpu", engine="cpu", **options))


def test_gpus_train_the_linear_model(data, tmp_path):
    options = {name: value for name, value in OPTIONS.items() if "covariate" not in name} | {
        "model": "linear"
    }
    run = train(data, tmp_path / "gpu", ranks=2, **gpus(), **options)
    assert run.facts["engine"] == "cuda"
    run.assert_matches(train(data, tmp_path / "cpu", engine="cpu", **options))


def test_gpus_train_totalvi(tmp_path):
    data = inputs.save(inputs.cite_atlas(90, 40), tmp_path / "cite.h5ad")
    options = OPTIONS | {"model": "totalvi", "protein_expression_obsm_key": "protein"}
    run = train(data, tmp_path / "gpu", ranks=2, **gpus(), **options)
    assert (run.facts["engine"], run.facts["adversarial_classifier"]) == ("cuda", True)
    run.assert_matches(train(data, tmp_path / "cpu", engine="cpu", **options))
    assert (
        "only to train" in program.run("embed", run.path, data, "--out", tmp_path / "e.h5ad", **gpus()).stdout
    )


def test_gpus_find_the_doublets_that_the_cpus_do(data, on_cpu, tmp_path):
    words = ["doublets", on_cpu.path, data, "--min-sample-cells=10", "--max-epochs=2", "--threads=1"]
    program.run(*words, "--out", tmp_path / "cpu")
    program.run(*words, "--engine=cuda", "--out", tmp_path / "gpu", ranks=2, **gpus())
    on_cpus, on_gpus = (program.Run(tmp_path / name) for name in ["cpu", "gpu"])
    assert on_gpus.facts["engine"] == "cuda"
    np.testing.assert_allclose(
        on_gpus.adata.obs["doublet_score"], on_cpus.adata.obs["doublet_score"], atol=1e-4
    )


@pytest.mark.parametrize("command", ["annotate", "map"])
def test_gpus_annotate_and_map_as_the_cpus_do(command, data, tmp_path):
    base = train(data, tmp_path / "base", encode_covariates=True, **OPTIONS)
    cells = inputs.small_atlas(90, 40, seed=1)
    options = {"batch_size": 12, "blocks_per_step": 2, "max_epochs": 1, "threads": 1}
    if command == "annotate":
        options |= {"labels_key": "cell_type", "unlabeled_category": "type 0"}
    else:
        cells.obs["batch"] = "new"
    arguments = [command, base.path, inputs.save(cells, tmp_path / "cells.h5ad"), *program.flags(**options)]
    program.run(*arguments, "--engine=cpu", "--out", tmp_path / "cpu")
    program.run(*arguments, "--out", tmp_path / "gpu", ranks=2, **gpus())
    on_cpus, on_gpus = (program.Run(tmp_path / name) for name in ["cpu", "gpu"])
    assert on_gpus.facts["engine"] == "cuda"
    losses = ["elbo_train", "elbo_validation", "train_loss"]
    np.testing.assert_allclose(on_gpus.history[losses], on_cpus.history[losses], rtol=2e-5)
    for name, expected in on_cpus.adata.obsm.items():
        np.testing.assert_allclose(on_gpus.adata.obsm[name], expected, atol=1e-3)


def test_counts_that_do_not_fit_the_gpu_are_fed_to_it(tmp_path):
    data = program.simulate(tmp_path / "data.h5ad", cells=100, genes=100, nonzeros_per_cell=40)
    options = {"max_steps": 3, "max_epochs": 1, "n_hidden": 8, "batch_size": 8, "threads": 1}
    # The GPU that keeps the cells also draws them, past those that may not train.
    options["train_cells"] = "batch != 'batch_0'"
    kept = train(data, tmp_path / "kept", device="cuda:1", **gpus(), **options)
    device = kept.by_rank("device")[0]
    assert (device["ordinal"], device["holds_counts"]) == (1, True)
    # An eighth of a GPU's memory is left for the libraries.
    fed = train(data, tmp_path / "fed", **gpus(bytes=(device["planned_bytes"] - 1000) * 8 / 7), **options)
    assert not fed.by_rank("device")[0]["holds_counts"]
    np.testing.assert_array_equal(fed.latent, kept.latent)
    assert fed.history["elbo_validation"][0] == kept.history["elbo_validation"][0]
    assert (kept.adata.obs["split"] == "unused").any()


def test_the_fast_schedule_gives_a_gpu_more_blocks_of_a_larger_atlas(tmp_path):
    data = program.simulate(tmp_path / "data.h5ad", cells=12_000, genes=8, nonzeros_per_cell=4)
    options = {"batch_size": 3, "n_hidden": 4, "schedule": "fast", "threads": 1}
    # It stops before it would validate or embed so many cells.
    options |= {"max_time": "0s", "max_steps": 100, "status": 75}
    assert "2 minibatches of up to 3 cells" in train(data, tmp_path / "gpu", **gpus(), **options).stdout
    assert "1 minibatch of up to 3 cells" in train(data, tmp_path / "cpu", **options).stdout


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_reduced_precision_passes_the_check_and_stays_close(precision, data, on_cpu, tmp_path):
    run = train(data, tmp_path / "run", precision=precision, **gpus(), **OPTIONS)
    assert (run.facts["engine"], run.facts["precision"]) == ("cuda", precision)
    assert 0 < np.abs(run.history["elbo_train"] / on_cpu.history["elbo_train"] - 1).max() < 0.01


def test_a_run_moves_between_gpus_and_cpus(data, on_cpu, tmp_path):
    options = OPTIONS | {"resume": True}
    train(data, tmp_path / "run", max_time="0s", status=75, **options)
    train(data, tmp_path / "run", max_time="0s", status=75, ranks=2, **gpus(), **options)
    train(data, tmp_path / "run", **options).assert_matches(on_cpu)


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"bytes": 1e7}, {"device": "cuda"}, "MB on the GPU, which has 8.8 MB"),
        ({"count": 0}, {"engine": "cuda"}, "CUDA finds no GPU"),
        ({}, {"device": "0,2"}, "names GPU 2"),
        ({}, {"device": "tpu"}, "Give auto, cpu, cuda"),
        ({}, {"device": "cpu", "engine": "cuda"}, "does not run on"),
        ({}, {"device": "cpu", "precision": "tf32"}, "needs the cuda engine"),
        ({}, {"engine": "cuda", "gene_likelihood": "normal"}, "--engine torch"),
    ],
)
def test_what_the_gpus_cannot_do_is_refused(settings, options, words, data, tmp_path):
    flags = program.flags(out=tmp_path / "run", **options)
    assert words in program.refusal("train", data, *flags, ranks=2, **gpus(**settings))


def test_the_real_module_without_a_gpu(data, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    message = program.refusal("train", data, "--engine=cuda", "--out", tmp_path / "run", env=hidden)
    assert "no NVIDIA driver" in message or "CUDA finds no GPU" in message

    # With the toolkit's stub for a driver, the module loads, with cuBLAS and NCCL, and finds nothing.
    (tmp_path / "libcuda.so.1").symlink_to(
        next((program.ROOT / ".deps/cuda").glob("targets/*/lib/stubs/libcuda.so"))
    )
    run = train(data, tmp_path / "run", env=hidden | {"LD_LIBRARY_PATH": str(tmp_path)}, max_steps=1)
    assert run.facts["engine"] == "cpu"
    assert "Using the CPUs, because no GPU can be used: CUDA finds no GPU" in run.stdout
