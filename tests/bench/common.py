"""What the benchmarks share: their folder, their inputs, and tables in the manual's form."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from support import inputs, program

WORK = program.ROOT / "build/bench"
REAL_SETS = ["ding2020_pbmc", "vangalen2019_aml"]
REAL_MODEL = {"batch_key": "batch", "n_layers": 2, "dispersion": "gene-batch"}


@functools.cache
def prepare_folder():
    """Inputs are kept from run to run, but only while simulate would write the same."""
    WORK.mkdir(exist_ok=True)
    sample, known = WORK / f"sample-{os.getpid()}.h5ad", WORK / "sample.h5ad"
    written = program.simulate(sample, cells=200, genes=100).read_bytes()
    sample.unlink()
    if known.exists() and known.read_bytes() == written:
        return
    for path in WORK.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    known.write_bytes(written)


def simulated(**options):
    prepare_folder()
    path = WORK / ("_".join(f"{name}-{value}" for name, value in options.items()) + ".h5ad")
    return path if path.exists() else program.simulate(path, **options)


def packed(source):
    path = source.with_suffix(".pack")
    if not path.exists():
        program.run("pack", source, "--out", path, timeout=3600)
    return path


def real(name):
    prepare_folder()
    path = WORK / f"{name}.h5ad"
    return path if path.exists() else inputs.at_2000_genes(inputs.real(path.name), path)


def for_peer(adata):
    """Gives the counts the types with which scvi-tools is fastest."""
    from scipy import sparse

    if sparse.issparse(adata.X):
        # If the two differ, SciPy converts the whole matrix for every minibatch, which halves the speed.
        assert adata.X.indices.dtype == adata.X.indptr.dtype
        adata.X.data = adata.X.data.astype("float32", copy=False)
    return adata


def read_for_peer(path):
    import anndata

    return for_peer(anndata.read_h5ad(path))


def hold_peer_to_avx2():
    """PyTorch, MKL and oneDNN then work as on a processor that has no more."""
    os.environ.update(ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2", ONEDNN_MAX_CPU_ISA="AVX2")


def has_bf16():
    is_held = os.environ.get("ATEN_CPU_CAPABILITY") == "avx2"
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text() and not is_held


def precisions():
    """Those that are worth timing on this processor."""
    return ["fp32", "bf16"] if has_bf16() else ["fp32"]


def on_cores(n):
    """A command's prefix that holds it to the first n cores."""
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:n]))]


def environment(threads, overlays=()):
    """`overlays` are folders of packages that go before the peer's own."""
    path = os.pathsep.join([*map(str, overlays), os.environ["PYTHONPATH"]])
    return (
        os.environ
        | dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
        | {"PYTHONPATH": path}
    )


def number_from(words, cores, env=None):
    """The last line of a command's output."""
    words = [*on_cores(cores), *map(str, words)]
    result = subprocess.run(words, env=env or environment(cores), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def train(data, **options):
    return program.train(data, WORK / f"run-{os.getpid()}", overwrite=True, timeout=7200, **options)


def times(ratio):
    return f"{ratio:.1f} \u00d7"


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
