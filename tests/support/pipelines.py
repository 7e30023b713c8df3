"""pipelines.py DATA OUT EPOCHS NAME...: makes the calls of scvi-tools that some pipelines make.

It knows nothing of syncyte. DATA has `batch` and `cell_type`. OUT gets each one's latent as NAME.npy, and
seconds.json with the time that it spent in `train`. EPOCHS is a number, or 0 for each pipeline's own.
"""

import json
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import scipy.sparse
import scvi
from scvi.external import SOLO
from scvi.model import SCANVI, SCVI


def scdownstream(adata, epochs):
    """nf-core's: scVI, doublets in one batch, and scANVI from the saved model."""
    scvi.settings.num_threads = 2
    SCVI.setup_anndata(
        adata, batch_key="batch", categorical_covariate_keys=None, continuous_covariate_keys=None
    )
    model = SCVI(adata, n_hidden=128, n_layers=2, n_latent=30, dispersion="gene-batch", gene_likelihood="nb")
    model.train(early_stopping=True, max_epochs=epochs)
    solo = SOLO.from_scvi_model(model, restrict_to_batch=adata.obs["batch"].iloc[0])
    solo.train(max_epochs=epochs or 400, datasplitter_kwargs={"drop_last": True})
    assert set(solo.predict(False)) <= {"singlet", "doublet"}
    model.save(OUT / "reference", overwrite=True)
    labelled = SCANVI.from_scvi_model(SCVI.load(OUT / "reference", adata), "Unknown", labels_key="cell_type")
    labelled.train(early_stopping=True, max_epochs=epochs, plan_kwargs={"weight_decay": 0.0})
    assert len(labelled.predict()) == adata.n_obs
    return labelled.get_latent_representation()


def openpipelines(adata, epochs):
    """A reference, and scArches for the last batch."""
    is_query = adata.obs["batch"] == adata.obs["batch"].iloc[-1]
    reference, query = adata[~is_query].copy(), adata[is_query].copy()
    SCVI.setup_anndata(reference, batch_key="batch", layer=None, labels_key=None, size_factor_key=None)
    norms = {"use_layer_norm": "both", "use_batch_norm": "none"}
    model = SCVI(
        reference, n_latent=30, n_layers=2, encode_covariates=True, deeply_inject_covariates=False, **norms
    )
    stopping = {
        "early_stopping": True,
        "early_stopping_monitor": "elbo_validation",
        "early_stopping_patience": 45,
    }
    stopping |= {"early_stopping_min_delta": 0, "check_val_every_n_epoch": 1, "accelerator": "auto"}
    plan = {"reduce_lr_on_plateau": True, "lr_patience": 30, "lr_factor": 0.6}
    model.train(max_epochs=epochs, plan_kwargs=plan, **stopping)
    SCVI.prepare_query_anndata(query, model)
    mapped = SCVI.load_query_data(query, model, freeze_dropout=True)
    mapped.train(max_epochs=epochs, plan_kwargs=plan | {"weight_decay": 0.0}, **stopping)
    return mapped.get_latent_representation(adata)


def seurat(adata, epochs):
    """scVIIntegration. R hands over doubles, and only the batches."""
    adata = anndata.AnnData(scipy.sparse.csr_matrix(adata.X, dtype=np.float64), obs=adata.obs[["batch"]])
    SCVI.setup_anndata(adata, batch_key="batch")
    model = SCVI(adata=adata, n_latent=30, n_layers=2, gene_likelihood="nb")
    model.train(max_epochs=epochs)
    return model.get_latent_representation()


def scib_scvi(adata, epochs):
    import scib

    adata.layers["counts"] = adata.X
    return scib.ig.scvi(adata, "batch", max_epochs=epochs).obsm["X_emb"]


def scib_scanvi(adata, epochs):
    import scib

    adata.layers["counts"] = adata.X
    return scib.ig.scanvi(adata, "batch", "cell_type", max_epochs=epochs).obsm["X_emb"]


def several_devices(adata, epochs):
    SCVI.setup_anndata(adata, batch_key="batch")
    model = SCVI(adata)
    model.train(max_epochs=epochs, accelerator="cpu", devices=2, strategy="ddp_find_unused_parameters_true")
    return model.get_latent_representation()


def timed(train):
    def wrapper(*arguments, **keywords):
        start = time.perf_counter()
        train(*arguments, **keywords)
        SECONDS[name] += time.perf_counter() - start

    return wrapper


if __name__ == "__main__":
    data, OUT, n_epochs, *names = sys.argv[1:]
    OUT, SECONDS = Path(OUT), dict.fromkeys(names, 0)
    with (OUT / "starts").open("a") as file:
        print(scvi.__version__, file=file)
    for kind in (SCVI, SCANVI, SOLO):
        kind.train = timed(kind.train)
    for name in names:
        scvi.settings.seed = 0
        np.save(OUT / f"{name}.npy", globals()[name](anndata.read_h5ad(data), int(n_epochs) or None))
    (OUT / "seconds.json").write_text(json.dumps(SECONDS))
