"""The scripts of jobs/slurm as they are, on a real Slurm."""

import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

from support import faults, inputs, program, slurm
from support.program import Run, flags, train

OPTIONS = {"batch_key": "batch", "n_hidden": 16, "max_epochs": 2, "blocks_per_step": 4, "batch_size": 32}
LONG = {name: value for name, value in OPTIONS.items() if name != "max_epochs"} | {"threads": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm.cluster(tmp_path_factory.mktemp("slurm")) as made:
        yield made


@pytest.fixture(scope="module")
def alone(small, tmp_path_factory):
    return train(small, tmp_path_factory.mktemp("alone") / "run", **OPTIONS)


def test_one_cpu_node_uses_all_its_cores(cluster, small, alone, tmp_path):
    out = tmp_path / "a $run's folder"
    cluster.submit("cpu-node.sbatch", "train", small, *flags(out=out, **OPTIONS)).wait()
    ranks, threads, _ = program.run("doctor", "--layout", env={"SLURM_CPUS_ON_NODE": "32"}).stdout.split()
    assert Run(out).by_rank("threads") == [int(threads)] * int(ranks)
    Run(out).assert_matches(alone)


def test_many_nodes(cluster, small, alone, tmp_path):
    arguments = ["train", small, *flags(out=tmp_path, **OPTIONS)]
    job = cluster.submit("many-nodes.sbatch", *arguments, options=["--ntasks-per-node=2"])
    job.wait()
    assert Run(tmp_path).by_rank("host") == ["n1", "n1", "n2", "n2"]
    assert Run(tmp_path).facts["nodes"] == 2
    assert "between nodes" in job.log
    Run(tmp_path).assert_matches(alone)


def test_mpirun_serves_where_srun_has_no_pmix(cluster, small, alone, tmp_path):
    # Open MPI does not quote the path of its daemon.
    env = {"PRTE_MCA_prte_launch_agent": "/run/prted"}
    launch = [program.BIN / "syncyte-launch", "--with=mpirun", "--ranks=1", "train", small]
    allocation = ["salloc", "--nodes=2", "--mem=1000"]
    cluster.ask(*allocation, *launch, *flags(out=tmp_path, **OPTIONS), env=env)
    assert Run(tmp_path).by_rank("host") == ["n1", "n2"]
    Run(tmp_path).assert_matches(alone)


@pytest.mark.parametrize("stale", [{}, {"SLURMD_NODENAME": "another-jobs-node", "SLURM_CPUS_ON_NODE": "1"}])
def test_under_salloc_the_layout_is_that_of_the_nodes(stale, cluster):
    # The login node has one CPU for this user.
    login = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    launch = [program.BIN / "syncyte-launch", "--dry-run", "train"]
    line = cluster.ask("salloc", "--nodes=2", "--exclusive", "--mem=1000", *login, *launch, env=stale)
    ranks, threads, _ = program.run("doctor", "--layout", env={"SLURM_CPUS_ON_NODE": "32"}).stdout.split()
    if (ranks, threads) == ("1", "1"):
        pytest.skip("a machine of one core has no other layout")
    assert line.startswith(f"SYNCYTE_THREADS={threads} srun ")
    assert f"--ntasks-per-node={ranks} " in line


def test_under_salloc_the_gpus_are_the_allocations(cluster, tmp_path):
    """The program is a stand-in that sees what Slurm gives it, less a CPU on the second node."""
    (tmp_path / "syncyte").write_text(
        '#!/bin/sh\necho "${SLURM_GPUS_ON_NODE:-1} $((${SLURM_CPUS_ON_NODE:-2} - ${SLURM_NODEID:-0})) none"\n'
    )
    (tmp_path / "syncyte").chmod(0o755)
    shutil.copy(program.BIN / "syncyte-launch", tmp_path)
    allocation = ["salloc", "--nodes=2", "--gres=gpu:3", "--cpus-per-task=12", "--mem=1000"]
    line = cluster.ask(*allocation, tmp_path / "syncyte-launch", "--dry-run", "train")
    assert line.startswith("SYNCYTE_THREADS=11 srun ")
    assert "--ntasks=6 --ntasks-per-node=3 --cpus-per-task=4 " in line


@pytest.mark.parametrize(
    ("asked", "ranks"), [({}, 8), ({"SLURM_GPUS_PER_NODE": "a100:4"}, 4), ({"SLURM_GPUS": "4"}, 2)]
)
def test_nodes_that_do_not_answer_are_judged_by_slurms_variables(asked, ranks, tmp_path):
    (tmp_path / "srun").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "srun").chmod(0o755)
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "2", "SLURM_JOB_CPUS_PER_NODE": "128(x2)"}
    env |= asked | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = program.run("--dry-run", "train", env=env, binary=program.BIN / "syncyte-launch")
    assert result.stdout.startswith("SYNCYTE_THREADS=16 ")
    assert f"ppr:{ranks}:node" in result.stdout
    assert "did not answer" in result.stderr


