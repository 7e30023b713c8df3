"""The models that people train, on simulated cells."""

from typing import NamedTuple

from bench import common
from support import inputs


class Shape(NamedTuple):
    atlas: dict
    model: dict
    block: int = 128
    epochs: int = 1  # that syncyte is timed for

    def data(self, **changes):
        return common.simulated(**self.atlas | changes)


NB = {"gene_likelihood": "nb", "n_layers": 2}
SHAPES = {
    "brain": Shape({"cells": 100_000, "genes": 2000}, inputs.BRAIN, epochs=2),
    "whole": Shape({"cells": 12_000, "genes": 36_601, "nonzeros_per_cell": 5000}, inputs.BRAIN),
    "census": Shape(
        {"cells": 50_000, "genes": 8000, "batches": 11_000}, NB | {"batch_key": "batch", "n_latent": 50}, 1024
    ),
    "reference": Shape(
        {"cells": 100_000, "genes": 2000},
        NB | {"batch_key": "library", "n_latent": 30} | inputs.REFERENCE,
        epochs=2,
    ),
    "screen": Shape(
        {"cells": 12_000, "genes": 62_710, "nonzeros_per_cell": 4000},
        {"gene_likelihood": "nb", "size_factor_key": "total_counts"},
    ),
    # The size of a publicly reported run, with scvi-tools' other defaults.
    "reported": Shape({"cells": 729_211, "genes": 2364}, {"batch_key": "batch", "n_latent": 50}),
}
