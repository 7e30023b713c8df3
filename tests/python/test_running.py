"""Progress, errors, interrupts, and finding the program."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time

import jupyter_client.manager
import numpy as np
import psutil
import pytest

import syncyte
from support import program, slurm
from syncyte import _locate

PACKAGE = {"PYTHONPATH": str(program.ROOT / "src/python")}
ENDLESS = """
import anndata, syncyte
syncyte.train(anndata.read_h5ad({data!r}), max_epochs=10**6, ranks={ranks}, threads=1, scratch={scratch!r})
"""


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family_of(pid, ranks):
    family = psutil.Process(pid).children(recursive=True)
    assert [process.name() for process in family].count("syncyte") == ranks
    return family


def wait_until_gone(family):
    deadline = time.monotonic() + 120
    while alive := [process for process in family if is_alive(process)]:
        assert time.monotonic() < deadline, alive
        time.sleep(0.05)


@contextlib.contextmanager
def notebook_kernel():
    """On sockets in a folder, since a port that was free may be taken by the time that the kernel starts."""
    with tempfile.TemporaryDirectory() as folder:
        manager = jupyter_client.manager.KernelManager(transport="ipc", ip=f"{folder}/kernel")
        manager.start_kernel()
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            yield manager, client
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def test_a_bar_follows_the_training_and_quiet_shows_nothing(adata, capsys):
    syncyte.train(adata, max_epochs=3, ranks=2)
    said, bars = capsys.readouterr()
    assert said.count("Loaded") == 1
    assert "{" not in said
    assert [bar for bar in bars.split("\r") if bar.startswith("Training: 100%") and "epoch 3/3" in bar]
    syncyte.train(adata, max_epochs=1, quiet=True)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("ranks", [1, 2])
def test_bad_input_raises_the_programs_message(ranks, adata, small, tmp_path):
    message = program.refusal("train", small, "--batch-key=btach", "--out", tmp_path / "run")
    with pytest.raises(syncyte.InputError) as raised:
        syncyte.train(adata, tmp_path / "run", batch_key="btach", ranks=ranks)
    assert f"syncyte: error: {raised.value}\n" == message.replace(str(small), "adata")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"layer": "counts"}, 'no layer "counts"'),
        ({"use_raw": True}, "has no raw"),
        ({"ranks": 0}, "1 or more"),
        ({"ranks": 2.5}, "whole number"),
        ({"ranks": "auto", "launcher": "srun"}, "Leave out launcher"),
        ({"max_time": "1h"}, "Give out"),
        ({"batch_key": ["a,b", "c"]}, "has a comma"),
        ({"scratch": "/dev/null/tmp"}, "Give scratch"),
        ({"data": np.ones((3, 3))}, "Give an AnnData"),
        ({"n_latent": "ten"}, "whole number"),
    ],
)
def test_mistakes_name_the_cure(options, words, adata):
    with pytest.raises(syncyte.InputError, match=words):
        syncyte.train(**{"data": adata} | options)


def test_warnings_are_pythons(adata):
    adata.X = adata.X.multiply((np.arange(600) > 0)[:, None]).tocsr()
    with pytest.warns(syncyte.SyncyteWarning, match="no counts") as caught:
        syncyte.train(adata, max_steps=1)
    assert caught.pop(syncyte.SyncyteWarning).filename == __file__


def test_a_stopped_run_resumes_from_the_same_anndata(adata, tmp_path):
    with pytest.raises(syncyte.StoppedError, match="resume=True"):
        syncyte.train(adata, tmp_path, max_epochs=3, max_time="0s", threads=1)
    assert (tmp_path / "checkpoint.h5").exists()
    resumed = syncyte.train(adata, tmp_path, max_epochs=3, resume=True, threads=1)
    np.testing.assert_array_equal(resumed.latent, syncyte.train(adata, max_epochs=3, threads=1).latent)


def test_a_launcher_gets_the_ranks_and_its_failure_is_shown(small):
    launcher = """sh -c 'echo "no partition for $0 $1" >&2; exit 2'"""
    with pytest.raises(syncyte.SyncyteError, match=r"status 2\.\nno partition for -n 3") as raised:
        syncyte.train(small, launcher=launcher, ranks=3)
    assert not isinstance(raised.value, syncyte.InputError)


def test_auto_takes_the_ranks_that_suit_the_node(small):
    ranks = int(program.run("doctor", "--layout").stdout.split()[0])
    run = syncyte.train(small, ranks="auto", max_steps=1)
    assert run.summary["ranks"] == ranks


@pytest.mark.slow
def test_srun_spreads_an_anndata_over_two_nodes(small, tmp_path):
    options = {"max_epochs": 2, "threads": 1}
    script = (
        "import anndata, syncyte\n"
        f"syncyte.train(anndata.read_h5ad({str(small)!r}), {str(tmp_path / 'run')!r}, "
        f"ranks=2, launcher='srun --mpi=pmix --nodes=2 --label', **{options})"
    )
    (tmp_path / "slurm").mkdir()
    with slurm.cluster(tmp_path / "slurm") as cluster:
        said = cluster.ask(sys.executable, "-c", script, env=PACKAGE)
    assert "Loaded" in said
    assert "{" not in said
    run = program.Run(tmp_path / "run")
    assert run.facts["nodes"] == 2
    np.testing.assert_allclose(
        run.latent, syncyte.train(small, blocks_per_step=2, **options).latent, atol=1e-3
    )


def test_it_looks_on_the_path_and_says_what_is_missing(small, tmp_path, monkeypatch):
    monkeypatch.delenv("SYNCYTE_PROGRAM", raising=False)
    monkeypatch.setattr(
        _locate, "__file__", str(tmp_path / "lib/python3.12/site-packages/syncyte/_locate.py")
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(syncyte.NotInstalledError, match=f"neither in {tmp_path}/bin nor on the PATH"):
        syncyte.train(small)
    (tmp_path / "syncyte").touch(0o755)
    with pytest.raises(syncyte.NotInstalledError, match="syncyte-mpirun is neither"):
        syncyte.train(small, ranks=2)
    with pytest.raises(syncyte.NotInstalledError, match="launcher srun"):
        syncyte.train(small, launcher="srun")
    monkeypatch.setenv("PATH", f"{program.BIN}:/usr/bin:/bin")
    assert syncyte.train(small, ranks=2, max_steps=1).summary["ranks"] == 2
    monkeypatch.setenv("SYNCYTE_PROGRAM", str(tmp_path / "absent"))
    with pytest.raises(syncyte.NotInstalledError, match="SYNCYTE_PROGRAM"):
        syncyte.train(small)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_killed_python_leaves_no_process_and_no_file(ranks, small, tmp_path):
    words = [sys.executable, "-c", ENDLESS.format(data=str(small), ranks=ranks, scratch=str(tmp_path))]
    with program.started(
        words, PACKAGE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as python:
        assert any("Training" in line for line in python.stderr)
        family = family_of(python.pid, ranks)
        assert list(tmp_path.iterdir())
        os.killpg(python.pid, signal.SIGKILL)
    wait_until_gone(family)
    assert not list(tmp_path.iterdir())


def test_an_interrupt_in_a_notebook_leaves_nothing_and_the_kernel_goes_on(small, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    for name, value in (PACKAGE | {"IPYTHONDIR": str(tmp_path), "JUPYTER_DATA_DIR": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    with notebook_kernel() as (manager, client):
        client.execute(ENDLESS.format(data=str(small), ranks=2, scratch=str(scratch)))
        while "Training" not in str(content := client.get_iopub_msg(timeout=120)["content"]):
            assert "ename" not in content, content
        family = family_of(manager.provisioner.pid, 2)
        manager.interrupt_kernel()
        while "ename" not in (content := client.get_iopub_msg(timeout=120)["content"]):
            pass
        assert content["ename"] == "KeyboardInterrupt"
        assert not [process for process in family if is_alive(process)]
        assert not list(scratch.iterdir())

        while client.get_iopub_msg(timeout=120)["content"].get("execution_state") != "idle":
            pass
        again = client.execute_interactive(f"syncyte.train({str(small)!r}, max_steps=1)", timeout=120)
        assert again["content"]["status"] == "ok"
