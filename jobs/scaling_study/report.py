"""scaling.csv and scaling.png."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from scaling_study.cost_model import CostModel
from scaling_study.runs import Point

PHASES = ["compute", "update", "network", "waiting"]


def efficiency(point: Point, points: list[Point]) -> float:
    """Speed a rank, over that of the series' smallest measured layout."""
    base = min(
        (other for other in points if other.series == point.series), key=lambda other: other.layout.ranks
    )
    return point.cells_per_second / point.layout.ranks / (base.cells_per_second / base.layout.ranks)


def model_error(point: Point, model: CostModel) -> float:
    return (
        model.predict(point, point.layout, point.blocks_per_step).cells_per_second / point.cells_per_second
        - 1
    )


def write_csv(path: Path, measured: list[Point], projected: list[Point], model: CostModel | None) -> None:
    rows = [
        {
            "series": point.series,
            "kind": kind,
            "nodes": point.layout.nodes,
            "ranks_per_node": point.layout.ranks_per_node,
            "blocks_per_step": point.blocks_per_step,
            "cells_per_second": round(point.cells_per_second),
            "efficiency": round(efficiency(point, measured), 4),
            "node_bytes": point.node_bytes,
            **{f"{phase}_seconds": round(getattr(point, phase), 7) for phase in PHASES},
            "model_error": round(model_error(point, model), 4) if model and kind == "measured" else None,
        }
        for kind, points in [("measured", measured), ("projected", projected)]
        for point in points
    ]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def plot(path: Path, measured: list[Point], projected: list[Point]) -> None:
    figure = Figure(figsize=(11, 8), layout="constrained")
    speed, efficient, memory, split = figure.subplots(2, 2).flat
    for i, series in enumerate(dict.fromkeys(point.series for point in measured)):
        for kind, points, style in [("measured", measured, "o"), ("projected", projected, "--")]:
            if own := [point for point in points if point.series == series]:
                ranks = [point.layout.ranks for point in own]
                label = f"{series}, {kind}"
                speed.plot(
                    ranks, [point.cells_per_second for point in own], style, color=f"C{i}", label=label
                )
                efficient.plot(
                    ranks, [efficiency(point, measured) for point in own], style, color=f"C{i}", label=label
                )
    for axes, title in [(speed, "Cells a second"), (efficient, "Efficiency")]:
        axes.set(title=title, xlabel="Ranks")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.legend()
    speed.set_yscale("log")
    efficient.set_ylim(bottom=0)

    names = [f"{point.series}\n{point.layout}" for point in measured]
    memory.bar(names, [(point.node_bytes or 0) / 1e6 for point in measured], color="0.5")
    memory.set(title="Memory a node, measured (MB)", xlabel="Nodes x ranks a node")
    below = [0.0] * len(measured)
    for i, phase in enumerate(PHASES):
        shares = [100 * getattr(point, phase) / point.step_seconds for point in measured]
        split.bar(names, shares, bottom=below, label=phase, color=f"C{i + 2}")
        below = [low + share for low, share in zip(below, shares, strict=True)]
    split.set(title="A step's time, measured (%)", xlabel="Nodes x ranks a node")
    split.legend(loc="lower right")
    figure.savefig(path, dpi=110)
