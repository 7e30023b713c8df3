"""The layouts of a saved model that scvi-tools loads. Real old versions are in test_old_versions.py."""

import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import scvi
import torch

from support import commands, inputs, peer, program

SCANVI = scvi.model.SCANVI
# Against the alphabet, and of one size, so that no shape would show a change of order.
COVARIATES = ["sick", "dose"]


def contents_of(folder):
    return torch.load(folder / "model.pt", weights_only=False)


def assert_same_cells(model, folder, data, out):
    """`model` is scvi-tools'."""
    ours = commands.embed(folder, data, out)
    latent = ours.obsm["X_scANVI" if isinstance(model, SCANVI) else "X_scVI"]
    np.testing.assert_allclose(latent, model.get_latent_representation(), atol=1e-5)
    if isinstance(model, SCANVI):
        theirs = model.predict(soft=True)
        assert list(ours.obs["predicted_label"].cat.categories) == list(theirs.columns)
        np.testing.assert_allclose(ours.obsm["probabilities"], theirs, atol=1e-5)


def as_if_trained(model):
    """Random weights tell layouts apart as well as trained ones do."""
    model.is_trained_ = True
    model.module.eval()
    return model


def ready_scvi(adata, **options):
    return as_if_trained(
        peer.new_model(adata, batch_key="lane", n_hidden=8, encode_covariates=True, **options)
    )


def ready_scanvi(adata, **options):
    scvi.settings.seed = 0
    SCANVI.setup_anndata(adata, "cell_type", "none", batch_key="lane", categorical_covariate_keys=COVARIATES)
    return as_if_trained(SCANVI(adata, n_hidden=8, **options))


def save_as_before_0_15(model, folder, labels, prefix=""):
    """With the flat arguments of 0.8, and mappings in the order that an h5ad file gives them."""
    fields = model.registry_["field_registries"]
    covariates = fields["extra_categorical_covs"]["state_registry"]
    setup = {
        "scvi_version": "0.8.1",
        "data_registry": {
            "X": {"attr_name": "X", "attr_key": "None"},
            "batch_indices": {"attr_name": "obs", "attr_key": "_scvi_batch"},
            "local_l_mean": {"attr_name": "obs", "attr_key": "_scvi_local_l_mean"},
            "labels": {"attr_name": "obs", "attr_key": "_scvi_labels"},
            "cat_covs": {"attr_name": "obsm", "attr_key": "_scvi_extra_categoricals"},
        },
        "categorical_mappings": {
            "_scvi_batch": {
                "original_key": "lane",
                "mapping": fields["batch"]["state_registry"]["categorical_mapping"],
            },
            "_scvi_labels": {"original_key": "cell_type", "mapping": np.array(labels, dtype=object)},
        },
        "extra_categoricals": {
            "keys": COVARIATES,
            "mappings": dict(sorted(covariates["mappings"].items())),
            "n_cats_per_key": covariates["n_cats_per_key"],
        },
        "summary_stats": {"n_vars": model.adata.n_vars, "n_batch": 3, "n_labels": len(labels)},
    }
    arguments = {"unlabeled_category": "none", "pretrained_model": None, "n_hidden": 8, "use_cuda": True}
    attributes = {
        "scvi_setup_dict_": setup,
        "init_params_": arguments | model.init_params_["kwargs"],
        "is_trained_": True,
        "unlabeled_category_": "none",
    }
    folder.mkdir()
    (folder / f"{prefix}attr.pkl").write_bytes(pickle.dumps(attributes))
    np.savetxt(folder / f"{prefix}var_names.csv", model.adata.var_names, fmt="%s")
    torch.save(model.module.state_dict(), folder / f"{prefix}model_params.pt")


TYPES = [f"type {i}" for i in range(4)]


