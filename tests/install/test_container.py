"""The image of containers/cpu.def, built and run in a user namespace, as on a cluster."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from install import installs
from install.installs import call
from support import faults, program, slurm
from support.program import Run, flags

pytestmark = pytest.mark.slow
TOOLS = program.ROOT / ".deps/containers/bin"
ENVIRONMENT = {"PATH": f"{TOOLS}:{slurm.SEARCHED}", "APPTAINER_USERNS": "1"}


def debian(folder):
    """What the recipe would pull, made from Debian's packages. It trusts this machine's certificates."""
    if os.geteuid() != 0 or not shutil.which("debootstrap", path=slurm.SEARCHED):
        pytest.skip("the base image needs debootstrap, and root")
    call("debootstrap", "--variant=minbase", "bookworm", folder, env=os.environ | ENVIRONMENT)
    shutil.rmtree(folder / "dev")
    (folder / "dev").mkdir()
    certificates = Path("usr/local/share/ca-certificates")
    if ("/" / certificates).exists():
        shutil.copytree("/" / certificates, folder / certificates, dirs_exist_ok=True)
    call("chown", "-hR", "0:0", folder)
    return folder


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """SYNCYTE_TEST_IMAGE names one that is already built."""
    call(program.ROOT / "jobs/setup.sh", "containers")
    if "SYNCYTE_TEST_IMAGE" in os.environ:
        return Path(os.environ["SYNCYTE_TEST_IMAGE"])
    folder = tmp_path_factory.mktemp("image")
    base = ["--build-arg=bootstrap=localimage", f"--build-arg=base={debian(folder / 'base')}"]
    call("git", "clone", program.ROOT, folder / "clone")
    build = [
        "unshare",
        "--map-root-user",
        "apptainer",
        "build",
        *base,
        folder / "syncyte.sif",
        "containers/cpu.def",
    ]
    call(*build, env=os.environ | {"PATH": ENVIRONMENT["PATH"]}, cwd=folder / "clone")
    for name in ["clone", "base"]:
        shutil.rmtree(folder / name)
    return folder / "syncyte.sif"


def apptainer(*words):
    return shlex.join(["env", *map("=".join, ENVIRONMENT.items()), "apptainer", *map(str, words)])


def prefix_of(folder, launcher, syncyte):
    """Shell commands, in the shape of an install."""
    (folder / "bin").mkdir()
    for name, command in [("syncyte-mpirun", launcher), ("syncyte", syncyte)]:
        (folder / "bin" / name).write_text(f"#!/bin/bash\nexec {command}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


@pytest.fixture
def one_for_each_rank(image, tmp_path):
    launcher = shlex.quote(str(program.BIN / "mpirun"))
    return prefix_of(tmp_path, f'{launcher} "$@"', f'{apptainer("exec", image, "syncyte")} "$@"')


def test_with_the_launcher_inside(image, tmp_path):
    launcher = f'{apptainer("run", image)} --ranks "$2" "${{@:4}}"'
    prefix = prefix_of(tmp_path, launcher, f'{apptainer("exec", image, "syncyte")} "$@"')
    installs.check_commands(prefix, tmp_path / "work")
    installs.check_torch_engine(prefix, tmp_path)


def test_with_the_hosts_launcher(one_for_each_rank, tmp_path):
    installs.check_commands(one_for_each_rank, tmp_path / "work")


def test_containers_share_one_copy(one_for_each_rank, atlas, tmp_path):
    def windows(rank):
        """Bytes by file, of what the rank maps from /dev/shm."""
        found = {}
        for fields in map(str.split, Path(f"/proc/{rank.pid}/maps").read_text().splitlines()):
            if fields[1] == "rw-s" and "osc_sm" in fields[5]:
                begin, end = (int(address, 16) for address in fields[0].split("-"))
                found[fields[3], fields[4]] = end - begin
        return found

    binary = one_for_each_rank / "bin/syncyte"
    options = {"ranks": 2, "binary": binary, "n_hidden": 16, "max_steps": 1}
    stored = program.train(atlas, tmp_path / "short", **options).facts["store_bytes"]
    with faults.training(
        atlas, tmp_path / "run", **options | {"max_steps": 10**7, "max_epochs": 10**4}
    ) as job:
        job.wait_for("Schedule")
        first, second = job.ranks().values()
        assert os.readlink(f"/proc/{first.pid}/ns/mnt") != os.readlink(f"/proc/{second.pid}/ns/mnt")
        assert windows(first) == windows(second)
        assert stored < sum(windows(first).values()) < 1.5 * stored


def test_in_a_slurm_job(image, small, tmp_path_factory, tmp_path):
    options = {"max_epochs": 2, "blocks_per_step": 4, "batch_size": 32}
    with slurm.cluster(tmp_path_factory.mktemp("slurm")) as cluster:
        arguments = [image, "train", small, *flags(out=tmp_path / "run", **options)]
        cluster.submit(
            "container.sbatch", *arguments, options=["--nodes=2"], env=ENVIRONMENT, cwd=tmp_path
        ).wait()
    run = Run(tmp_path / "run")
    assert (run.facts["ranks"], run.facts["nodes"]) == (4, 2)
    run.assert_matches(program.train(small, tmp_path / "alone", **options))
