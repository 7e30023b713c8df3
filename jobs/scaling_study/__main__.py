"""Runs strong and weak scaling series, and writes scaling.csv and scaling.png.

example:
  jobs/scaling --layouts 1x1 1x8 2x8 4x8 --out scaling -- atlas.pack --batch-key donor
"""

import argparse
import os
import re
import sys
from pathlib import Path

from scaling_study import cost_model, report
from scaling_study.runs import Launcher, Layout, Point, StudyError

PROJECTED_NODES = [1, 2, 4, 8, 16, 32, 64]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def layouts(text: str) -> list[Layout]:
    parts = [re.fullmatch(r"([1-9]\d*)[xX\u00d7]([1-9]\d*)", part.strip()) for part in text.split(",")]
    if not all(parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not NODESxRANKS, such as 2x8")
    return [Layout(int(part[1]), int(part[2])) for part in parts if part]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "jobs/scaling", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--layouts", nargs="+", type=layouts, required=True, metavar="NxR", help="nodes x ranks a node")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the results, which all nodes must see",
    )
    add("--overwrite", action="store_true", help="replace an earlier study there")
    add("--series", nargs="+", choices=["strong", "weak"], default=["strong", "weak"], help="default: both")
    add(
        "--blocks-per-rank",
        type=positive,
        default=1,
        metavar="N",
        help="in the weak series, and on the strong one's largest layout (default 1)",
    )
    add("--threads", type=positive, default=1, metavar="N", help="on each rank (default 1)")
    add("--steps", type=positive, default=300, metavar="N", help="of each run (default 300)")
    add(
        "--launcher",
        choices=["mpirun", "slurm"],
        default="slurm" if "SLURM_JOB_ID" in os.environ else "mpirun",
        help="default: slurm within an allocation",
    )
    add("--hosts", type=lambda text: text.split(","), default=[], metavar="A,B", help="the nodes, for mpirun")
    add("train", nargs="+", metavar="-- DATA [options]", help="passed to syncyte train")
    return parser.parse_args()


def project(model: cost_model.CostModel, measured: list[Point], blocks_per_rank: int) -> list[Point]:
    """Each series at its largest layout's ranks a node. The strong one ends where ranks outnumber blocks."""
    largest = {point.series: point for point in sorted(measured, key=lambda point: point.layout)}
    projected = []
    for like in largest.values():
        for nodes in PROJECTED_NODES:
            layout = Layout(nodes, like.layout.ranks_per_node)
            blocks = like.blocks_per_step if like.series == "strong" else layout.ranks * blocks_per_rank
            if layout.ranks <= blocks:
                projected.append(model.predict(like, layout, blocks))
    return projected


def study(options: argparse.Namespace) -> None:
    wanted = sorted(
        {layout for group in options.layouts for layout in group}, key=lambda layout: (layout.ranks, layout)
    )
    table, picture = options.out / "scaling.csv", options.out / "scaling.png"
    if options.hosts and len(options.hosts) < max(wanted).nodes:
        raise StudyError(
            f"The layout {max(wanted)} needs more nodes than --hosts names. Give more, or a smaller layout."
        )
    if table.exists() and not options.overwrite:
        raise StudyError(f"{table} exists. Give another --out, or --overwrite to replace it.")
    options.out.mkdir(parents=True, exist_ok=True)

    launcher = Launcher(
        options.launcher, options.hosts, options.threads, options.steps, options.train, options.out.resolve()
    )
    measured: list[Point] = []
    for series in dict.fromkeys(options.series):
        for layout in wanted:
            ranks = wanted[-1].ranks if series == "strong" else layout.ranks
            measured.append(launcher.measure(series, layout, ranks * options.blocks_per_rank))
            print(f"{series} {layout}: {measured[-1].cells_per_second:,.0f} cells/s", flush=True)
            report.write_csv(table, measured, [], None)  # a later run's failure then loses nothing

    widest = max(wanted)
    probes = [launcher.measure("probe", widest, widest.ranks, ("--n-hidden=1",))] if widest.nodes > 1 else []
    model = cost_model.fit(measured, probes)
    projected = project(model, measured, options.blocks_per_rank) if probes else []
    report.write_csv(table, measured, projected, model)
    report.plot(picture, measured, projected)

    worst = max(abs(report.model_error(point, model)) for point in measured)
    print(f"Cost model: {1e6 * model.cell_seconds:.1f} \u00b5s a cell; within {worst:.0%} of every run.")
    if probes:
        latency, gigabyte = 1e6 * model.latency_seconds, 1e9 * model.byte_seconds
        print(f"Network: {latency:.0f} \u00b5s a message, {gigabyte:.2f} s a GB.")
    else:
        print("No layout has two nodes, so the network is unknown and nothing is projected.")
    print(f"Wrote {table} and {picture}.")


if __name__ == "__main__":
    try:
        study(parse())
    except (StudyError, OSError) as error:
        print(f"scaling: error: {error}", file=sys.stderr)
        sys.exit(2)
