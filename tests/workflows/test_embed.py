"""embed, against scvi-tools on models that scvi-tools saved."""

import pickle
import shutil
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest
import scvi
import torch

from support import commands, inputs, peer, program

COVARIATES = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["lane", "sick"],
    "continuous_covariate_keys": ["age"],
}
MODELS = {
    "plain": {"batch_key": "batch", "dispersion": "gene-batch"},
    "reference": {**COVARIATES, **inputs.REFERENCE, "n_layers": 2, "layer": "counts"},
    "rare": {
        "batch_key": "dose",
        "size_factor_key": "size",
        "batch_representation": "embedding",
        "encode_covariates": True,
        "var_activation": torch.nn.Softplus(),
        "gene_likelihood": "normal",
    },
}


def with_layer():
    adata = inputs.small_atlas()
    adata.layers["counts"] = 2 * adata.X
    return adata


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with the data and each model, and the models themselves."""
    folder = tmp_path_factory.mktemp("saved")
    inputs.save(with_layer(), folder / "data.h5ad")
    models = {}
    for name, options in MODELS.items():
        models[name] = peer.train(
            peer.new_model(with_layer(), n_hidden=32, n_latent=5, **options), max_epochs=4
        )
    models["scanvi"] = scvi.model.SCANVI.from_scvi_model(
        models["reference"], "type 1", "cell_type", with_layer()
    )
    peer.train(models["scanvi"], max_epochs=2)
    # from_scvi_model turns this off, and the model then takes minified data for counts of zero.
    models["scanvi"].registry_["setup_args"]["use_minified"] = True
    for name, model in models.items():
        model.save(folder / name)
    return folder, models


def decoded_mean(model, monkeypatch, **options):
    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda self, *_: self.loc)
    return model.get_normalized_expression(**options)


@pytest.mark.parametrize("name", [*MODELS, "scanvi"])
def test_latent_labels_and_expression_are_scvi_tools(name, saved, tmp_path, monkeypatch):
    folder, models = saved
    model = models[name]
    ours = commands.embed(
        folder / name,
        folder / "data.h5ad",
        tmp_path / "out.h5ad",
        normalized=True,
        n_samples=0,
        library_size="latent",
    )
    latent = ours.obsm["X_scANVI" if name == "scanvi" else "X_scVI"]
    np.testing.assert_allclose(latent, model.get_latent_representation(), rtol=0, atol=1e-4)
    np.testing.assert_allclose(ours.X, decoded_mean(model, monkeypatch, library_size="latent"), rtol=1e-4)
    assert list(ours.obs_names) == list(model.adata.obs_names)
    if name == "scanvi":
        soft = model.predict(soft=True)
        assert list(ours.obs["predicted_label"].cat.categories) == list(soft.columns)
        np.testing.assert_allclose(ours.obsm["probabilities"], soft, atol=1e-5)
        np.testing.assert_allclose(ours.obs["confidence"], soft.max(axis=1), atol=1e-5)
        assert list(ours.obs["predicted_label"]) == list(model.predict())


def test_genes_match_by_name_and_categories_by_label(saved, tmp_path):
    folder, models = saved
    rng = np.random.default_rng(0)
    query = inputs.small_atlas(n_genes=80, seed=1)[:, rng.permutation(np.arange(10, 80))].copy()
    query.obs["batch"] = query.obs["batch"].cat.set_categories(["zero", "b", "a", "c"])
    data = query.copy()
    data.obs = data.obs.rename(columns={"batch": "donor"}).astype({"lane": str})
    ours = commands.embed(
        folder / "reference",
        inputs.save(data, tmp_path / "query.h5ad"),
        tmp_path / "out.h5ad",
        batch_key="donor",
    )
    assert "60 of the model's 70 genes" in ours.uns["said"]

    counts = query.to_df().reindex(columns=models["reference"].adata.var_names, fill_value=0).astype("f4")
    query = anndata.AnnData(counts, query.obs, layers={"counts": counts.to_numpy()})
    np.testing.assert_allclose(
        ours.obsm["X_scVI"], models["reference"].get_latent_representation(query), atol=1e-4
    )


def test_unseen_batches_matter_only_where_the_model_reads_them(saved, tmp_path):
    folder, models = saved
    query = with_layer()
    query.obs["batch"] = "elsewhere"
    data, out = inputs.save(query, tmp_path / "query.h5ad"), tmp_path / "out.h5ad"
    assert "syncyte map" in program.refusal("embed", folder / "reference", data, "--out", out, ranks=2)
    assert "--transform-batch" in program.refusal(
        "embed", folder / "plain", data, "--normalized", "--out", out
    )
    assert list(tmp_path.iterdir()) == [data]
    ours = commands.embed(folder / "plain", data, out)
    np.testing.assert_allclose(ours.obsm["X_scVI"], models["plain"].get_latent_representation(), atol=1e-4)


def test_a_gene_subset_as_other_batches_and_its_means_by_group(saved, tmp_path, monkeypatch):
    folder, models = saved
    (tmp_path / "genes.txt").write_text("gene66\ngene3\nnot a gene\n")
    options = {
        "normalized": True,
        "n_samples": 0,
        "gene_list": tmp_path / "genes.txt",
        "library_size": 1e4,
        "transform_batch": ["a", "c"],
    }
    expected = decoded_mean(
        models["reference"],
        monkeypatch,
        gene_list=["gene66", "gene3"],
        library_size=1e4,
        transform_batch=["a", "c"],
    )
    cells = commands.embed(folder / "reference", folder / "data.h5ad", tmp_path / "cells.h5ad", **options)
    pd.testing.assert_frame_equal(cells.to_df(), expected, rtol=1e-4)
    assert cells.uns["said"].index("600 cells x 2 genes: 16.8 kB") < cells.uns["said"].index("Embedded")

    means = commands.embed(
        folder / "reference",
        folder / "data.h5ad",
        tmp_path / "means.h5ad",
        2,
        groupby="cell_type,lane",
        **options,
    )
    groups = expected.groupby([cells.obs["cell_type"], cells.obs["lane"]], observed=True)
    order = list(zip(means.obs["cell_type"], means.obs["lane"], strict=True))
    np.testing.assert_allclose(means.X, groups.mean().loc[order], rtol=1e-4)
    assert list(means.obs["n_cells"]) == list(groups.size().loc[order])


def test_draws_average_to_scvi_tools_within_its_own_noise(saved, tmp_path):
    folder, models = saved
    ours = commands.embed(
        folder / "plain", folder / "data.h5ad", tmp_path / "out.h5ad", normalized=True, n_samples=50
    ).X
    torch.manual_seed(0)
    first, second = (models["plain"].get_normalized_expression(n_samples=50).to_numpy() for _ in range(2))
    assert np.abs(ours - first).mean() == pytest.approx(np.abs(second - first).mean(), rel=0.1)


@pytest.mark.parametrize(("name", "kind"), [("plain", scvi.model.SCVI), ("scanvi", scvi.model.SCANVI)])
def test_scvi_tools_opens_minified_data(name, kind, saved, tmp_path):
    folder, models = saved
    ours = commands.embed(folder / name, folder / "data.h5ad", tmp_path / "out.h5ad", minify=True)
    assert ours.X.nnz == 0
    minified = kind.load(folder / name, ours, accelerator="cpu")
    assert minified.minified_data_type == "latent_posterior_parameters"
    results = []
    for model in (minified, models[name]):
        torch.manual_seed(0)
        results.append(
            [
                *model.get_latent_representation(return_dist=True),
                model.get_from_registry(model.adata, "batch"),
            ]
        )
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)
    sizes = models[name].get_from_registry(models[name].adata, "X").sum(axis=1).A1
    np.testing.assert_allclose(
        minified.get_normalized_expression(library_size="latent").sum(axis=1), sizes, rtol=1e-4
    )


@pytest.mark.parametrize("ranks", [3, (1, 2)])
def test_results_do_not_depend_on_ranks_or_packing(ranks, saved, tmp_path, request):
    if isinstance(ranks, tuple):
        request.getfixturevalue("hosts")
    folder, _ = saved
    program.run("pack", folder / "data.h5ad", "--layer", "counts", "--out", tmp_path / "data.pack")
    one = commands.embed(
        folder / "scanvi", folder / "data.h5ad", tmp_path / "one.h5ad", normalized=True, threads=2
    )
    many = commands.embed(
        folder / "scanvi", tmp_path / "data.pack", tmp_path / "many.h5ad", ranks, normalized=True
    )
    pd.testing.assert_frame_equal(many.obs, one.obs, check_exact=True)
    np.testing.assert_array_equal(many.X, one.X)
    np.testing.assert_array_equal(many.obsm["X_scANVI"], one.obsm["X_scANVI"])


def test_a_model_from_scvi_tools_1_0(tmp_path):
    folder = inputs.real("wild/scvi-tools_SCANVI")
    adata = inputs.small_atlas(n_genes=100)
    adata.var_names = [str(i) for i in range(100)]
    adata.obs["labels"] = np.resize(["label_0", "label_1", "label_2"], adata.n_obs)
    ours = commands.embed(folder, inputs.save(adata, tmp_path / "data.h5ad"), tmp_path / "out.h5ad")
    model = scvi.model.SCANVI.load(folder, adata, accelerator="cpu")
    np.testing.assert_allclose(ours.obsm["X_scANVI"], model.get_latent_representation(), atol=1e-4)
    assert list(ours.obs["predicted_label"]) == list(model.predict())


class Touches:
    """Makes a file if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_in_a_model_is_run_and_any_protocol_or_precision_is_read(saved, tmp_path):
    folder, models = saved
    contents = torch.load(folder / "plain/model.pt", weights_only=False)
    contents["attr_dict"]["history_"] = Touches(tmp_path / "touched")
    contents["var_names"] = contents["var_names"].astype("U")
    state = contents["model_state_dict"]
    for name, value in state.items():
        if torch.is_tensor(value) and value.ndim == 2:
            state[name] = value.double().T.contiguous().T
    torch.save(contents, tmp_path / "other.pt", pickle_protocol=pickle.HIGHEST_PROTOCOL)
    ours = commands.embed(tmp_path / "other.pt", folder / "data.h5ad", tmp_path / "out.h5ad")
    np.testing.assert_allclose(ours.obsm["X_scVI"], models["plain"].get_latent_representation(), atol=1e-4)
    assert not (tmp_path / "touched").exists()


