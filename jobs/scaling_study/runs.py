"""Launches a run on a layout, and reduces its run.json to one point of a series."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

BIN = Path(__file__).resolve().parents[2] / "build/bin"


class StudyError(Exception):
    """A fault that the user can mend."""


class Layout(NamedTuple):
    nodes: int
    ranks_per_node: int

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    def __str__(self) -> str:
        return f"{self.nodes}x{self.ranks_per_node}"


@dataclass(frozen=True)
class Point:
    """Times are in seconds a step."""

    series: str
    layout: Layout
    blocks_per_step: int
    cells_per_step: float
    compute: float
    update: float
    network: float
    waiting: float
    gradient_bytes: float
    node_bytes: float | None = None  # None in a projection

    @property
    def step_seconds(self) -> float:
        return self.compute + self.update + self.network + self.waiting

    @property
    def cells_per_second(self) -> float:
        return self.cells_per_step / self.step_seconds


@dataclass(frozen=True)
class Launcher:
    kind: str
    hosts: list[str]
    threads: int
    steps: int
    train_arguments: list[str]
    folder: Path

    def prefix(self, layout: Layout) -> list[str]:
        if self.kind == "slurm":
            return [
                "srun",
                "--mpi=pmix",
                f"--nodes={layout.nodes}",
                f"--ntasks={layout.ranks}",
                f"--ntasks-per-node={layout.ranks_per_node}",
                f"--cpus-per-task={self.threads}",
            ]
        hosts = ",".join(f"{host}:{layout.ranks_per_node}" for host in self.hosts[: layout.nodes])
        where = (
            ["--host", hosts] if hosts else ["--map-by", f"ppr:{layout.ranks_per_node}:node:oversubscribe"]
        )
        return [str(BIN / "mpirun"), "-np", str(layout.ranks), *where]

    def measure(
        self, series: str, layout: Layout, blocks_per_step: int, extra: tuple[str, ...] = ()
    ) -> Point:
        """`extra` options replace the user's of the same name."""
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            options = [f"--out={out}", f"--threads={self.threads}", f"--max-steps={self.steps}", "--quiet"]
            options += [f"--blocks-per-step={blocks_per_step}", *extra]
            words = [
                *self.prefix(layout),
                str(BIN / "syncyte"),
                "train",
                *without(self.train_arguments, extra),
                *options,
            ]
            try:
                result = subprocess.run(
                    words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
                )
            except OSError as error:
                raise StudyError(
                    f"{words[0]} cannot be started: {error.strerror}. Give another --launcher."
                ) from error
            if result.returncode != 0:
                raise StudyError(f"The run on {layout} failed:\n{result.stderr.strip()}")
            facts = json.loads((Path(out) / "run.json").read_text())
        if (facts["nodes"], facts["ranks"]) != (layout.nodes, layout.ranks):
            raise StudyError(
                f"The run on {layout} got {facts['ranks']} ranks on {facts['nodes']} nodes. "
                "Give --hosts, or run within an allocation that has the nodes."
            )
        return to_point(series, layout, facts)


def without(arguments: list[str], options: tuple[str, ...]) -> list[str]:
    """The arguments, less any that set the same as one of `options`, which have the form --name=value."""
    names = {option.partition("=")[0] for option in options}
    kept, words = [], iter(arguments)
    for word in words:
        name, equals, _ = word.partition("=")
        if name.replace("_", "-") not in names:
            kept.append(word)
        elif not equals:
            next(words, None)
    return kept


def to_point(series: str, layout: Layout, facts: dict[str, Any]) -> Point:
    steps = facts["steps"]
    phases = [rank["phase_seconds"] for rank in facts["layout"]]
    elsewhere = {"sum_and_update", "between_nodes", "wait_for_ranks", "validation"}
    compute = max(sum(seconds for name, seconds in rank.items() if name not in elsewhere) for rank in phases)
    update = max(rank["sum_and_update"] for rank in phases)
    # A node that arrives early waits inside MPI, so the slowest node's time there is the network's own.
    first_of_node = {rank["node"]: rank["phase_seconds"] for rank in reversed(facts["layout"])}
    network = min(rank["between_nodes"] for rank in first_of_node.values())
    total = facts["train_seconds"] - max(rank["validation"] for rank in phases)

    on_first_node = [rank for rank in facts["layout"] if rank["node"] == 0]
    shared_weights = 4 * facts["weights"] * (1 + len(on_first_node))
    # A lone rank's windows are private memory, and so already counted.
    shared = 0 if len(on_first_node) == 1 else facts["store_bytes"] + facts["column_bytes"] + shared_weights
    return Point(
        series,
        layout,
        facts["blocks_per_step"],
        facts["cells_per_second"] * facts["train_seconds"] / steps,
        compute / steps,
        update / steps,
        network / steps,
        max(0, total - compute - update - network) / steps,
        sum(rank["bytes_sent"] for rank in on_first_node) / steps or 4 * facts["weights"],
        shared + sum(rank["private_bytes_after_training"] for rank in on_first_node),
    )
