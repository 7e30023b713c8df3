"""Writes the fixtures of the present format versions. Those of earlier versions are never written again.

PYTHONPATH=tests .deps/peer/bin/python tests/data/make.py
"""

import shutil
import tempfile
import zipfile
from pathlib import Path

import anndata
import numpy as np
import torch

from support import commands, inputs, program

HERE = Path(__file__).parent
source, packed, model = HERE / "cells.h5ad", HERE / "cells_v1.pack", HERE / "model_v2.h5"
seed = HERE.parent / "fuzz/seeds/scvi_model/scanvi"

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
        commands.annotate(HERE / "model_v1.h5", source, folder, labels_key="batch", unlabeled_category="a")
        shutil.copy(Path(folder) / "model.h5", model)
        # The fuzzer's seed has NumPy's arrays and scalars in it, as scvi-tools' own files do.
        contents = torch.load(Path(folder) / "model.pt", weights_only=False)
        contents["var_names"] = np.array(contents["var_names"])
        labels = contents["attr_dict"]["registry_"]["field_registries"]["labels"]["state_registry"]
        labels.update(categorical_mapping=np.arange(3).astype(object), unlabeled_category=np.int64(2))
        torch.save(contents, Path(folder) / "seed.pt")
        seed.parent.mkdir(exist_ok=True)
        seed.write_bytes(zipfile.ZipFile(Path(folder) / "seed.pt").read("seed/data.pkl"))
if not (stream := seed.with_name("stream")).exists():
    with tempfile.TemporaryDirectory() as folder:
        program.train(source, folder, batch_key="batch", n_hidden=2, n_latent=2, max_steps=1)
        contents = torch.load(Path(folder) / "model.pt", weights_only=False)
        torch.save(contents, stream, _use_new_zipfile_serialization=False)
checkpoint = HERE / "checkpoint_v1.h5"
if not checkpoint.exists():
    with tempfile.TemporaryDirectory() as folder:
        options = {"batch_key": "batch", "n_hidden": 4, "n_latent": 2, "batch_size": 64, "max_epochs": 2}
        program.train(source, folder, seed=5, max_time="0s", status=75, **options)
        shutil.copy(Path(folder) / "checkpoint.h5", checkpoint)
