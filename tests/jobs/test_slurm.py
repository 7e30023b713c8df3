"""The scripts of jobs/slurm as they are, on a real Slurm."""

import os
import shutil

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


def submit_long(cluster, data, out, *options):
    arguments = ["train", data, *flags(out=out, config=out.parent / "length.cfg", **LONG)]
    return cluster.submit("preemptible.sbatch", *arguments, options=["--nodes=2", "--time=30", *options])


def held_in_training(cluster, data, out, *options):
    """A pre-emptible job whose ranks stand still until Slurm wakes them. It starts with no end in sight, so
    that it cannot finish first, however slow this test is. Its next start will have an end."""
    length = out.parent / "length.cfg"
    length.write_text("max-epochs = 1000000")
    job = submit_long(cluster, data, out, *options)
    faults.wait_until(lambda: "Epoch 1/" in job.log, 200)
    for rank in job.ranks():
        rank.suspend()
    assert job["Restarts"] == "0"
    length.write_text(f"max-epochs = {job.log.count('Epoch ') + 600}")
    return job


@pytest.mark.parametrize(
    "cause",
    ["warning", *(pytest.param(cause, marks=pytest.mark.slow) for cause in ["limit", "pre-emption"])],
)
def test_a_stopped_job_requeues_and_ends_with_the_unbroken_result(cause, cluster, small, tmp_path):
    # With a warning that nothing heeds, the job runs into the limit itself.
    job = held_in_training(cluster, small, tmp_path / "run", *(["--signal=B:URG@1"] * (cause == "limit")))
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
        # Slurm looks at the clock twice a minute, and wakes the ranks before it signals them.
        cluster.ask("scontrol", "update", f"job={job.id}", f"TimeLimit={4 if cause == 'warning' else 1}")

    def has_its_time_back():
        # Slurm refuses while the job is between two starts.
        cluster.ask("scontrol", "update", f"job={job.id}", "TimeLimit=30", check=False)
        return job["TimeLimit"] == "00:30:00" or job["JobState"] == "COMPLETED"

    faults.wait_until(lambda: job["Restarts"] != "0" and has_its_time_back(), 200, pause=0.3)
    job.wait()
    assert "Resuming" in job.log
    submit_long(cluster, small, tmp_path / "unbroken").wait()
    faults.assert_same_files(Run(tmp_path / "run"), Run(tmp_path / "unbroken"))


@pytest.mark.slow
def test_a_cancelled_job_saves_and_stays_cancelled(cluster, small, tmp_path):
    job = held_in_training(cluster, small, tmp_path / "run")
    cluster.ask("scancel", job.id)
    job.wait("CANCELLED")
    assert job["Restarts"] == "0"
    assert (tmp_path / "run/checkpoint.h5").exists()
