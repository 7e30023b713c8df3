"""totalVI and SOLO on both engines against scvi-tools, on the same weights, cells and noise."""

import collections

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scvi
import torch

from support import commands, inputs, peer, program, replay

TOTALVI = {"model": "totalvi", "protein_expression_obsm_key": "protein", "batch_key": "batch"}
MODELS = {
    "default": {},
    "covariates": {
        "categorical_covariate_keys": ["lane"],
        "continuous_covariate_keys": ["age"],
        "size_factor_key": "size",
        "dispersion": "gene-batch",
        "protein_dispersion": "protein-batch",
        "n_layers_encoder": 1,
        "n_layers_decoder": 2,
    },
    "overridden": {"override_missing_proteins": True, "use_batch_norm": "none", "use_layer_norm": "both"},
    "only torch": {"gene_likelihood": "zinb", "use_observed_lib_size": False, "latent_distribution": "ln"},
}


def trained(tmp_path, **options):
    adata = inputs.cite_atlas()
    data = inputs.save(adata, tmp_path / "data.h5ad")
    options = (
        TOTALVI | {"max_steps": 3, "n_hidden": 24, "n_latent": 4, "threads": 1, "report": False} | options
    )
    return adata, data, program.train(data, tmp_path / "run", **options)


def scvi_loss(model, record, step):
    draws = collections.defaultdict(list)
    # The library's encoder runs in scvi-tools whether or not its result is used.
    draws["encoder.l_gene_encoder.fc_layers.Layer 0"] = [1]
    draws |= {name: [array] for name, array in replay.noise(record[str(step)]).items()}
    tensors = replay.tensors(model, replay.cells(step))
    return draws, lambda: model.module(tensors, loss_kwargs={"kl_weight": record.attrs["kl_weight"]})[2]


@pytest.mark.parametrize("name", MODELS)
def test_loss_gradients_and_twenty_adam_steps(name, tmp_path, monkeypatch):
    # Far from the data, the gradients of such counts are so large that their rounding moves Adam.
    adata, data, run = trained(tmp_path, schedule="fast", max_steps=20, **MODELS[name])
    for engine in ["torch"] if name == "only torch" else ["torch", "cpu"]:
        record = replay.record(data, run.path, engine, tmp_path / engine)
        replay.check(peer.load(run, adata), record, scvi_loss, monkeypatch)


@pytest.mark.parametrize("engine", ["torch", "cpu"])
def test_the_adversary_trains_as_in_scvi_tools_own_plan(engine, tmp_path, monkeypatch):
    adata, data, run = trained(tmp_path)
    model = peer.load(run, adata)
    with h5py.File(replay.record(data, run.path, engine, tmp_path / engine, "adversary")) as ours:
        weight = float(ours.attrs["kl_weight"])
        plan = scvi.train.AdversarialTrainingPlan(
            model.module, adversarial_classifier=True, n_epochs_kl_warmup=None, max_kl_weight=weight
        )
        prefix = "adversarial_classifier."
        start = {n.removeprefix(prefix): value for n, value in replay.noise(ours["start"]).items()}
        plan.adversarial_classifier.load_state_dict(start, strict=False)
        optimizers = plan.configure_optimizers()
        monkeypatch.setattr(plan, "optimizers", lambda: optimizers)
        monkeypatch.setattr(plan, "manual_backward", lambda loss: loss.backward())
        for silent in ("log", "compute_and_log_metrics"):
            monkeypatch.setattr(plan, silent, lambda *_, **__: None)
        both = torch.nn.ModuleDict(
            {**dict(model.module.named_children()), prefix[:-1]: plan.adversarial_classifier}
        )
        draws = replay.give_noise(both, monkeypatch)
        plan.train()
        for step in range(replay.STEPS):
            noise, _ = scvi_loss(model, ours, step)
            # The classifier is run twice, and here with the same dropout.
            draws.update(
                {name: arrays * (2 if name.startswith(prefix) else 1) for name, arrays in noise.items()}
            )
            plan.training_step(replay.tensors(model, replay.cells(step)), step)
        theirs = {name.removeprefix("module."): value.detach() for name, value in plan.named_parameters()}
        names = [name for name in ours["weights"] if "running" not in name]
        assert sum(name.startswith(prefix) for name in names) == 10
        replay.assert_tensors_close({n: ours["weights"][n] for n in names}, {n: theirs[n] for n in names})