def test_eight_gpus_each_get_a_rank(cluster, tmp_path):
    """The GPUs are the stand-ins of tests/gpu/host."""
    tree = tmp_path / "tree"
    shutil.copytree(program.BIN.parent / "on_host/bin", tree / "bin")
    (tree / "lib").symlink_to(program.BIN.parent / "on_host/lib")
    shutil.copy(program.BIN / "syncyte-launch", tree / "bin")
    data = inputs.save(inputs.small_atlas(140, 40), tmp_path / "data.h5ad")
    options = {"n_hidden": 8, "n_latent": 2, "batch_size": 8, "max_epochs": 1}
    env = {"PATH": f"{tree / 'bin'}:{slurm.SEARCHED}", "HOST_GPU_COUNT": "8"}
    arguments = ["train", data, *flags(out=tmp_path / "run", device="cuda", **options)]
    cluster.submit("gpu-node.sbatch", *arguments, env=env).wait()
    run = Run(tmp_path / "run")
    assert [device["ordinal"] for device in run.by_rank("device")] == list(range(8))
    assert run.facts["reducer"] == "nccl"
    run.assert_matches(train(data, tmp_path / "cpu", blocks_per_step=8, **options))


def test_srun_without_pmix_is_refused_once(cluster, small, tmp_path):
    errors = tmp_path / "errors"
    line = ["srun", "--mpi=none", "--ntasks=2", f"--error={errors}", program.BIN / "syncyte", "train", small]
    cluster.ask(*line, "--out", tmp_path / "run", check=False)
    assert errors.read_text().count("Give srun --mpi=pmix") == 1


def test_a_job_with_bad_input_fails_and_is_not_requeued(cluster, small, tmp_path):
    job = cluster.submit("preemptible.sbatch", "train", small, *flags(out=tmp_path, batch_key="donor"))
    job.wait("FAILED")
    assert (job["ExitCode"], job["Restarts"]) == ("2:0", "0")
    assert job.log.count('no column "donor"') == 1


def test_a_scaling_study_in_an_allocation(cluster, small, tmp_path):
    study = [program.ROOT / ".deps/plots/bin/python", "-m", "scaling_study", "--layouts", "1x2", "2x1"]
    study += ["--series", "weak", "--steps", "5", "--out", tmp_path, "--", small, "--batch-size=16"]
    allocation = ["salloc", "--nodes=2", "--ntasks-per-node=2", "--mem=1000"]
    cluster.ask(*allocation, *study, env={"PYTHONPATH": str(program.ROOT / "jobs")})
    assert list(pd.read_csv(tmp_path / "scaling.csv")["nodes"][:2]) == [1, 2]


def submit_long(cluster, data, out, *options, env=None):
    arguments = ["train", data, *flags(out=out, config=out.parent / "length.cfg", **LONG)]
    return cluster.submit(
        "preemptible.sbatch", *arguments, options=["--nodes=2", "--time=30", *options], env=env
    )


