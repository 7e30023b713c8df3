"""The real program against faults that are planted in the stand-ins."""

import json

import pytest

from support import program
from support.gpus import OPTIONS, gpus
from support.program import train

# The check at start-up launches 12 graphs.
IN_TRAINING = 14


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("wrong_product", "the gradient of a"),
        ("unsteady_product", "the same steps, taken again, give other bits"),
        ("stale_ticket", "the loss in training"),
    ],
)
def test_a_wrong_engine_is_caught_and_the_cpus_take_over(fault, words, data, on_cpu, tmp_path):
    run = train(data, tmp_path / "run", **gpus(fault=fault), **OPTIONS)
    assert run.stderr.count(f"failed its check against the CPUs: {words}") == 1
    assert (run.facts["engine"], run.by_rank("device")) == ("cpu", [None])
    run.assert_matches(on_cpu)


@pytest.mark.parametrize(
    ("fault", "engine", "failures"), [("wrong_product", "torch", 1), ("wrong_adam", "cpu", 2)]
)
def test_the_torch_engine_is_next_and_is_checked_too(fault, engine, failures, data, on_cpu, tmp_path):
    run = train(data, tmp_path / "run", ranks=2, **gpus(fault=fault, faulty=1, torch=1), **OPTIONS)
    assert run.stderr.count("failed its check") == failures
    assert run.facts["engine"] == engine
    assert (run.by_rank("device")[0] is not None) == (engine == "torch")
    run.assert_matches(on_cpu)


@pytest.mark.parametrize("stops", [True, False])
def test_a_gpu_that_goes_wrong_later_saves_no_checkpoint(stops, data, tmp_path):
    options = OPTIONS | ({"max_time": "0s"} if stops else {})
    settings = gpus(fault="wrong_product", after=IN_TRAINING)
    run = train(data, tmp_path / "run", status=1, **settings, **options)
    assert "agrees with the CPUs" in run.stdout
    assert run.stderr.count("error: The cuda engine on Stand-in GPU no longer agrees") == 1
    assert not [*run.path.glob("checkpoint*"), *run.path.glob("model*")]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": "no_interface"}, "NCCL failed in ncclGetUniqueId"),
        ({"fault": "nccl_wrong", "faulty": 1}, "came out wrong"),
        ({"fault": "nccl_refuses"}, "NCCL failed in ncclCommInitRankConfig"),
        # These wait for the trial's time to run out.
        pytest.param(
            {"fault": "nccl_refuses", "faulty": 1}, "did not finish ncclComm", marks=pytest.mark.slow
        ),
        pytest.param({"fault": "nccl_hang"}, "did not finish a sum", marks=pytest.mark.slow),
    ],
)
def test_where_nccl_fails_its_trial_mpi_sums(settings, words, data, on_cpu, tmp_path):
    run = train(data, tmp_path / "run", ranks=2, stall_timeout="10s", **gpus(**settings), **OPTIONS)
    assert run.stderr.count("through MPI and not NCCL") == run.stderr.count(words) == 1
    assert (run.facts["engine"], run.facts["reducer"]) == ("cuda", "mpi")
    run.assert_matches(on_cpu)


def test_the_doctor_warns_of_that():
    findings = json.loads(program.run("doctor", "--json", ranks=2, **gpus(fault="no_interface")).stdout)
    (nccl,) = (finding for finding in findings if finding["check"] == "NCCL")
    assert nccl["verdict"] == "warning"
    assert "--gpus-per-task" in nccl["cure"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"bytes": 1e7}, "MB on the GPU"),
        ({"fault": "no_blas", "faulty": 1}, "cublasCreate"),
        ({"fault": "no_graphs", "faulty": 1}, "cudaGraphInstantiate"),
        # In the middle of the check, while the other rank waits for a sum.
        ({"fault": "lost_gpu", "faulty": 0, "after": 3, "count": 2}, "cudaGraphLaunch"),
        pytest.param(
            {"fault": "lost_gpu", "faulty": 0, "after": 3}, "cudaGraphLaunch", marks=pytest.mark.slow
        ),
    ],
)
def test_no_failure_at_start_up_ends_a_run_that_asked_for_no_gpu(settings, words, data, on_cpu, tmp_path):
    # Of three ranks, two share a GPU, and so all sum through MPI.
    ranks = 3 if "count" in settings else 2
    run = train(data, tmp_path / "run", ranks=ranks, stall_timeout="10s", **gpus(**settings), **OPTIONS)
    assert run.stderr.count("Going on with the CPUs") == run.stderr.count(words) == 1
    assert run.facts["engine"] == "cpu"
    run.assert_matches(on_cpu)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": "nccl_error"}, "NCCL failed"),
        # This error leaves the GPU usable, and yet the rank must not wait in ncclCommDestroy for the other.
        ({"fault": "full_gpu", "faulty": 1}, "ran out of memory"),
        pytest.param({"fault": "nccl_hang"}, "has hung", marks=pytest.mark.slow),
    ],
)
def test_a_failure_in_training_ends_the_job_with_one_message(settings, words, data, tmp_path):
    # The set-up must end within the timeout too, so only the test that waits for it lowers it.
    timeout = "10s" if words == "has hung" else "5m"
    flags = program.flags(**OPTIONS | {"blocks_per_step": 2}, out=tmp_path / "run", stall_timeout=timeout)
    assert words in program.refusal(
        "train", data, *flags, status=1, ranks=2, **gpus(after=IN_TRAINING, **settings)
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("lost_waits", "a race between streams"),
        ("doubled_blocks", "a race between blocks"),
        ("lost_barriers", "a race between the threads of a block"),
        ("short_array", "a kernel stays within its arrays"),
    ],
)
def test_the_stand_ins_find_a_planted_race_or_overrun(fault, words, data, tmp_path):
    assert words in train(data, tmp_path / "run", status=-6, **gpus(fault=fault), **OPTIONS).stderr