def test_what_is_not_a_usable_model_gets_one_message(saved, tmp_path):
    folder, _ = saved
    data = folder / "data.h5ad"

    def changed(name, change):
        contents = torch.load(folder / "plain/model.pt", weights_only=False)
        change(contents)
        torch.save(contents, tmp_path / name)
        return tmp_path / name

    (tmp_path / "cut.pt").write_bytes((folder / "plain/model.pt").read_bytes()[:9000])
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes/data.pkl", "not a pickle")
    cases = {
        data: "not a syncyte model",
        tmp_path: "no model.h5 or model.pt",
        tmp_path / "absent": "does not exist",
        tmp_path / "cut.pt": "cut short",
        tmp_path / "notes.zip": "pickle is damaged",
        changed("bare.pt", lambda c: c.pop("attr_dict")): "not a model saved by scvi-tools",
        changed(
            "total.pt", lambda c: c["attr_dict"]["registry_"].update(model_name="PEAKVI")
        ): '"PEAKVI" model',
        changed(
            "raw.pt",
            lambda c: c["attr_dict"]["init_params_"]["kwargs"]["kwargs"].update(log_variational=False),
        ): "log_variational",
        changed(
            "wide.pt", lambda c: c["attr_dict"]["init_params_"]["non_kwargs"].update(n_hidden=16000)
        ): "has shape",
    }
    for model, words in cases.items():
        assert words in program.refusal("embed", model, data, "--out", tmp_path / "out.h5ad")


def test_bad_data_and_options_get_one_message(saved, tmp_path):
    folder, _ = saved
    shutil.copytree(folder / "plain", tmp_path / "model")
    strange = anndata.read_h5ad(folder / "data.h5ad")
    strange.var_names = "other " + strange.var_names
    data, out = folder / "data.h5ad", ["--out", tmp_path / "out.h5ad"]
    cases = {
        "no gene is in common": [inputs.save(strange, tmp_path / "strange.h5ad"), *out],
        "needs a model and then data": out,
        "Give --normalized too": [data, "--groupby", "lane", *out],
        "not among the model's batches": [data, "--normalized", "--transform-batch", "d", *out],
        "Give a number above 0": [data, "--normalized", "--library-size", "0", *out],
        "model.pt": [data, "--overwrite", "--out", tmp_path / "model/model.pt"],
    }
    for words, arguments in cases.items():
        assert words in program.refusal("embed", tmp_path / "model", *arguments)
