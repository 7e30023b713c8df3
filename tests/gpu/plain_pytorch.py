"""scVI as a plain PyTorch loop on the five shapes, as rows for the table of speed.cpp.

Its counts are already dense and on the device, so it is faster than scvi-tools, which loads every block.
"""

import argparse
import time
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import one_hot, softplus


class Shape(NamedTuple):
    genes: int
    density: float
    categories: tuple = ()
    latent: int = 10
    layers: int = 2
    block: int = 128
    zinb: bool = False  # with a dispersion for each batch
    reference: bool = False
    size_factor: bool = False


SHAPES = {
    "brain": Shape(2000, 0.145, (3, 40), zinb=True),
    "whole": Shape(36_601, 0.137, (3, 40), zinb=True),
    "census": Shape(8000, 0.145, (11_000,), latent=50, block=1024),
    "reference": Shape(2000, 0.145, (40,), latent=30, reference=True),
    "screen": Shape(62_710, 0.064, layers=1, size_factor=True),
}
CELLS, HIDDEN = 2048, 128


class Stack(nn.Module):
    def __init__(self, shape, inputs, covariates, dropout):
        super().__init__()
        self.widths = [covariates] + [0 if shape.reference else covariates] * (shape.layers - 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Linear((HIDDEN if i else inputs) + width, HIDDEN),
                nn.LayerNorm(HIDDEN, elementwise_affine=False)
                if shape.reference
                else nn.BatchNorm1d(HIDDEN, 1e-3, 0.01),
                nn.ReLU(),
                nn.Dropout(dropout),
            )
            for i, width in enumerate(self.widths)
        )

    def forward(self, x, one_hots):
        for layer, width in zip(self.layers, self.widths, strict=True):
            x = layer(torch.cat([x, *one_hots], 1) if width else x)
        return x


class Model(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.shape = shape
        self.encoder = Stack(shape, shape.genes, sum(shape.categories) if shape.reference else 0, 0.1)
        self.posterior = nn.Linear(HIDDEN, 2 * shape.latent)
        self.decoder = Stack(shape, shape.latent, sum(shape.categories), 0)
        self.scale = nn.Linear(HIDDEN, shape.genes)
        self.dropout = nn.Linear(HIDDEN, shape.genes) if shape.zinb else None
        self.log_theta = nn.Parameter(torch.randn(shape.categories[0] if shape.zinb else 1, shape.genes))

    def forward(self, x, codes):
        one_hots = [one_hot(each, n).float() for each, n in zip(codes, self.shape.categories, strict=True)]
        mean, log_variance = self.posterior(self.encoder(x.log1p(), one_hots)).chunk(2, 1)
        variance = log_variance.exp() + 1e-4
        hidden = self.decoder(mean + variance.sqrt() * torch.randn_like(mean), one_hots)
        logits = self.scale(hidden)
        mu = softplus(logits) if self.shape.size_factor else x.sum(1, keepdim=True) * logits.softmax(1)
        theta = (self.log_theta[codes[0]] if self.shape.zinb else self.log_theta).exp()
        total = (theta + mu + 1e-8).log()
        zero = theta * ((theta + 1e-8).log() - total)
        score = (
            zero + x * ((mu + 1e-8).log() - total) + (x + theta).lgamma() - theta.lgamma() - (x + 1).lgamma()
        )
        if self.shape.zinb:
            pi = self.dropout(hidden)
            score = torch.where(x > 0, score - pi, softplus(zero - pi)) - softplus(-pi)
        return (0.5 * (mean**2 + variance - 1 - variance.log()).sum() - score.sum()) / len(x)


def cells_per_second(shape, seconds):
    counts = torch.empty(CELLS, shape.genes).geometric_(0.4) * (
        torch.rand(CELLS, shape.genes) < shape.density
    )
    codes = [torch.randint(n, [CELLS]) for n in shape.categories]
    model = Model(shape)
    adam = torch.optim.Adam(model.parameters(), eps=0.01, weight_decay=1e-6)

    def step():
        cells = torch.randperm(CELLS)[: shape.block]
        adam.zero_grad()
        loss = model(counts[cells], [each[cells] for each in codes])
        loss.backward()
        adam.step()
        return loss

    first_loss = max(step().item() for _ in range(5))
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        loss, steps = step(), steps + 1
    assert loss.item() < first_loss
    return steps * shape.block / (time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_default_device(arguments.device)
    for name, shape in SHAPES.items():
        print(f"| `{name}` | plain PyTorch | fp32 | 1 | {cells_per_second(shape, 1.5):,.0f} | |", flush=True)
