"""Runs the program as a user would, and reads what it leaves."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("SYNCYTE_BIN", ROOT / "build/bin"))
ON_HOST = BIN.parent / "on_host/bin/syncyte"  # with the stand-ins for GPUs
HOSTS = ROOT / "tests/support/hosts.sh"
RUN_KEYWORDS = ["ranks", "env", "status", "timeout", "prefix", "binary"]
# Each rank appends its standard error to a file, which keeps it apart from what the launcher says of itself.
KEEP_ERRORS = ["sh", "-c", 'exec "$@" 2>>"$0"']


def flags(**options):
    """Python keywords as the program's options. A list has commas between, and a tuple repeats the option."""
    return [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, values in options.items()
        for value in (values if isinstance(values, tuple) else [values])
    ]


def command(*arguments, ranks=1, errors=None, binary=BIN / "syncyte"):
    """`ranks` is a number, or a tuple of the ranks on each of several namespace hosts."""
    launcher = []
    if isinstance(ranks, tuple):
        hosts = ",".join(f"n{i + 1}:{n}" for i, n in enumerate(ranks))
        launcher = [HOSTS, len(ranks), BIN / "mpirun", "--host", hosts]
    elif ranks > 1:
        launcher = [BIN / "mpirun", "-np", ranks]
    wrapper = [*KEEP_ERRORS, errors] if errors else []
    return [str(word) for word in [*launcher, *wrapper, binary, *arguments]]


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


def run(*arguments, env=None, status=0, timeout=300, prefix=(), **how):
    """The result's stderr is that of the ranks alone."""
    # Not in the usual folder for temporary files, which some tests replace.
    with tempfile.NamedTemporaryFile("r", errors="replace", dir=BIN.parent) as errors:
        words = [*prefix, *command(*arguments, errors=errors.name, **how)]
        with started(
            words, env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
        ) as process:
            out, launchers = process.communicate(timeout=timeout)
        err = errors.read()
    assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}\n{launchers}"
    return subprocess.CompletedProcess(words, status, out, err)


def refusal(*arguments, status=2, **how):
    """The one message of a command that must fail."""
    message = run(*arguments, status=status, timeout=60, **how).stderr
    assert message.count("\n") == 1, message
    assert message.startswith("syncyte: error: ")
    return message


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
            return file["obsm/X_totalVI" if "X_totalVI" in file["obsm"] else "obsm/X_scVI"][:]

    def by_rank(self, name):
        return [rank[name] for rank in self.facts["layout"]]

    def assert_matches(self, other):
        """The same model, up to the order of floating-point sums."""
        losses = ["elbo_train", "elbo_validation", "kl_local_train", "train_loss"]
        np.testing.assert_allclose(self.history[losses], other.history[losses], rtol=2e-5)
        np.testing.assert_allclose(self.latent, other.latent, atol=1e-3)
        assert self.adata.obs.equals(other.adata.obs)


def train(data, out, **options):
    """`data` is one input or a list. Keywords that `run` takes go to it, and the rest are options."""
    how = {name: options.pop(name) for name in RUN_KEYWORDS if name in options}
    result = run("train", *(data if isinstance(data, list) else [data]), *flags(out=out, **options), **how)
    return Run(Path(out), result.stdout, result.stderr)


@functools.cache
def why_no_hosts():
    """Nothing, if this user can make namespace hosts."""
    result = subprocess.run([HOSTS, "1", "true"], capture_output=True, text=True, check=False)
    return result.stderr.strip() if result.returncode else None
