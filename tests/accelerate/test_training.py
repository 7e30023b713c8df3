"""`train` under `accelerate`, beside the same call in scvi-tools."""

import copy

import anndata
import lightning
import numpy as np
import pytest
import scipy.sparse
import scvi
import torch

import syncyte
from support import inputs, peer
from support.accelerating import accelerated

SMALL = {"n_hidden": 32, "n_latent": 4, "batch_key": "batch"}
COVARIATES = {"categorical_covariate_keys": ["lane"], "continuous_covariate_keys": ["age"]}


def scvi_model(adata=None, **options):
    return peer.new_model(inputs.small_atlas() if adata is None else adata, **SMALL | options)


def trained(model):
    with accelerated():
        return peer.train(model, max_epochs=10)


def scanvi_model(base=None, **options):
    base = base or trained(scvi_model())
    labels = base.adata.obs["cell_type"].astype(str)
    base.adata.obs["label"] = labels.where(np.arange(len(labels)) % 3 > 0, "unknown")
    return scvi.model.SCANVI.from_scvi_model(base, "unknown", labels_key="label", **options)


def totalvi_model():
    return peer.new_model(
        inputs.cite_atlas(), model="totalvi", protein_expression_obsm_key="protein", **SMALL
    )


def settled_totalvi():
    """At first a few cells have huge variances, and an epoch's loss depends on which share a minibatch."""
    with accelerated():
        return peer.train(totalvi_model(), max_epochs=40, batch_size=128)


def query_of(reference, **freezing):
    query = reference.adata[::2].copy()
    query.obs["batch"] = "new"
    scvi.settings.seed = 0
    return type(reference).load_query_data(query, reference, **freezing)


def scvi_query(**freezing):
    return query_of(trained(scvi_model(encode_covariates=True, n_layers=2)), **freezing)


def scanvi_query(**freezing):
    return query_of(trained(scanvi_model(trained(scvi_model(encode_covariates=True)))), **freezing)


def in_training_mode(model):
    model.module.train()
    return model


def with_frozen_scale_head():
    model = scvi_model()
    model.module.decoder.px_scale_decoder.requires_grad_(False)
    return model


def on_both(make, **options):
    """The same model's state before, and the model after syncyte's training and after scvi-tools'."""
    ours, theirs = make(), make()
    before = copy.deepcopy(ours.module.state_dict())
    theirs.module.load_state_dict(before)
    with accelerated():
        peer.train(ours, **copy.deepcopy(options))
    return before, ours, peer.train(theirs, **copy.deepcopy(options))


def changes(before, model):
    state = model.module.state_dict()
    return {name: state[name] - old for name, old in before.items() if old.is_floating_point()}


