"""scVI as a plain PyTorch loop, as rows for the table of speed.cpp.

Its counts are already dense and on the device, and it takes several blocks as one large one. So it is faster
than scvi-tools, which loads every block.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus


class Shape(NamedTuple):
    categories: tuple[int, ...]
    layers: int
    theta_by_batch: bool


SHAPES = {"default": Shape((3,), 1, False), "brain": Shape((3, 40), 2, True)}
GENES, DENSITY, HIDDEN, LATENT, BLOCK = 2000, 0.145, 128, 10, 128


class Stack(nn.Module):
    def __init__(self, layers: int, inputs: int, covariates: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Linear((HIDDEN if i else inputs) + covariates, HIDDEN),
                nn.BatchNorm1d(HIDDEN, 1e-3, 0.01),
                nn.ReLU(),
                nn.Dropout(dropout),
            )
            for i in range(layers)
        )

    def forward(self, x: Tensor, one_hots: list[Tensor]) -> Tensor:
        for layer in self.layers:
            x = layer(torch.cat([x, *one_hots], 1) if one_hots else x)
        return x


class Model(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Stack(shape.layers, GENES, 0, 0.1)
        self.posterior = nn.Linear(HIDDEN, 2 * LATENT)
        self.decoder = Stack(shape.layers, LATENT, sum(shape.categories), 0)
        self.scale = nn.Linear(HIDDEN, GENES)
        self.dropout = nn.Linear(HIDDEN, GENES)
        self.log_theta = nn.Parameter(torch.randn(shape.categories[0] if shape.theta_by_batch else 1, GENES))

    def forward(self, x: Tensor, codes: list[Tensor]) -> Tensor:
        one_hots = [one_hot(each, n).float() for each, n in zip(codes, self.shape.categories, strict=True)]
        mean, log_variance = self.posterior(self.encoder(x.log1p(), [])).chunk(2, 1)
        variance = log_variance.exp() + 1e-4
        hidden = self.decoder(mean + variance.sqrt() * torch.randn_like(mean), one_hots)
        mu = x.sum(1, keepdim=True) * self.scale(hidden).softmax(1)
        theta = (one_hots[0] @ self.log_theta if self.shape.theta_by_batch else self.log_theta).exp()
        total = (theta + mu + 1e-8).log()
        zero = theta * ((theta + 1e-8).log() - total)
        score = (
            zero + x * ((mu + 1e-8).log() - total) + (x + theta).lgamma() - theta.lgamma() - (x + 1).lgamma()
        )
        pi = self.dropout(hidden)
        score = torch.where(x > 0, score - pi, softplus(zero - pi)) - softplus(-pi)
        return (0.5 * (mean**2 + variance - 1 - variance.log()).sum() - score.sum()) / len(x)


def captured(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """The same work as one CUDA graph."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def cells_per_second(shape: Shape, blocks: int, mode: str, device: str) -> float:
    torch.manual_seed(0)
    torch.compiler.reset()
    cells = 4 * blocks * BLOCK
    counts = (torch.empty(cells, GENES).geometric_(0.4) * (torch.rand(cells, GENES) < DENSITY)).to(device)
    codes = [torch.randint(n, [cells], device=device) for n in shape.categories]
    model = Model(shape).to(device)
    training = torch.compile(model, dynamic=False) if "compiled" in mode else model
    adam = torch.optim.Adam(
        model.parameters(), eps=0.01, weight_decay=1e-6, fused=True, capturable="graph" in mode
    )

    def loss_of(network: Callable[..., Tensor]) -> Tensor:
        chosen = torch.randint(cells, [blocks * BLOCK], device=device)
        return network(counts[chosen], [each[chosen] for each in codes])

    def train() -> Tensor:
        adam.zero_grad()
        loss = loss_of(training)
        loss.backward()
        adam.step()
        return loss.detach()

    @torch.no_grad()
    def validate() -> Tensor:
        model.eval()
        loss = loss_of(model)
        model.train()
        return loss

    step, check = (captured(train), captured(validate)) if "graph" in mode else (train, validate)
    first_loss = step().item()
    check().item()
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < 1:
        for _ in range(9):
            loss = step()
        check()
        steps += 9
    last_loss = loss.item()
    seconds = time.perf_counter() - start
    assert last_loss < 1.02 * first_loss, (first_loss, last_loss)
    return steps * blocks * BLOCK / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--blocks", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--modes", nargs="+", default=["eager", "graph", "compiled", "compiled graph"])
    arguments = parser.parse_args()
    for name, shape in SHAPES.items():
        for blocks in arguments.blocks:
            for mode in arguments.modes:
                speed = cells_per_second(shape, blocks, mode, arguments.device)
                print(f"| `{name}` | PyTorch, {mode} | fp32 | {blocks} | {speed:,.0f} | |", flush=True)
