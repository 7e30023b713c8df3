import json
import os
import subprocess

import pytest

from support import faults, program

CPUS = sorted(os.sched_getaffinity(0))
ON_ONE_CPU = ["taskset", "--cpu-list", str(CPUS[0])]


def doctor(out, *arguments, **how):
    """The findings by check, each as one line. Those of files are joined."""
    result = program.run("doctor", "--json", "--out", out, *arguments, **how)
    found = {}
    for each in json.loads(result.stdout):
        line = f"{each['verdict']}: {each['seen']} {each['cure']}\n"
        found[each["check"]] = found.get(each["check"], "") + line
    return found


def test_every_check_has_a_verdict_and_nothing_is_left(atlas, tmp_path):
    result = program.run("doctor", atlas, "--out", tmp_path / "not/yet", ranks=2)
    lines = [line for line in result.stdout.splitlines() if line.startswith(("ok ", "warning "))]
    checks = ["ranks", "binding", "other jobs", "memory", "/dev/shm", "shared windows", "files", "files"]
    assert [line[9:25].strip() for line in lines] == [*checks, "reduction", "GPUs"]
    assert "2 ranks on 1 node" in lines[0]
    assert lines[5].startswith("ok")
    assert "atlas.h5ad reads at" in lines[7]
    assert not result.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(program.run("doctor", "--layout").stdout.startswith("1 1 "), reason="there is one core")
def test_a_rank_bound_to_one_cpu(tmp_path):
    assert "--bind-to none" in doctor(tmp_path, prefix=ON_ONE_CPU)["binding"]


def test_another_job_on_the_same_cpu(tmp_path):
    with program.started([*ON_ONE_CPU, "sh", "-c", "while :; do :; done"]):
        found = doctor(tmp_path, prefix=ON_ONE_CPU)
    assert found["other jobs"].startswith("warning: Other work keeps 1.0 of the job's 1 CPU busy")


def test_a_small_dev_shm_and_a_small_allocation(tmp_path):
    prefix = faults.with_tmpfs("/dev/shm", "4m")
    found = doctor(tmp_path, ranks=2, prefix=prefix, env={"SLURM_MEM_PER_NODE": "900"})
    assert "--shm-size" in found["/dev/shm"]
    assert "through a file" in found["shared windows"]
    assert found["memory"].startswith("warning")
    assert 500 < float(found["memory"].split()[1]) < 900 * 1.05


def test_two_hosts(hosts, tmp_path):
    found = doctor(tmp_path, "--scratch=/dev/shm", ranks=(2, 1))
    assert "3 ranks on 2 nodes" in found["ranks"]
    assert "one machine" in found["ranks"]
    assert "between nodes" in found["reduction"]
    assert "do not share" not in found["files"]
    assert "do not share" in doctor("/dev/shm", ranks=(1, 1))["files"]


def test_what_would_stop_a_run_is_a_problem(tmp_path):
    found = doctor("/proc/run", tmp_path / "absent.h5ad", "--device=cuda:999", ranks=2, status=1)
    assert found["files"].count("problem: ") == 2
    assert found["GPUs"].startswith("problem: No GPU can be used")


@pytest.mark.parametrize(("count", "seen"), [(2, "ok: "), (1, "share a GPU"), (4, "2 GPUs with no rank")])
def test_gpus_on_the_stand_ins(count, seen, tmp_path):
    how = {"binary": program.ON_HOST, "env": {"HOST_GPU_COUNT": str(count)}}
    found = doctor(tmp_path, ranks=2, **how)
    assert seen in found["GPUs"]
    assert ("NCCL" in found) == (count > 1)
    assert program.run("doctor", "--layout", **how).stdout.startswith(f"{count} ")


def launch(*arguments, **how):
    words = [program.ROOT / "jobs/launch", *arguments]
    return subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False, **how)


def test_the_launcher_leaves_no_core_idle(tmp_path):
    # What a site's mpirun does unasked.
    env = os.environ | {"PRTE_MCA_hwloc_default_binding_policy": "core"}
    findings = json.loads(launch("doctor", "--json", "--out", tmp_path, env=env).stdout)
    assert [each["verdict"] for each in findings if each["check"] == "binding"] == ["ok"]
    assert "3 ranks on 1 node" in launch("--ranks=3", "doctor", "--out", tmp_path).stdout


@pytest.mark.parametrize("domain", ["numa", "l3cache"])
def test_the_launcher_binds_ranks_to_domains(domain, tmp_path):
    """The program is a stand-in that asks for a large node's layout, and prints its rank's threads."""
    script = (
        f'#!/bin/sh\nif [ "$2" = --layout ]; then echo 1 7 {domain}; else echo "$SYNCYTE_THREADS $2"; fi\n'
    )
    (tmp_path / "syncyte").write_text(script)
    (tmp_path / "syncyte").chmod(0o755)
    (tmp_path / "mpirun").symlink_to(program.BIN / "mpirun")
    (tmp_path / "launch").write_bytes((program.ROOT / "jobs/launch").read_bytes())
    words = ["bash", tmp_path / "launch", "train", "a $b"]
    assert subprocess.check_output(words, text=True, stdin=subprocess.DEVNULL) == "7 a $b\n"
    assert f"--bind-to {domain}" in subprocess.check_output([*words[:2], "--dry-run", "train"], text=True)


@pytest.mark.parametrize("arguments", [[], ["--ranks"], ["--ranks=0", "train"], ["--out", "run", "train"]])
def test_the_launcher_refuses_bad_options(arguments):
    result = launch(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_a_list_and_a_folder_are_timed_by_one_of_their_files(atlas, tmp_path):
    (tmp_path / "store/X").mkdir(parents=True)
    (tmp_path / "store/small").write_text("1")
    (tmp_path / "store/X/chunk").write_bytes(atlas.read_bytes())
    (tmp_path / "files.txt").write_text(f"{atlas}\n")
    found = doctor(tmp_path, f"@{tmp_path}/files.txt", tmp_path / "store", "@absent.txt", status=1)["files"]
    assert "files.txt reads at" in found
    assert "store reads at" in found
    assert "problem: absent.txt: no such file" in found


@pytest.mark.slow
def test_the_benchmark_times_two_models_at_three_sizes():
    rows = json.loads(program.run("doctor", "--benchmark", "--json", "--device=cpu", ranks=2).stdout)
    assert [(row["model"], row["blocks_per_rank"]) for row in rows] == [
        (model, blocks) for model in ["default", "brain"] for blocks in [1, 8, 64]
    ]
    assert all(row["cells_per_second"] > 0 and row["engine"] == "cpu engine" for row in rows)
