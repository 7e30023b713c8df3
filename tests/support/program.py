"""Runs the program as a user would, and reads what it leaves."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("SYNCYTE_BIN", ROOT / "build/bin"))
HOSTS = ROOT / "tests/support/hosts.sh"
# What Open MPI's launcher now and then says of itself, as it starts an agent or ends a job.
LAUNCHER_RACES = re.compile(r"^(\[warn\] Epoll |.*setpgid).*\n", re.MULTILINE)


def flags(**options):
    """Python keywords as the program's options."""
    return [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
    ]


def command(*arguments, ranks=1):
    """`ranks` is a number, or a tuple of the ranks on each of several namespace hosts."""
    launcher = []
    if isinstance(ranks, tuple):
        hosts = ",".join(f"n{i + 1}:{n}" for i, n in enumerate(ranks))
        launcher = [HOSTS, len(ranks), BIN / "mpirun", "--host", hosts]
    elif ranks > 1:
        launcher = [BIN / "mpirun", "-np", ranks]
    return [str(word) for word in [*launcher, BIN / "syncyte", *arguments]]


@contextlib.contextmanager
def started(words, env=None, **streams):
    """A process, of which nothing outlives the scope."""
    process = subprocess.Popen(
        words, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, start_new_session=True, **streams
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def run(*arguments, ranks=1, env=None, status=0, timeout=300, prefix=()):
    words = [*prefix, *command(*arguments, ranks=ranks)]
    with started(
        words, env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        out, err = process.communicate(timeout=timeout)
    err = LAUNCHER_RACES.sub("", err)
    assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(words, status, out, err)


def refusal(*arguments, **how):
    """The one message of a command that must exit with 2."""
    result = run(*arguments, status=2, timeout=60, **how)
    ours, _, launchers = result.stderr.partition("-" * 70)
    assert ours.count("\n") == 1, result.stderr
    assert ours.startswith("syncyte: error: ")
    assert "syncyte:" not in launchers
    return ours


def inspect(data, **options):
    return json.loads(run("inspect", data, "--json", *flags(**options)).stdout)


def simulate(path, **options):
    run("simulate", *flags(out=path, **options), timeout=3600)
    return path


@dataclass
class Run:
    path: Path
    stdout: str = ""
    stderr: str = ""

    @functools.cached_property
    def facts(self):
        return json.loads((self.path / "run.json").read_text())

    @functools.cached_property
    def history(self):
        return pd.read_csv(self.path / "history.csv")

    @functools.cached_property
    def adata(self):
        return anndata.read_h5ad(self.path / "latent.h5ad")

    @functools.cached_property
    def latent(self):
        with h5py.File(self.path / "latent.h5ad") as file:
            return file["obsm/X_scVI"][:]

    def by_rank(self, name):
        return [rank[name] for rank in self.facts["layout"]]

    def assert_matches(self, other):
        """The same model, up to the order of floating-point sums."""
        losses = ["elbo_train", "elbo_validation", "kl_local_train", "train_loss"]
        np.testing.assert_allclose(self.history[losses], other.history[losses], rtol=2e-5)
        np.testing.assert_allclose(self.latent, other.latent, atol=1e-3)
        assert self.adata.obs.equals(other.adata.obs)


def train(data, out, ranks=1, env=None, prefix=(), timeout=300, **options):
    result = run(
        "train", data, *flags(out=out, **options), ranks=ranks, env=env, prefix=prefix, timeout=timeout
    )
    return Run(Path(out), result.stdout, result.stderr)


@functools.cache
def why_no_hosts():
    """Nothing, if this user can make namespace hosts."""
    result = subprocess.run([HOSTS, "1", "true"], capture_output=True, text=True, check=False)
    return result.stderr.strip() if result.returncode else None
