"""Writes the fixtures of the present format versions. Those of earlier versions are never written again.

PYTHONPATH=tests .deps/peer/bin/python tests/data/make.py
"""

import shutil
import tempfile
from pathlib import Path

import anndata

from support import inputs, program

HERE = Path(__file__).parent
source, packed, model = HERE / "cells.h5ad", HERE / "cells_v1.pack", HERE / "model_v1.h5"

if not source.exists():
    adata = inputs.small_atlas(n_cells=150, n_genes=20)
    counts = adata.X.tolil()
    counts[3] = 0
    counts[4, 5:7] = [0.25, 70_000]
    obs = adata.obs[["batch"]].set_axis(adata.obs_names.astype(object))
    anndata.settings.allow_write_nullable_strings = True
    inputs.save(anndata.AnnData(counts.tocsr(), obs, adata.var), source)
if not packed.exists():
    program.run("pack", source, "--seed=5", "--out", packed)
if not model.exists():
    with tempfile.TemporaryDirectory() as folder:
        program.train(source, folder, batch_key="batch", n_hidden=4, n_latent=2, max_epochs=2, seed=5)
        shutil.copy(Path(folder) / "model.h5", model)
