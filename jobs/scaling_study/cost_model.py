"""A step's time from compute, latency and bandwidth.

The busiest rank computes its blocks, the node sums and updates, and N nodes reduce B bytes by halving and
doubling: 2 log2(N) messages in a row, and 2 B (N - 1) / N bytes through each node. Waiting is left out, so
the model's error on measured runs shows how much of that there is.
"""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from scipy.optimize import nnls

from scaling_study.runs import Layout, Point


def network_terms(nodes: int, gradient_bytes: float) -> tuple[float, float]:
    """What the latency, and the seconds a byte, are multiplied by."""
    return 2 * math.ceil(math.log2(nodes)), 2 * gradient_bytes * (nodes - 1) / nodes


def busiest_blocks(layout: Layout, blocks_per_step: int) -> int:
    return math.ceil(blocks_per_step / layout.ranks)


@dataclass(frozen=True)
class CostModel:
    cell_seconds: float
    update_seconds: float
    latency_seconds: float
    byte_seconds: float

    def predict(self, like: Point, layout: Layout, blocks_per_step: int) -> Point:
        """For the model and the block size of `like`."""
        block_cells = like.cells_per_step / like.blocks_per_step
        messages, sent = network_terms(layout.nodes, like.gradient_bytes)
        return replace(
            like,
            layout=layout,
            blocks_per_step=blocks_per_step,
            cells_per_step=block_cells * blocks_per_step,
            compute=self.cell_seconds * block_cells * busiest_blocks(layout, blocks_per_step),
            update=self.update_seconds if layout.ranks > 1 else 0,
            network=messages * self.latency_seconds + sent * self.byte_seconds,
            waiting=0,
            node_bytes=None,
        )


def fit(points: list[Point], probes: list[Point]) -> CostModel:
    """`probes` are runs of a smaller model, whose shorter messages tell latency from bandwidth."""
    latency = byte_seconds = 0.0
    if networked := [point for point in points + probes if point.layout.nodes > 1]:
        terms = [network_terms(point.layout.nodes, point.gradient_bytes) for point in networked]
        (latency, byte_seconds), _ = nnls(terms, [point.network for point in networked])
    cell_seconds = fmean(
        point.compute
        * point.blocks_per_step
        / point.cells_per_step
        / busiest_blocks(point.layout, point.blocks_per_step)
        for point in points
    )
    updates = [point.update for point in points if point.layout.ranks > 1]
    return CostModel(cell_seconds, fmean(updates or [0]), float(latency), float(byte_seconds))