CASES = {
    "scvi": (
        lambda: scvi_model(**COVARIATES),
        {"check_val_every_n_epoch": 2, "validation_size": 0.05, "train_size": 0.8},
    ),
    "no validation": (scvi_model, {"train_size": 1.0, "datasplitter_kwargs": {"drop_last": True}}),
    "latent library": (lambda: scvi_model(use_observed_lib_size=False), {"shuffle_set_split": False}),
    "linear": (lambda: scvi_model(model="linear"), {"plan_kwargs": {"n_epochs_kl_warmup": None, "lr": 3e-3}}),
    "scanvi": (
        lambda: scanvi_model(classifier_parameters={"n_layers": 2, "n_hidden": 20, "dropout_rate": 0.3}),
        {"check_val_every_n_epoch": 1, "n_samples_per_label": 50},
    ),
    "totalvi": (settled_totalvi, {"batch_size": 128}),
    "frozen head": (with_frozen_scale_head, {}),
    "query": (scvi_query, {}),
    "query, thawed": (lambda: scvi_query(freeze_expression=False, freeze_batchnorm_encoder=False), {}),
    "query, still": (lambda: scvi_query(freeze_dropout=True, freeze_batchnorm_decoder=True), {}),
    "query, in training mode": (lambda: in_training_mode(scvi_query(freeze_dropout=True)), {}),
    "trained before": (lambda: trained(scvi_model()), {}),
    "query, decoder": (lambda: scvi_query(freeze_decoder_first_layer=False), {}),
    "query, unfrozen": (lambda: scvi_query(unfrozen=True), {}),
    "scanvi query": (lambda: scanvi_query(freeze_classifier=False), {}),
    "totalvi query": (lambda: query_of(settled_totalvi()), {"batch_size": 32, "train_size": 0.5}),
}
QUICK = {
    "scvi",
    "no validation",
    "scanvi",
    "totalvi",
    "frozen head",
    "query, in training mode",
    "query, thawed",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES]
)
def test_the_same_weights_move_the_same_way(name):
    make, options = CASES[name]
    plan = {"weight_decay": 0.0, **options.get("plan_kwargs", {})}
    before, ours, theirs = on_both(make, **options | {"max_epochs": 8, "plan_kwargs": plan})
    assert ours.is_trained
    assert not ours.module.training
    assert ours.trainer.current_epoch == theirs.trainer.current_epoch
    for part in ("train_indices", "validation_indices", "test_indices"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))

    own, expected = changes(before, ours), changes(before, theirs)
    # Batch norm leaves the bias before it a gradient of only rounding errors.
    compared = [key for key in own if not key.endswith(".0.bias") or "fc_layers" not in key]
    for key in compared:
        by_input = [moved[key].reshape(len(moved[key]), -1).abs().amax(0) > 0 for moved in (own, expected)]
        # scvi-tools also runs modules that play no part in the loss, which moves their statistics.
        is_idle = (
            "running" in key
            and not expected[key.rpartition(".")[0] + ".weight"].any()
            and expected[key].any()
        )
        assert is_idle or torch.equal(*by_input), key
    steps = [
        torch.cat([moved[key].flatten() for key in compared if "running" not in key])
        for moved in (own, expected)
    ]
    assert torch.cosine_similarity(*steps, dim=0) > 0.8
    assert float(steps[0].norm()) == pytest.approx(float(steps[1].norm()), rel=0.1)

    assert {key for key in theirs.history if key not in ours.history} <= {
        "lr-Adam-1",
        "train_calibration_error",
        "validation_calibration_error",
    }
    assert ("elbo_validation" in ours.history) == ("elbo_validation" in theirs.history)
    for key in {"elbo_train", "train_loss", "elbo_validation", "validation_loss"} & set(theirs.history):
        assert list(ours.history[key].index) == list(theirs.history[key].index)
        np.testing.assert_allclose(
            ours.history[key], theirs.history[key].astype(float), rtol=0.05, err_msg=key
        )


def test_solo():
    base = trained(scvi_model(inputs.with_doublets()))
    features = scvi.external.SOLO.from_scvi_model(base).adata
    _, ours, theirs = on_both(lambda: scvi.external.SOLO(features, n_hidden=32), max_epochs=8)
    assert set(ours.history) == set(theirs.history)
    for key in ("train_loss_epoch", "validation_loss"):
        np.testing.assert_allclose(ours.history[key], theirs.history[key].astype(float), rtol=0.1)
    with accelerated("fast"):
        fast = peer.train(scvi.external.SOLO(features))
    assert fast.history["validation_loss"].iloc[-1, 0] < theirs.history["validation_loss"].iloc[-1, 0]


@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        ({"early_stopping_monitor": "kl_local_validation"}, 3),
        ({"early_stopping_monitor": "train_loss", "early_stopping_mode": "max"}, 3),
        (
            {
                "early_stopping_min_delta": 1e6,
                "check_val_every_n_epoch": 2,
                "early_stopping_warmup_epochs": 1,
            },
            8,
        ),
    ],
)
def test_early_stopping(options, epochs):
    _, ours, theirs = on_both(
        scvi_model, max_epochs=20, early_stopping=True, early_stopping_patience=2, **options
    )
    assert len(ours.history["elbo_train"]) == len(theirs.history["elbo_train"]) == epochs


def test_the_learning_rate_falls_on_a_plateau():
    plan = {"reduce_lr_on_plateau": True, "lr_patience": 1, "lr_threshold": 1e6, "lr_min": 4e-4}
    _, ours, theirs = on_both(scvi_model, max_epochs=8, plan_kwargs=plan)
    np.testing.assert_allclose(ours.history["lr-Adam"], theirs.history["lr-Adam"].astype(float))


