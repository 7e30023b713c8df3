"""Too little shared memory or disk, mistakes at the launch, and ranks that stall."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from support import faults, program
from support.program import train

FOR_EVER = {"max_epochs": 1_000_000, "n_hidden": 8, "threads": 1}


@pytest.mark.parametrize(
    ("size", "before"), [("64m", "true"), ("64m", "head -c 67100000 /dev/zero >$0/full")]
)
def test_a_small_or_full_dev_shm_leads_to_one_copy_in_a_file(size, before, small, tmp_path):
    # The weights, their gradients and their copies take 100 MB.
    options = {"ranks": 2, "max_steps": 1, "n_hidden": 1400, "n_layers": 2, "batch_size": 8, "train_size": 1}
    options |= {"threads": 1, "use_batch_norm": "none"}
    run = train(small, tmp_path / "run", prefix=faults.with_tmpfs("/dev/shm", size, before), **options)
    assert run.stderr.count("\n") == run.stderr.count("sharing a file in") == 1
    assert "--shm-size" in run.stderr
    assert not list(run.path.glob(".*"))
    np.testing.assert_array_equal(run.latent, train(small, tmp_path / "usual", **options).latent)


@pytest.mark.slow
def test_dev_shm_filling_up_while_the_job_runs(atlas, tmp_path):
    options = {
        "ranks": 2,
        "max_steps": 3,
        "n_hidden": 8,
        "threads": 1,
        "env": {"SYNCYTE_MAX_WINDOW_BYTES": "2e6"},
    }
    with faults.training(
        atlas, tmp_path / "run", prefix=faults.with_tmpfs("/dev/shm", "256m"), **options
    ) as job:
        rank = faults.wait_until(lambda: job.ranks().get(0))

        def windows():
            return [
                line for line in Path(f"/proc/{rank.pid}/maps").read_text().splitlines() if "osc_sm" in line
            ]

        def is_between_windows():
            """With some counts in a window. Open MPI would end the job if the room went as it made one."""
            if len(windows()) < 8:
                return False
            rank.suspend()
            faults.wait_until(lambda: rank.status() == "stopped")
            if all(window.endswith("(deleted)") for window in windows()):
                return True
            rank.resume()
            return False

        faults.wait_until(is_between_windows)
        subprocess.run(
            ["cp", "/dev/zero", f"/proc/{rank.pid}/root/dev/shm/full"], capture_output=True, check=False
        )
        rank.resume()
        assert job.wait() == 0, job.log.read_text() + job.errors.read_text()
    assert "sharing a file in" in job.errors.read_text()
    np.testing.assert_array_equal(
        program.Run(tmp_path / "run").latent, train(atlas, tmp_path / "usual", **options).latent
    )


@pytest.mark.parametrize(("ranks", "components"), [(1, "ucx"), (2, "rdma"), (2, "^sm")])
def test_a_sites_choice_of_one_sided_components(ranks, components, small, tmp_path):
    options = {"max_steps": 1, "n_hidden": 8, "report": False}
    train(small, tmp_path / "run", ranks=ranks, env={"OMPI_MCA_osc": components}, **options)


def test_the_next_run_clears_the_windows_of_a_dead_job_and_no_others(small, tmp_path):
    shared = tmp_path / "shm"
    shared.mkdir()
    env = {"OMPI_MCA_osc_sm_backing_directory": str(shared)}
    # From here no process of the job can be seen, as from another container.
    apart = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*apart, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot make a PID namespace")

    with faults.training(small, tmp_path / "run", ranks=2, env=env, **FOR_EVER) as job:
        job.wait_for("Epoch 1/")
        folders = set(shared.iterdir())
        assert len(folders) == 2
        program.run("doctor", "--layout", env=env, prefix=apart)
        assert set(shared.iterdir()) == folders
        # The janitors too, as when Slurm kills a job's cgroup.
        processes = psutil.Process(job.process.pid).children(recursive=True)
        for stop in [signal.SIGSTOP, signal.SIGKILL]:
            for process in [job.process, *processes]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(stop)
        job.wait()
    assert set(shared.iterdir()) == folders

    name = min(folders).name
    (tmp_path / "results/kept").mkdir(parents=True)
    link, other_users = shared / f"{name}0", shared / f"{name}1"
    link.symlink_to(tmp_path / "results")
    # Of a version that took no lock, and of another machine that shares the folder.
    others = {shared / "syncyte-1234-abcd", shared / name.replace("windows-", "windows-0")}
    for folder in others:
        folder.mkdir()
    if os.geteuid() == 0:
        other_users.mkdir()
        os.chown(other_users, 1234, 1234)
        others.add(other_users)
    program.run("doctor", "--layout", env=env)
    assert set(shared.iterdir()) == {link, *others}
    assert (tmp_path / "results/kept").exists()


@pytest.mark.parametrize(
    ("before", "words"),
    [("true", "Make room, or give another --out"), ('mount -o remount,ro "$0"', "Read-only")],
)
def test_too_little_disk_is_found_before_training(before, words, small, tmp_path):
    prefix = faults.with_tmpfs(tmp_path, "200k", before)
    assert words in program.refusal(
        "train", small, "--out", tmp_path / "run", "--max-epochs=1000000", prefix=prefix
    )


def test_a_disk_that_turns_read_only_is_one_message(small, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    with faults.training(small, tmp_path / "run", ranks=2, checkpoint_every="0.1s", **FOR_EVER) as job:
        faults.wait_until((tmp_path / "run/checkpoint.h5").exists)
        # Root may write anywhere, but not into a file where a folder was.
        (tmp_path / "run").rename(disk / "run")
        (tmp_path / "run").touch()
        assert job.wait() == 1
    assert job.errors.read_text().count("\n") == job.errors.read_text().count("could not be written") == 1
    assert "Resuming" in train(small, disk / "run", resume=True, max_time="0s", status=75, **FOR_EVER).stdout


def test_two_jobs_cannot_write_one_folder_and_a_killed_one_lets_go(small, tmp_path):
    with faults.training(small, tmp_path / "run", **FOR_EVER) as job:
        job.wait_for("Epoch 1/")
        message = program.refusal("train", small, "--out", tmp_path / "run", "--overwrite", ranks=2)
        assert f"in use by another job (process {job.process.pid} on " in message
        job.process.kill()
    train(small, tmp_path / "run", max_steps=1)


@pytest.mark.parametrize(
    ("tasks", "task", "cure"),
    [
        ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "--mpi=pmix"),
        ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "mpirun"),
    ],
)
def test_a_launcher_that_made_one_rank_jobs(tasks, task, cure, small, tmp_path):
    arguments = ["train", small, "--out", tmp_path / "run", "--max-steps=1"]
    message = program.refusal(*arguments, env={tasks: "4", task: "0"})
    assert "started 4 tasks" in message
    assert cure in message
    assert program.run(*arguments, env={tasks: "4", task: "3"}, status=2).stderr == ""
    program.run(*arguments, env={tasks: "4", task: "3", "SYNCYTE_ALONE": "1"})


def second_rank_does(script, folder):
    """A program that runs `script` on rank 1, and then syncyte."""
    path = folder / "wrapper"
    path.write_text(
        f'#!/bin/sh\nif [ "$PMIX_RANK" = 1 ]; then {script}; fi\nexec "{program.BIN}/syncyte" "$@"\n'
    )
    path.chmod(0o755)
    return path


def test_ranks_with_other_options(small, tmp_path):
    binary = second_rank_does('set -- "$@" --n-latent 3', tmp_path)
    message = program.refusal("train", small, "--out", tmp_path / "run", ranks=2, binary=binary)
    assert "Rank 1 has other options than rank 0" in message
    assert "--n-latent 3" in message


def test_that_message_has_no_secrets(tmp_path):
    """No rank comes as far as a request."""
    address = "http://me:hidden@localhost/atlas.h5ad?signature=hidden"
    binary = second_rank_does('set -- "$@" --n-latent 3', tmp_path)
    message = program.refusal("train", address, f"--obs={address}", "--out", tmp_path, ranks=2, binary=binary)
    assert message.count("http://localhost/atlas.h5ad") == 4
    assert "hidden" not in message


@pytest.mark.parametrize(
    ("contents", "words"), [(None, "is missing for rank 1"), (b"other", "is another file")]
)
def test_a_file_that_is_not_the_same_on_a_node(contents, words, small, tmp_path):
    if contents:
        (tmp_path / small.name).write_bytes(contents)
    binary = second_rank_does(f'cd "{tmp_path}"', tmp_path)
    how = {"ranks": (1, 1), "binary": binary, "prefix": ["env", "-C", str(small.parent)]}
    if program.why_no_hosts():
        how["ranks"] = 2
    assert words in program.refusal("train", small.name, "--out", tmp_path / "run", **how)


def test_more_threads_than_cpus(small, tmp_path):
    prefix = ["sh", "-c", 'exec taskset -c "$(cut -d" " -f39 /proc/self/stat)" "$@"', "-"]
    run = train(small, tmp_path / "run", prefix=prefix, threads=2, max_steps=1)
    assert "--threads is 2, and a rank may run on only 1 CPU" in run.stderr


@pytest.mark.parametrize(("ranks", "stalled"), [(3, 2), (2, 0), ((1, 1), 1)])
def test_a_stalled_rank_ends_the_job_by_name(ranks, stalled, small, tmp_path, request):
    if isinstance(ranks, tuple):
        request.getfixturevalue("hosts")
    with faults.training(small, tmp_path / "run", ranks=ranks, stall_timeout="4s", **FOR_EVER) as job:
        job.wait_for("Epoch 1/")
        if isinstance(ranks, tuple):
            cut = ["nsenter", f"--target={job.ranks()[1].pid}", "--net", shutil.which("ip") or "/sbin/ip"]
            subprocess.run([*cut, "link", "set", "eth0", "down"], check=True)
            # The launcher itself waits for its daemon on the lost host, for as long as TCP does.
            faults.wait_until(lambda: not job.ranks())
        else:
            job.ranks()[stalled].send_signal(signal.SIGSTOP)
            assert job.wait() != 0
    first = job.errors.read_text().splitlines()[0]
    assert f"Rank {stalled} on " in first
    assert "has not been heard from for 4.0 s, during " in first
    # A rank that is cut off says the same of the others, though on a real cluster nobody would hear it.
    assert job.errors.read_text().count("syncyte: error") <= (2 if isinstance(ranks, tuple) else 1)


def test_a_rank_that_is_blocked_ends_the_job_itself(small, tmp_path):
    # A reader that has stopped reading blocks the log, as a dead mount would.
    words = program.command(
        "train", small, *program.flags(out=tmp_path / "run", stall_timeout="2s", **FOR_EVER)
    )
    with program.started(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, pipesize=4096
    ) as job:
        assert job.wait(60) == 1
        assert "has made no progress for 2.0 s, during validation" in job.stderr.read()
