"""Both engines against scvi-tools, on the same weights, cells and noise."""

import subprocess

import h5py
import numpy as np
import pytest
import torch

from support import inputs, peer, program

STEPS, CELLS = 20, 29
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
}
ONLY_TORCH = ["normal", "logistic normal", "latent library"]


class Mask(torch.nn.Module):
    """Stands in for dropout."""

    factors = None

    def forward(self, x):
        return x * self.factors


def masks_for_dropout(module):
    masks = {}
    for name, layer in list(module.named_modules()):
        if isinstance(layer, torch.nn.Dropout):
            parent, _, child = name.rpartition(".")
            masks[parent] = Mask()
            setattr(module.get_submodule(parent), child, masks[parent])
    return masks


def scvi_loss(model, masks, step, record, monkeypatch):
    noise = {name: torch.from_numpy(array[:]) for name, array in record[str(step)].items()}
    for name, mask in masks.items():
        mask.factors = noise.get(name)
    monkeypatch.setattr(
        torch.distributions.Normal,
        "rsample",
        lambda self, *_: self.loc + self.scale * noise["library" if self.loc.shape[1] == 1 else "z"],
    )
    cells = np.arange(step * CELLS, (step + 1) * CELLS)
    tensors = next(iter(model._make_data_loader(model.adata, indices=cells, batch_size=CELLS)))
    return model.module(tensors, loss_kwargs={"kl_weight": record.attrs["kl_weight"]})[2]


def assert_tensors_close(ours, theirs):
    assert set(ours) == set(theirs)
    for name, expected in theirs.items():
        # A bias before batch norm has no gradient but rounding, so a bias is held to its weights' scale too.
        scale = max(expected.abs().max(), theirs[name.replace(".bias", ".weight")].abs().max())
        np.testing.assert_allclose(ours[name][:], expected, rtol=0, atol=1e-4 * float(scale), err_msg=name)


@pytest.mark.parametrize("name", MODELS)
def test_loss_gradients_and_twenty_adam_steps(name, adata, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    adata.layers["odd"] = adata.X.copy()
    adata.layers["odd"].data *= rng.choice([1, 0.37, 300], adata.X.nnz, p=[0.7, 0.29, 0.01]).astype("f4")
    data = inputs.save(adata, tmp_path / "data.h5ad")
    run = program.train(
        data, tmp_path / "run", max_steps=3, n_hidden=24, n_latent=4, threads=1, **MODELS[name]
    )
    assert run.facts["engine"] == ("torch" if name in ONLY_TORCH else "cpu")

    for engine in ["torch"] if name in ONLY_TORCH else ["torch", "cpu"]:
        words = [
            program.BIN / "record_steps",
            data,
            run.path / "model.h5",
            engine,
            STEPS,
            CELLS,
            tmp_path / engine,
        ]
        subprocess.run([str(word) for word in words], check=True)
        model = peer.load(run, adata)
        model.module.train()
        masks = masks_for_dropout(model.module)
        adam = model._training_plan_cls(model.module).configure_optimizers()["optimizer"]
        with h5py.File(tmp_path / engine) as record:
            for step in range(STEPS):
                adam.zero_grad()
                result = scvi_loss(model, masks, step, record, monkeypatch)
                result.loss.backward()
                assert record[str(step)].attrs["loss"] == pytest.approx(result.loss.item(), rel=1e-4)
                assert record[str(step)].attrs["kl"] == pytest.approx(
                    result.kl_local_sum.item() / CELLS, rel=1e-4
                )
                if step == 0:
                    gradient = {n: p.grad for n, p in model.module.named_parameters() if p.grad is not None}
                    assert_tensors_close(record["gradient"], gradient)
                adam.step()
            state = model.module.state_dict()
            assert_tensors_close(record["weights"], {n: state[n] for n in record["weights"]})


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