def test_the_background_prior_starts_as_scvi_tools(tmp_path):
    """Each takes the mean over a hundred cells of its own choice, so cells are alike within a batch."""
    adata = inputs.cite_atlas()
    first = adata.obsm["protein"].groupby(adata.obs["batch"], observed=True).transform("first")
    adata.obsm["protein"] = first
    data = inputs.save(adata, tmp_path / "data.h5ad")
    run = program.train(data, tmp_path / "run", max_steps=1, lr=1e-12, report=False, ranks=2, **TOTALVI)
    theirs = peer.new_model(adata, **TOTALVI).module.state_dict()
    for name in ["background_pro_alpha", "background_pro_log_beta", "log_per_batch_efficiency"]:
        np.testing.assert_allclose(peer.state(run)[name], theirs[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("adversary", [True, False])
def test_the_schedule_of_scvi_tools_has_its_rate_and_its_kl_weights(adversary, tmp_path):
    options = {"max_epochs": 4, "adversarial_classifier": adversary}
    adata, _, run = trained(tmp_path, **options, max_steps=99)
    theirs = peer.train(peer.new_model(adata, **TOTALVI, n_hidden=24), **options, log_every_n_steps=1)
    assert (run.facts["steps"], run.facts["adversarial_classifier"]) == (12, adversary)
    assert run.facts["learning_rate"] == theirs.trainer.optimizers[0].param_groups[0]["lr"]
    plan = theirs.trainer.lightning_module
    np.testing.assert_allclose(run.history["kl_weight"].iloc[-1] * 12 / 11, float(plan.kl_weight), rtol=1e-5)
    assert run.facts["options"]["early_stopping"]


@pytest.mark.parametrize("engine", ["torch", "cpu"])
def test_solos_loss_gradients_and_twenty_adam_steps(engine, small, tmp_path, monkeypatch):
    run = program.train(small, tmp_path / "run", n_latent=4, max_steps=3, report=False)
    commands.doublets(run, small, tmp_path / "solo", max_epochs=1, save_classifiers=True)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 5)).astype(np.float32)
    obs = pd.DataFrame(features, columns=list("01234")).rename(index=str)
    obs["_solo_doub_sim"] = pd.Categorical(rng.choice(["doublet", "singlet"], 600))
    data = inputs.save(anndata.AnnData(np.zeros((600, 1), np.float32), obs), tmp_path / "features.h5ad")
    saved = tmp_path / "solo/classifiers/0"
    solo = scvi.external.SOLO.load(saved, anndata.AnnData(features, obs), accelerator="cpu")

    plan = scvi.train.ClassifierTrainingPlan(solo.module)
    monkeypatch.setattr(plan, "log", lambda *_, **__: None)
    adam, draws = plan.configure_optimizers(), replay.give_noise(solo.module, monkeypatch)
    solo.module.train()
    with h5py.File(replay.record(data, saved, engine, tmp_path / engine)) as ours:
        for step in range(replay.STEPS):
            adam.zero_grad()
            draws.update({name: [array] for name, array in replay.noise(ours[str(step)]).items()})
            loss = plan.training_step(replay.tensors(solo, replay.cells(step)), step)
            loss.backward()
            assert ours[str(step)].attrs["loss"] == pytest.approx(loss.item(), rel=1e-4)
            if step == 0:
                replay.assert_tensors_close(
                    ours["gradient"], {n: p.grad for n, p in solo.module.named_parameters()}
                )
            adam.step()
        state = solo.module.state_dict()
        replay.assert_tensors_close(ours["weights"], {name: state[name] for name in ours["weights"]})
