"""Both engines against scvi-tools, on the same weights, cells and noise."""

import numpy as np
import pytest

from support import inputs, peer, program, replay

COVARIATES = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["lane", "species", "sick"],
    "continuous_covariate_keys": ["age", "dose"],
}
MODELS = {
    "default": {},
    "brain": {**COVARIATES, "n_layers": 2, "dispersion": "gene-batch"},
    "reference": {
        **COVARIATES,
        "n_layers": 2,
        "gene_likelihood": "nb",
        "use_batch_norm": "none",
        "use_layer_norm": "both",
        "encode_covariates": True,
        "deeply_inject_covariates": False,
    },
    "screen": {"gene_likelihood": "nb", "size_factor_key": "size"},
    "poisson": {"gene_likelihood": "poisson", "use_batch_norm": "encoder", "use_layer_norm": "decoder"},
    "by label": {"labels_key": "cell_type", "dispersion": "gene-label", "use_layer_norm": "encoder"},
    "by cell": {**COVARIATES, "dispersion": "gene-cell", "use_batch_norm": "decoder", "dropout_rate": 0.3},
    "embedding": {
        **COVARIATES,
        "batch_representation": "embedding",
        "encode_covariates": True,
        "n_layers": 3,
    },
    "odd counts": {"layer": "odd", "batch_key": "lane"},
    "normal": {"gene_likelihood": "normal"},
    "logistic normal": {"latent_distribution": "ln"},
    "latent library": {"batch_key": "lane", "use_observed_lib_size": False, "encode_covariates": True},
    "linear": {"model": "linear", "batch_key": "batch"},
    "linear zinb": {"model": "linear", "gene_likelihood": "zinb", "use_observed_lib_size": True},
}
ONLY_TORCH = ["normal", "logistic normal"]


def scvi_loss(model, record, step):
    noise = replay.noise(record[str(step)])
    draws = {name: [array] for name, array in noise.items()}
    tensors = replay.tensors(model, replay.cells(step))
    return draws, lambda: model.module(tensors, loss_kwargs={"kl_weight": record.attrs["kl_weight"]})[2]


@pytest.mark.parametrize("name", MODELS)
def test_loss_gradients_and_twenty_adam_steps(name, adata, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    adata.layers["odd"] = adata.X.copy()
    adata.layers["odd"].data *= rng.choice([1, 0.37, 300], adata.X.nnz, p=[0.7, 0.29, 0.01]).astype("f4")
    data = inputs.save(adata, tmp_path / "data.h5ad")
    run = program.train(
        data, tmp_path / "run", max_steps=3, n_hidden=24, n_latent=4, threads=1, **MODELS[name]
    )
    assert run.facts["engine"] == ("torch" if name in [*ONLY_TORCH, "latent library"] else "cpu")

    for engine in ["torch"] if name in ONLY_TORCH else ["torch", "cpu"]:
        record = replay.record(data, run.path, engine, tmp_path / engine)
        replay.check(peer.load(run, adata), record, scvi_loss, monkeypatch)


def test_initial_weights_have_scvi_tools_distributions(tmp_path):
    adata = inputs.small_atlas(n_genes=900)
    options = MODELS["brain"] | {"encode_covariates": True}
    run = program.train(
        inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "run", max_steps=1, lr=1e-12, **options
    )
    ours = dict(peer.load(run, adata).module.named_parameters())
    for name, theirs in peer.new_model(adata, **options).module.named_parameters():
        error = 5 * theirs.std(correction=0).item() * np.sqrt(2 / theirs.numel()) + 1e-9
        if theirs.numel() >= 100:
            assert ours[name].mean().item() == pytest.approx(theirs.mean().item(), abs=error), name
            assert ours[name].std().item() == pytest.approx(theirs.std().item(), abs=error), name


def test_library_prior_is_scvi_tools(adata, small, tmp_path):
    options = MODELS["latent library"]
    ours = peer.load(program.train(small, tmp_path / "run", ranks=2, max_steps=1, **options), adata).module
    theirs = peer.new_model(adata, **options).module
    np.testing.assert_allclose(ours.library_log_means, theirs.library_log_means, rtol=1e-5)
    np.testing.assert_allclose(ours.library_log_vars, theirs.library_log_vars, rtol=1e-4)
