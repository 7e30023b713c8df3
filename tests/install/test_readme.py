"""The README's commands as they are printed, with no conda: on this build, and from a fresh clone."""

import os
import re
import shlex
import shutil
import sys
import time

import anndata
import pytest

from install.installs import call
from support import program, slurm

README = (program.ROOT / "README.md").read_text()
SCRIPT = """
import anndata, scvi, syncyte
adata = anndata.read_h5ad("atlas.h5ad")
scvi.model.SCVI.setup_anndata(adata)
model = scvi.model.SCVI(adata)
model.train(max_epochs=1)
assert model.is_trained and model.trainer.optimizers == []
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.mark.parametrize("is_fresh", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_command(is_fresh, tmp_path, tmp_path_factory):
    clone = tmp_path / "syncyte"
    if is_fresh:
        call("git", "clone", program.ROOT, clone)
    else:
        clone.mkdir()
        for name in ["jobs", "build"]:
            (clone / name).symlink_to(program.ROOT / name)
    checkout = (clone / "jobs").resolve().parent
    adata = anndata.read_h5ad(program.simulate(tmp_path / "cells.h5ad", cells=800, genes=2400))
    adata.obs["donor"] = adata.obs["batch"]
    adata.write_h5ad(clone / "atlas.h5ad")
    # The user's own Python has scanpy and scvi-tools.
    call(sys.executable, "-m", "venv", "--system-site-packages", tmp_path / "python")
    path = f"{tmp_path}/python/bin:/usr/bin:/bin"
    assert not any(shutil.which(name, path=path) for name in ["conda", "mamba", "micromamba"])
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")} | {
        "PATH": path
    }

    commands = [line for block in blocks("sh") for line in block.replace("\\\n", "").splitlines()]
    # These need the package, which the README installs further down.
    in_python = [command for command in commands if command.startswith("python")]
    for command in (each for each in commands if each not in in_python):
        start = time.perf_counter()
        if command.startswith("sbatch"):
            with slurm.cluster(tmp_path_factory.mktemp("slurm")) as cluster:
                slurm.Job(cluster, cluster.ask("sh", "-c", command, cwd=clone).split()[-1]).wait()
        elif not command.startswith("tests/run.sh"):  # which is what runs this
            # The script finds its checkout by its own path.
            place = shlex.quote(f"{checkout}/") if command.startswith("jobs/") else ""
            call("sh", "-c", place + command, env=env, cwd=clone)
        print(f"{time.perf_counter() - start:5.0f} s  {command}")
    for folder in [checkout / "quickstart-run", "study", "run", "large", "labelled"]:
        assert (clone / folder / "report.html").stat().st_size > 10_000

    call("sh", "-c", re.search("`(pip install .*?)`", README)[1], env=env, cwd=checkout)
    check = "import numpy\nassert numpy.allclose(model.get_latent_representation(), run.latent, atol=1e-3)"
    call("python", "-c", "".join(blocks("python")) + check, env=env, cwd=clone)
    (clone / "script.py").write_text(SCRIPT)
    for command in in_python:
        call("sh", "-c", command, env=env, cwd=clone)