def test_a_second_call_goes_on_and_the_model_stays_scvi_tools_own(tmp_path, small):
    model = trained(trained(scanvi_model(classifier_parameters={"n_hidden": 20})))
    assert list(model.history["elbo_train"].index) == list(range(20))
    model.save(tmp_path / "model")
    cells = syncyte.embed(tmp_path / "model", small)
    np.testing.assert_allclose(cells.latent, model.get_latent_representation(), atol=1e-4)
    expected = model.predict(soft=True)
    np.testing.assert_allclose(cells.probabilities[expected.columns], expected, atol=1e-4)
    mapped = syncyte.map(tmp_path / "model", model.adata, max_epochs=1)
    again = mapped.to_scvi(model.adata, accelerator="cpu").predict(soft=True)
    np.testing.assert_allclose(syncyte.embed(mapped, small).probabilities[again.columns], again, atol=1e-4)


def test_every_kind_of_matrix_trains_the_same_model(tmp_path, monkeypatch):
    adata = inputs.small_atlas()
    adata.X = scipy.sparse.csr_matrix(adata.X.multiply((np.arange(600) != 7)[:, None]), dtype=np.float32)
    adata.X.eliminate_zeros()

    def weights(data, **options):
        return trained(scvi_model(data, **options)).module.px_r.detach()

    expected = weights(adata.copy())
    assert not torch.equal(expected, weights(adata.copy(), seed=1))
    for matrix in (
        adata.X.tocsc(),
        adata.X.toarray().astype(np.int16),
        adata.X.astype(float),
    ):
        assert torch.equal(expected, weights(anndata.AnnData(obs=adata.obs, layers={"c": matrix}), layer="c"))

    path = inputs.save(adata, tmp_path / "data.h5ad")
    replaced = anndata.read_h5ad(path, backed="r")
    path.unlink()
    inputs.save(inputs.small_atlas(seed=1), path)
    assert torch.equal(expected, weights(replaced))
    monkeypatch.delattr("socketserver.TCPServer.server_bind")
    assert torch.equal(
        expected, weights(anndata.read_h5ad(inputs.save(adata, tmp_path / "b.h5ad"), backed="r"))
    )


def test_the_fast_schedule_is_better_in_fewer_steps():
    usual = trained(scvi_model())
    with accelerated("fast"):
        capped, fast = peer.train(scvi_model(), max_epochs=10), peer.train(scvi_model())
    assert len(capped.history["elbo_train"]) == 10
    assert len(fast.history["elbo_train"]) < 100
    assert peer.elbo(fast) < peer.elbo(capped) < peer.elbo(usual)


class Subclass(scvi.model.SCVI):
    pass


class Watcher(lightning.Callback):
    pass


def subclass_model():
    adata = inputs.small_atlas()
    Subclass.setup_anndata(adata)
    return Subclass(adata)


def changed(change):
    model = scvi_model()
    change(model.module)
    return model


@pytest.mark.parametrize(
    ("make", "options", "named"),
    [
        (subclass_model, {}, "Subclass"),
        (scvi_model, {"callbacks": [Watcher()]}, "Watcher"),
        (scvi_model, {"limit_train_batches": 2}, "limit_train_batches"),
        (scvi_model, {"plan_kwargs": {"optimizer": "AdamW"}}, "AdamW"),
        (lambda: scvi_model(log_variational=False), {}, 'because it was made with "log_variational"'),
        (lambda: changed(lambda m: m.px_r.register_hook(lambda grad: 2 * grad)), {}, "px_r"),
        (
            lambda: changed(lambda m: m.decoder.register_forward_hook(lambda *_: None)),
            {},
            "decoder has a hook",
        ),
        (
            lambda: changed(lambda m: m.z_encoder.var_encoder.requires_grad_(False)),
            {},
            "only part of z_encoder",
        ),
    ],
)
def test_what_cannot_be_honoured_trains_in_scvi_tools(make, options, named):
    model = make()
    with accelerated(), pytest.warns(syncyte.SyncyteWarning, match=named) as caught:
        peer.train(model, max_epochs=1, **options)
    assert sum(each.category is syncyte.SyncyteWarning for each in caught) == 1
    assert model.trainer.global_step > 0
    assert model.is_trained
