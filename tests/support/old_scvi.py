"""What an old scvi-tools does for test_old_versions.py. It runs on the Python of jobs/deps/oldest.txt."""

import json
import sys
from pathlib import Path

import anndata
import numpy as np
import scvi

IS_0_8 = scvi.__version__.startswith("0.8")
REFERENCE = {"use_batch_norm": "none", "use_layer_norm": "both", "encode_covariates": True}


def record(model, folder):
    np.save(f"{folder}.npy", model.get_latent_representation())
    if isinstance(model, scvi.model.SCANVI):
        model.predict(soft=True).to_csv(f"{folder}.csv")


def fit(model):
    if not IS_0_8:
        model.train(max_epochs=1, progress_bar_refresh_rate=0)
    elif isinstance(model, scvi.model.SCANVI):
        model.train(n_epochs_unsupervised=1, n_epochs_semisupervised=1)
    else:
        model.train(n_epochs=1)
    return model


def make(data, out):
    """Saves scVI, scANVI with and without unlabelled cells, and a query of each."""
    for name, labels in {"scvi": "cell_type", "labelled": "cell_type", "partly": "some_types"}.items():
        adata = anndata.read_h5ad(data)
        setup = {"batch_key": "lane", "labels_key": labels, "layer": "counts"}
        # 0.8 has no covariates, and the later ones' scANVI cannot classify if it encodes them.
        if name == "scvi" and not IS_0_8:
            setup |= {"categorical_covariate_keys": ["sick", "dose"], "continuous_covariate_keys": ["age"]}
        (scvi.data if IS_0_8 else scvi.model.SCVI).setup_anndata(adata, **setup)
        model = fit(scvi.model.SCVI(adata, n_hidden=8, **REFERENCE))
        if name != "scvi" and IS_0_8:
            model = fit(scvi.model.SCANVI(adata, "none", n_hidden=8, **REFERENCE))
        elif name != "scvi":
            model = fit(scvi.model.SCANVI.from_scvi_model(model, "none"))
        model.save(f"{out}/{name}")
        record(model, f"{out}/{name}")
        query = fit(type(model).load_query_data(anndata.read_h5ad(data), f"{out}/{name}"))
        query.save(f"{out}/{name} query")
        record(query, f"{out}/{name} query")


def load(data, *runs):
    """Opens each of syncyte's runs, and trains a query on it."""
    for run in runs:
        is_scanvi = json.loads(Path(run, "run.json").read_text())["command"] == "annotate"
        kind = scvi.model.SCANVI if is_scanvi else scvi.model.SCVI
        record(kind.load(run, anndata.read_h5ad(data)), run)
        fit(kind.load_query_data(anndata.read_h5ad(data), run))


if __name__ == "__main__":
    {"make": make, "load": load}[sys.argv[1]](*sys.argv[2:])
    print(f"\n{scvi.__version__}")