@pytest.mark.parametrize(
    "labels",
    [[*TYPES, "none"], TYPES, [TYPES[0], "none", TYPES[2], TYPES[3], TYPES[1]]],
    ids=["unlabelled last", "all labelled", "unlabelled in the middle"],
)
def test_a_converted_model_has_scvi_tools_latent_and_labels(labels, adata, tmp_path):
    if "none" in labels:
        adata.obs["cell_type"] = adata.obs["cell_type"].cat.add_categories("none")
        adata.obs.loc[adata.obs_names[::5], "cell_type"] = "none"
    data = inputs.save(adata, tmp_path / "data.h5ad")
    save_as_before_0_15(ready_scanvi(adata.copy(), **inputs.REFERENCE), tmp_path / "old", labels)
    SCANVI.convert_legacy_save(tmp_path / "old", tmp_path / "new")
    theirs = SCANVI.load(tmp_path / "new", adata.copy())
    assert_same_cells(theirs, tmp_path / "new", data, tmp_path / "out.h5ad")

    mapped = commands.map_query(tmp_path / "new", data, tmp_path / "mapped", max_steps=1, report=False)
    ours = contents_of(mapped.path)["attr_dict"]["registry_"]["field_registries"]["labels"]["state_registry"]
    assert ours["unlabeled_category"] == theirs.unlabeled_category_
    assert ours["categorical_mapping"] == list(theirs.get_state_registry("labels").categorical_mapping)


def test_numbered_labels_of_a_converted_model_stay_classes(adata, small, tmp_path):
    model = ready_scanvi(adata)
    save_as_before_0_15(model, tmp_path / "old", [3, 5, 7, 9])
    SCANVI.convert_legacy_save(tmp_path / "old", tmp_path / "new")
    ours = commands.embed(tmp_path / "new", small, tmp_path / "out.h5ad")
    numbers = dict(zip(TYPES, "3579", strict=True))
    assert list(ours.obs["predicted_label"]) == [numbers[label] for label in model.predict()]


def test_an_unconverted_folder_is_told_a_cure_that_works(adata, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_as_before_0_15(ready_scanvi(adata), tmp_path / "old", TYPES, prefix="lung_")
    message = program.refusal("embed", "old", small, "--out=out.h5ad")
    assert program.refusal("embed", "old/lung_model_params.pt", small, "--out=out.h5ad") == message
    assert 'convert_legacy_save("old", "converted", prefix="lung_")' in message
    SCANVI.convert_legacy_save("old", "converted", prefix="lung_")
    assert_same_cells(SCANVI.load("converted", adata, prefix="lung_"), "converted", small, "out.h5ad")

    overwrite = ["--overwrite", "--out=converted/lung_model.pt"]
    assert "lung_model.pt" in program.refusal("embed", "converted", small, *overwrite)
    shutil.copy("converted/lung_model.pt", "converted/gut_model.pt")
    assert "gut_model.pt, lung_model.pt" in program.refusal("embed", "converted", small, "--out=other.h5ad")


def test_the_layout_of_the_lung_atlas(tmp_path):
    folder = program.ROOT.parent / "shared/reported/legacy_model_hlca"
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    model, data = folder / "model", folder / "cells.h5ad"
    cells = anndata.read_h5ad(data)
    theirs = SCANVI.load(model, cells.copy())
    assert_same_cells(theirs, model, data, tmp_path / "out.h5ad")
    assert set(commands.de(model, data, tmp_path / "de.csv", groupby="kind").index) == set(cells.var_names)

    cells.obs["study"] = "new"
    query = inputs.save(cells, tmp_path / "query.h5ad")
    mapped = commands.map_query(model, query, tmp_path / "mapped", max_epochs=2, report=False)
    latent = SCANVI.load(mapped.path, cells).get_latent_representation()
    np.testing.assert_allclose(mapped.adata.obsm["X_scANVI"], latent, atol=1e-5)


STREAM = {"_use_new_zipfile_serialization": False}


@pytest.mark.parametrize(
    "how", [STREAM, STREAM | {"pickle_protocol": 5}, {"pickle_protocol": 1}], ids=["stream", "framed", "text"]
)
def test_every_way_of_torch_save(how, adata, small, tmp_path):
    ready_scanvi(adata).save(tmp_path / "model", save_anndata=True, save_kwargs=how)
    assert_same_cells(SCANVI.load(tmp_path / "model"), tmp_path / "model", small, tmp_path / "out.h5ad")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "model/model.pt").read_bytes()[:-30])
    assert "cut short" in program.refusal("embed", tmp_path / "cut.pt", small, "--out", tmp_path / "cut.h5ad")


