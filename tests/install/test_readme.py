"""The README's commands as they are printed, from a fresh clone, with no conda."""

import os
import re
import shutil
import sys
import time

import anndata
import pytest

from install.installs import call
from support import program, slurm

pytestmark = pytest.mark.slow
README = (program.ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_every_command(tmp_path, tmp_path_factory):
    clone = tmp_path / "syncyte"
    call("git", "clone", program.ROOT, clone)
    adata = anndata.read_h5ad(program.simulate(tmp_path / "cells.h5ad", cells=2000, genes=3000))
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
    for command in commands:
        start = time.perf_counter()
        if command.startswith("sbatch"):
            with slurm.cluster(tmp_path_factory.mktemp("slurm")) as cluster:
                slurm.Job(cluster, cluster.ask("sh", "-c", command, cwd=clone).split()[-1]).wait()
        elif not command.startswith("tests/run.sh"):  # which is what runs this
            call("sh", "-c", command, env=env, cwd=clone)
        print(f"{time.perf_counter() - start:5.0f} s  {command}")
    for folder in ["quickstart-run", "run", "large", "labelled"]:
        assert (clone / folder / "report.html").stat().st_size > 10_000

    call("sh", "-c", re.search("`(pip install .*?)`", README)[1], env=env, cwd=clone)
    check = "import numpy\nassert numpy.allclose(model.get_latent_representation(), run.latent, atol=1e-3)"
    call("python", "-c", "".join(blocks("python")) + check, env=env, cwd=clone)
