"""A real Slurm of two nodes, on the namespace hosts of hosts.sh, so it meets nothing else on the machine."""

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support import faults, program

SEARCHED = f"{os.environ['PATH']}:/usr/sbin:/sbin"
# The nodes claim more CPUs than they have, and GPUs, so that the job scripts run as they are.
SETTINGS = """
ClusterName=test
SlurmctldHost=head(10.77.0.254)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
TmpFS=/dev/shm
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=60
ReturnToService=2
GresTypes=gpu
NodeName=n[1-2] NodeAddr=10.77.0.[1-2] CPUs=32 RealMemory=4000 Gres=gpu:8
PartitionName=batch Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
DAEMONS = """
hostname head
mkdir /run/spool-n1 /run/spool-n2
for i in {0..7}; do mknod /run/gpu$i c 1 3; done
slurmctld -D -c &
for node in n1 n2; do /run/agent enter $node "exec slurmd -D -N $node" & done
wait -n
"""


@dataclass
class Cluster:
    pid: int
    env: dict
    folder: Path

    def ask(self, *words, env=None, cwd=program.ROOT, check=True):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", f"--wdns={cwd}"]
        result = subprocess.run(
            [*enter, *map(str, words)],
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout.strip()

    def submit(self, script, *arguments, options=(), **how):
        output = f"--output={self.folder}/%j.out"
        script = program.ROOT / "jobs/slurm" / script
        return Job(self, self.ask("sbatch", "--parsable", output, *options, script, *arguments, **how))


@dataclass
class Job:
    cluster: Cluster
    id: str

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S*)", self.cluster.ask("scontrol", "show", "job", self.id))[1]

    @property
    def log(self):
        path = self.cluster.folder / f"{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def ranks(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                variables = process.environ() if process.name() == "syncyte" else {}
                if (variables.get("SLURM_JOB_ID"), variables.get("SYNCYTE_TEST_JOB")) == (
                    self.id,
                    str(self.cluster.folder),
                ):
                    found.append(process)
        return found

    def wait(self, state="COMPLETED"):
        queued = ["squeue", "--noheader", f"--jobs={self.id}"]
        faults.wait_until(lambda: not self.cluster.ask(*queued), 400, pause=0.5)
        assert self["JobState"] == state, self.log


@contextlib.contextmanager
def cluster(folder):
    if not all(shutil.which(name, path=SEARCHED) for name in ["slurmctld", "slurmd", "sbatch"]):
        pytest.skip("Slurm is not installed (in Debian: slurm-wlm and libpmix-dev)")
    if os.geteuid() != 0 or program.why_no_hosts():
        pytest.skip("Slurm's daemons need root, and network namespaces")
    (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
    # No plugin here uses cgroups, but version 2's would make one as it loads.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "gres.conf").write_text("Name=gpu File=/run/gpu[0-7]\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    env |= {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCHED, "SYNCYTE_TEST_JOB": str(folder)}
    words = [program.HOSTS, "2", "unshare", "--uts", "bash", "-c", DAEMONS]
    with (
        (folder / "daemons.log").open("w") as log,
        program.started(words, env, cwd=folder, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        try:
            faults.wait_until((folder / "slurmctld.log").exists)
            env |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm,tcp"}
            made = Cluster(process.pid, env, folder)
            idle = ["sinfo", "--noheader", "--partition=batch", "--format=%D %T"]
            faults.wait_until(
                lambda: process.poll() is not None or made.ask(*idle, check=False) == "2 idle", 120, pause=0.3
            )
            assert process.poll() is None, (folder / "daemons.log").read_text()
            yield made
        finally:
            # A step's daemon has a session and an environment of its own, but keeps the folder.
            stepds = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]
            for left in stepds + faults.Job(process, str(folder), None, None).processes():
                with contextlib.suppress(psutil.Error):
                    left.kill()