@pytest.mark.parametrize("kind", ["latent_posterior_parameters", "latent_posterior_parameters_with_counts"])
def test_a_model_saved_with_minified_data(kind, adata, small, tmp_path):
    model = ready_scanvi(adata.copy())
    posterior = model.get_latent_representation(return_dist=True)
    model.adata.obsm["X_latent_qzm"], model.adata.obsm["X_latent_qzv"] = posterior
    model.minify_adata(kind)
    model.save(tmp_path / "model", save_anndata=True)
    assert "minify_type" in contents_of(tmp_path / "model")["attr_dict"]["registry_"]["field_registries"]
    assert_same_cells(
        SCANVI.load(tmp_path / "model", adata), tmp_path / "model", small, tmp_path / "out.h5ad"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"use_batch_norm": False, "use_layer_norm": True},
        {"classifier_parameters": {"logits": True, "n_hidden": 8}, "extra_encoder_kwargs": {"var_eps": 1e-4}},
        {"classifier_parameters": {"n_layers": 0}},
        {"classifier_parameters": {"n_layers": 3, "n_hidden": 70, "dropout_rate": 0.5}},
    ],
    ids=["booleans", "defaults", "linear", "own sizes"],
)
def test_other_spellings_of_a_model_that_syncyte_has(options, adata, small, tmp_path):
    model = ready_scanvi(adata, encode_covariates=True, **options)
    model.save(tmp_path / "model")
    assert_same_cells(model, tmp_path / "model", small, tmp_path / "out.h5ad")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("classifier_parameters", {"logits": False}),
        ("classifier_parameters", {"activation_fn": torch.nn.Tanh}),
        ("extra_encoder_kwargs", {"var_eps": 0.1}),
        ("extra_decoder_kwargs", {"use_activation": False}),
    ],
    ids=["softmax", "activation", "floor", "decoder"],
)
def test_an_option_that_no_shape_shows_is_refused(name, value, adata, small, tmp_path):
    ready_scanvi(adata, **{name: value}).save(tmp_path / "model")
    assert name in program.refusal("embed", tmp_path / "model", small, "--out", tmp_path / "out.h5ad")


def test_a_tensor_that_the_options_leave_out_is_refused(adata, small, tmp_path):
    ready_scanvi(adata, n_layers=2).save(tmp_path / "model")
    contents = contents_of(tmp_path / "model")
    del contents["attr_dict"]["init_params_"]["non_kwargs"]["n_layers"]
    torch.save(contents, tmp_path / "model.pt")
    assert "Layer 1" in program.refusal("embed", tmp_path / "model.pt", small, "--out", tmp_path / "out.h5ad")


def test_an_embedding_of_the_usual_width(adata, small, tmp_path):
    model = ready_scvi(adata, batch_representation="embedding", batch_embedding_kwargs={"embedding_dim": 5})
    model.save(tmp_path / "model")
    assert_same_cells(model, tmp_path / "model", small, tmp_path / "out.h5ad")


def test_the_registry_of_lamindbs_data_module(adata, tmp_path):
    """It has an index of genes, and gives each batch its code. It reads X, whatever is in raw."""
    adata.raw = anndata.AnnData(3 * adata.X, var=adata.var)
    data = inputs.save(adata, tmp_path / "data.h5ad")
    plain = ready_scvi(adata.copy())
    for name, each in {"plain": plain, "covariates": ready_scanvi(adata)}.items():
        each.save(tmp_path / name)
        contents = contents_of(tmp_path / name)
        registry = contents["attr_dict"]["registry_"]
        registry["setup_method_name"] = "setup_datamodule"
        state = registry["field_registries"]["batch"]["state_registry"]
        state["categorical_mapping"] = {label: i for i, label in enumerate(state["categorical_mapping"])}
        contents["var_names"] = pd.Index(contents["var_names"], dtype=object)
        torch.save(contents, tmp_path / name / "model.pt")
    assert_same_cells(plain, tmp_path / "plain", data, tmp_path / "out.h5ad")
    assert "LaminDB" in program.refusal("embed", tmp_path / "covariates", data, "--out", tmp_path / "no.h5ad")
