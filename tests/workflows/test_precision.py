"""--precision on CPUs, and ranks with more threads than one minibatch can use."""

from pathlib import Path

import numpy as np
import pytest

from support import program

CPUINFO = Path("/proc/cpuinfo").read_text()
OPTIONS = {"batch_key": "batch", "report": False}


def test_only_the_fast_schedule_takes_bf16_unasked(small, tmp_path):
    def precision(name, **options):
        return program.train(small, tmp_path / name, **OPTIONS, **options).facts["precision"]

    is_faster = "avx512_bf16" in CPUINFO and "AuthenticAMD" in CPUINFO
    assert precision("fast") == ("bf16" if is_faster else "fp32")
    assert precision("asked", precision="fp32") == "fp32"
    assert precision("usual", max_epochs=1) == "fp32"
    assert precision("torch", engine="torch", schedule="fast", max_steps=2) == "fp32"


def test_bf16_trains_nearly_the_same_model_with_or_without_its_instructions(small, tmp_path):
    exact = program.train(small, tmp_path / "exact", max_epochs=3, **OPTIONS)
    for number, simd in enumerate([{}, {"simd": "sse2"}]):
        run = program.train(small, tmp_path / str(number), max_epochs=3, precision="bf16", **simd, **OPTIONS)
        assert not np.array_equal(run.latent, exact.latent)
        np.testing.assert_allclose(
            run.history["elbo_validation"], exact.history["elbo_validation"], rtol=2**-8
        )
    assert "--precision bf16 is slower than fp32" in run.stderr


@pytest.mark.skipif("avx2" not in CPUINFO, reason="it needs instruction sets that round differently")
@pytest.mark.parametrize("schedule", ["fast", "scvi-tools"])
def test_simd_governs_the_kernels(schedule, small, tmp_path):
    options = OPTIONS | {"schedule": schedule, "max_steps": 2, "eps": 0.01}
    fused, plain = (program.train(small, tmp_path / s, simd=s, **options).latent for s in ("avx2", "sse2"))
    assert not np.array_equal(fused, plain)
    np.testing.assert_allclose(fused, plain, atol=1e-4)


@pytest.mark.parametrize("schedule", ["fast", "scvi-tools"])
def test_many_threads_take_several_minibatches(schedule, small, tmp_path):
    options = OPTIONS | {"schedule": schedule, "max_steps": 4, "precision": "fp32", "eps": 0.01}
    many = program.train(small, tmp_path / "many", threads=33, **options)
    blocks = 3 if schedule == "fast" else 1
    assert many.facts["blocks_per_step"] == blocks
    one = program.train(small, tmp_path / "one", threads=1, blocks_per_step=blocks, **options)
    np.testing.assert_allclose(many.latent, one.latent, atol=1e-4)