def held_in_training(cluster, data, out, *options, env=None):
    """A pre-emptible job whose ranks stand still until they are woken. It starts with no end in sight, so
    that it cannot finish first, however slow this test is. Its next start will have an end."""
    length = out.parent / "length.cfg"
    length.write_text("max-epochs = 1000000")
    job = submit_long(cluster, data, out, *options, env=env)
    faults.wait_until(lambda: "Epoch 1/" in job.log, 200)
    for rank in job.ranks():
        rank.suspend()
    assert job["Restarts"] == "0"
    length.write_text(f"max-epochs = {job.log.count('Epoch ') + 600}")
    return job


def without_pmix(folder):
    """The variables of a site whose srun has no PMIx."""
    srun = shutil.which("srun", path=slurm.SEARCHED)
    (folder / "srun").write_text(f'#!/bin/sh\n[ "$1" != --mpi=list ] || exec echo pmi2\nexec {srun} "$@"\n')
    (folder / "srun").chmod(0o755)
    return {"PATH": f"{folder}:{slurm.SEARCHED}", "PRTE_MCA_prte_launch_agent": "/run/prted"}


def is_warned(rank):
    pending = Path(f"/proc/{rank.pid}/status").read_text().split("ShdPnd:")[1].split()[0]
    return int(pending, 16) >> (signal.SIGUSR1 - 1) & 1


@pytest.mark.parametrize(
    ("cause", "launcher", "nodes"),
    [
        ("warning", "mpirun", 1),
        pytest.param("warning", "mpirun", 2, marks=pytest.mark.slow),
        *(
            pytest.param(cause, "srun", 2, marks=pytest.mark.slow)
            for cause in ["warning", "limit", "pre-emption"]
        ),
        pytest.param("pre-emption", "mpirun", 1, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_job_requeues_and_ends_with_the_unbroken_result(
    cause, launcher, nodes, cluster, small, tmp_path
):
    env = without_pmix(tmp_path) if launcher == "mpirun" else {}
    # With a warning that nothing heeds, the job runs into the limit itself.
    options = [f"--nodes={nodes}", *["--signal=B:URG@1"] * (cause == "limit")]
    job = held_in_training(cluster, small, tmp_path / "run", *options, env=env)
    held = job.ranks()
    assert all(("OMPI_COMM_WORLD_SIZE" in rank.environ()) == (launcher == "mpirun") for rank in held)
    if cause == "pre-emption":
        cluster.ask(
            "sbatch",
            "--partition=urgent",
            "--exclusive",
            "--nodes=2",
            f"--output={os.devnull}",
            "--wrap=true",
        )
    else:
        # Slurm looks at the clock twice a minute. It wakes the ranks only as it ends the job.
        cluster.ask("scontrol", "update", f"job={job.id}", f"TimeLimit={4 if cause == 'warning' else 1}")
    if cause == "warning":
        faults.wait_until(lambda: all(is_warned(rank) for rank in held), 90, pause=0.1)
        for rank in held:
            rank.resume()

    def has_its_time_back():
        # Slurm refuses while the job is between two starts.
        cluster.ask("scontrol", "update", f"job={job.id}", "TimeLimit=30", check=False)
        return job["TimeLimit"] == "00:30:00" or job["JobState"] == "COMPLETED"

    faults.wait_until(lambda: job["Restarts"] != "0" and has_its_time_back(), 200, pause=0.3)
    job.wait()
    # mpirun may leave no time to save after SIGTERM.
    assert "Resuming" in job.log or (cause, launcher) == ("pre-emption", "mpirun")
    submit_long(cluster, small, tmp_path / "unbroken", f"--nodes={nodes}").wait()
    faults.assert_same_files(Run(tmp_path / "run"), Run(tmp_path / "unbroken"))


@pytest.mark.slow
def test_a_cancelled_job_saves_and_stays_cancelled(cluster, small, tmp_path):
    job = held_in_training(cluster, small, tmp_path / "run")
    cluster.ask("scancel", job.id)
    job.wait("CANCELLED")
    assert job["Restarts"] == "0"
    assert (tmp_path / "run/checkpoint.h5").exists()
