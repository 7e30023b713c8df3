"""totalVI through every command, against scvi-tools on the same model."""

import shutil

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import scvi
import torch

import syncyte
from support import commands, inputs, peer, program

TOTALVI = {"model": "totalvi", "protein_expression_obsm_key": "protein", "batch_key": "batch"}
SMALL = {"n_hidden": 32, "n_latent": 5}


@pytest.fixture(scope="module")
def cite(tmp_path_factory):
    return inputs.save(inputs.cite_atlas(), tmp_path_factory.mktemp("cite") / "cite.h5ad")


@pytest.fixture(scope="module")
def run(cite):
    return program.train(cite, cite.parent / "run", ranks=2, **TOTALVI, **SMALL)


@pytest.fixture
def at_the_means(monkeypatch):
    monkeypatch.setattr(torch.distributions.Normal, "rsample", lambda self, *_: self.loc)


def test_scvi_tools_gives_the_same_latent_and_proteins(run, cite, tmp_path, at_the_means):
    adata = inputs.cite_atlas()
    model = peer.load(run, adata)
    np.testing.assert_allclose(run.latent, model.get_latent_representation(), atol=1e-4)
    ours = commands.embed(run, cite, tmp_path / "out.h5ad", 2, n_samples=0, normalized=True)
    assert list(ours.uns["protein_names"]) == list(adata.obsm["protein"].columns)
    assert ours.uns["syncyte"]["data_identity"] == run.facts["data_identity"]
    np.testing.assert_allclose(ours.obsm["X_totalVI"], run.latent, atol=1e-5)
    np.testing.assert_allclose(ours.X, model.get_normalized_expression()[0], rtol=1e-4)

    # A protein that a batch lacks is decoded as in "c", which has them all.
    is_measured = adata.obsm["protein"].groupby(adata.obs["batch"], observed=True).transform("sum") > 0
    for key, decode in {
        "denoised_protein": lambda **how: model.get_normalized_expression(**how)[1],
        "protein_foreground_probability": model.get_protein_foreground_probability,
    }.items():
        expected = decode().where(is_measured, decode(transform_batch="c"))
        # scvi-tools takes the foreground's chance as 1 - x, which is exact only to 1e-7 of its largest value.
        np.testing.assert_allclose(ours.obsm[key], expected, rtol=1e-4, atol=2e-7 * expected.max(axis=None))


def test_many_samples_give_the_mean_of_scvi_tools(run, cite, tmp_path):
    options = {"n_samples": 200, "transform_batch": "c"}
    ours = commands.embed(run, cite, tmp_path / "out.h5ad", **options)
    theirs = peer.load(run, inputs.cite_atlas()).get_normalized_expression(**options)[1]
    np.testing.assert_allclose(ours.obsm["denoised_protein"].mean(0), theirs.mean(0), rtol=0.02)

    means = commands.embed(run, cite, tmp_path / "means.h5ad", normalized=True, groupby="sick", **options)
    expected = pd.DataFrame(ours.obsm["denoised_protein"]).groupby(ours.obs["sick"].to_numpy()).mean()
    np.testing.assert_allclose(means.obsm["denoised_protein"], expected, rtol=1e-4)


def imputation(embedded, adata):
    true = np.log1p(adata.obsm["true"].to_numpy())
    ours = np.log1p(embedded.obsm["denoised_protein"])
    return np.mean([np.corrcoef(true[:, p], ours[:, p])[0, 1] for p in range(12)])


def test_proteins_that_were_not_measured_are_imputed(run, cite, tmp_path):
    adata = inputs.cite_atlas()
    lacks_all = (adata.obs["batch"] == "b").to_numpy()
    ours = commands.embed(run, cite, tmp_path / "out.h5ad")
    assert imputation(ours[lacks_all], adata[lacks_all]) > 0.8


def test_de_is_scvi_tools(tmp_path):
    adata = inputs.cite_atlas()
    options = TOTALVI | {"protein_expression_obsm_key": "true"}
    data = inputs.save(adata, tmp_path / "data.h5ad")
    run = program.train(data, tmp_path / "run", max_epochs=30, report=False, **options, **SMALL)
    groups = {"groupby": "cell_type", "group1": ["type 1"]}
    ours = commands.de(run, data, tmp_path / "de.csv", **groups).sort_index()
    model, theirs = peer.load(run, adata), []
    for seed in range(3):
        scvi.settings.seed = seed
        theirs.append(model.differential_expression(silent=True, **groups).sort_index())
    assert (list(ours.columns), list(ours.index)) == (list(theirs[0].columns), list(theirs[0].index))
    raw = [name for name in ours if name.startswith(("raw", "non_zeros", "pseudocounts"))]
    np.testing.assert_allclose(ours[raw], theirs[0][raw], rtol=1e-4)
    for rows in (ours.index.str.endswith("_protein"), ours.index.str.startswith("gene")):
        for column in ["proba_de", "scale1", "scale2", "lfc_mean", "lfc_median", "lfc_std"]:
            to_theirs = np.mean([(ours[column] - other[column])[rows].abs().mean() for other in theirs])
            among = [(a[column] - b[column])[rows].abs().mean() for a in theirs for b in theirs if a is not b]
            assert to_theirs <= 2 * np.mean(among), column
    assert "proba_m1" in commands.de(run, data, tmp_path / "vanilla.csv", mode="vanilla", **groups)


@pytest.mark.parametrize("has_proteins", [True, False])
def test_a_query_is_mapped_with_or_without_proteins(has_proteins, run, cite, tmp_path):
    query = inputs.cite_atlas()[::2].copy()
    query.obs["batch"] = "new"
    query.obsm["protein"] = query.obsm["true"].iloc[:, ::-1]
    path = inputs.save(
        query if has_proteins else anndata.AnnData(query.X, query.obs, query.var), tmp_path / "q.h5ad"
    )
    mapped = commands.map_query(
        run, path, tmp_path / "mapped", reference_latent=run.path, labels_key="cell_type"
    )
    assert mapped.facts["adversarial_classifier"] != has_proteins
    assert ("not measured" in mapped.stderr) != has_proteins
    assert (mapped.adata.obs["transferred_label"] == query.obs["cell_type"]).mean() > 0.9
    assert imputation(commands.embed(mapped, path, tmp_path / "q_out.h5ad"), query) > 0.8
    reference = commands.embed(mapped, cite, tmp_path / "reference.h5ad")
    np.testing.assert_allclose(reference.obsm["X_totalVI"], run.latent, atol=1e-5)

    query.obsm["protein"] = query.obsm["true"] * has_proteins
    theirs = scvi.model.TOTALVI.load(mapped.path, query, accelerator="cpu")
    np.testing.assert_allclose(mapped.latent, theirs.get_latent_representation(), atol=1e-4)


def test_mapping_moves_the_weights_that_scvi_tools_trains(run, tmp_path):
    query = inputs.cite_atlas(200)
    query.obs["batch"] = "new"
    path = inputs.save(query, tmp_path / "query.h5ad")
    before, after = (
        peer.state(commands.map_query(run, path, tmp_path / str(lr), max_steps=2, lr=lr, report=False))
        for lr in (1e-20, 0.01)
    )
    theirs = scvi.model.TOTALVI.load_query_data(query, str(run.path), accelerator="cpu")
    start = {name: value.clone() for name, value in theirs.module.named_parameters()}
    peer.train(theirs, max_epochs=3, plan_kwargs={"weight_decay": 0})
    moved = {name for name, value in after.items() if not torch.allclose(value, before[name], 0, 1e-9)}
    assert moved == {name for name, value in theirs.module.named_parameters() if not value.equal(start[name])}


def test_models_that_scvi_tools_saved_go_on(cite, tmp_path, at_the_means):
    adata = inputs.cite_atlas()
    peer.train(peer.new_model(adata, **TOTALVI, **SMALL), max_epochs=1).save(tmp_path / "obsm")
    both = mudata.MuData({"rna": inputs.small_atlas(), "adt": anndata.AnnData(adata.obsm["protein"])})
    both.write(tmp_path / "cite.h5mu")
    scvi.model.TOTALVI.setup_mudata(
        both, batch_key="batch", modalities={"rna_layer": "rna", "protein_layer": "adt", "batch_key": "rna"}
    )
    peer.train(scvi.model.TOTALVI(both, **SMALL, gene_dispersion="gene-batch"), max_epochs=1).save(
        tmp_path / "mudata"
    )
    for name, data, held in [("obsm", cite, adata), ("mudata", tmp_path / "cite.h5mu", both)]:
        model = scvi.model.TOTALVI.load(tmp_path / name, held, accelerator="cpu")
        ours = commands.embed(tmp_path / name, data, tmp_path / f"{name}.h5ad", n_samples=0)
        np.testing.assert_allclose(ours.obsm["X_totalVI"], model.get_latent_representation(), atol=1e-4)
        expected = model.get_normalized_expression(transform_batch="c")[1][adata.obs["batch"] == "b"]
        np.testing.assert_allclose(ours[expected.index].obsm["denoised_protein"], expected, rtol=1e-3)

    further = syncyte.train(adata, init_from=tmp_path / "obsm", max_epochs=1, report=False)
    again = further.to_scvi(adata, accelerator="cpu")
    np.testing.assert_allclose(further.latent, again.get_latent_representation(), atol=1e-4)

    scvi.model.TOTALVI.setup_anndata(adata, "protein", batch_key="batch", panel_key="lane")
    peer.train(scvi.model.TOTALVI(adata, **SMALL), max_epochs=1).save(tmp_path / "panels")
    assert '"panel_key"' in program.refusal("embed", tmp_path / "panels", cite, "--out", tmp_path / "no.h5ad")


def test_python_takes_the_proteins_of_an_anndata(run, tmp_path):
    adata = inputs.cite_atlas()
    shutil.copy(run.path / "model.pt", tmp_path)
    for model in (run.path, tmp_path):
        np.testing.assert_allclose(syncyte.embed(model, adata).latent, run.latent, atol=1e-5)
    adata.obsm["protein"] = adata.obsm["protein"].rename(columns={"CD0": "PD-1/CD279"})
    own = syncyte.train(adata, **TOTALVI, **SMALL, max_epochs=1, report=False)
    assert list(syncyte.embed(own, adata).denoised_protein.columns) == list(adata.obsm["protein"].columns)
    assert syncyte.cluster(own, report=False).summary["use_rep"] == "X_totalVI"


def test_ranks_placement_and_a_stop_change_nothing(cite, tmp_path):
    options = TOTALVI | SMALL | {"max_epochs": 3, "blocks_per_step": 2, "batch_size": 32, "report": False}
    plain = program.train(cite, tmp_path / "plain", threads=1, **options)
    program.train(cite, tmp_path / "ranks", ranks=2, **options).assert_matches(plain)
    program.train(cite, tmp_path / "stopped", max_time="0s", status=75, threads=1, **options)
    changed = inputs.cite_atlas()
    changed.obsm["protein"].iloc[5, 7] += 1
    words = ["train", inputs.save(changed, tmp_path / "changed.h5ad"), *program.flags(**options), "--resume"]
    assert "digest of the counts" in program.refusal(*words, "--out", tmp_path / "stopped")
    resumed = program.train(cite, tmp_path / "stopped", resume=True, threads=1, **options)
    np.testing.assert_array_equal(resumed.latent, plain.latent)
    streamed = program.train(cite, tmp_path / "streamed", placement="stream", **options)
    np.testing.assert_allclose(
        streamed.latent, commands.embed(streamed, cite, tmp_path / "e.h5ad").obsm["X_totalVI"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n_layers": 2}, "--n-layers-encoder"),
        ({"dispersion": "gene-cell"}, "gene-batch"),
        ({"gene_likelihood": "poisson"}, "nb or zinb"),
        ({"batch_representation": "embedding"}, "--batch-representation"),
        ({"model": "scvi"}, "--model totalvi"),
        ({"model": "solo"}, "totalvi"),
    ],
)
def test_what_it_lacks_is_refused(options, named, cite, tmp_path):
    assert named in program.refusal("train", cite, *program.flags(**TOTALVI | options, out=tmp_path / "run"))


def test_what_it_cannot_do_is_refused(run, cite, small, tmp_path):
    out = ["--out", tmp_path / "out.h5ad"]
    assert "totalVI" in program.refusal("annotate", run.path, cite, "--labels-key=cell_type", *out)
    assert "totalVI" in program.refusal("doublets", run.path, cite, *out)
    assert "--minify" in program.refusal("embed", run.path, cite, "--minify", *out)
    assert "was trained with those" in program.run("embed", run.path, small, *out, status=2).stderr
    proposed = program.inspect(cite, **TOTALVI, n_layers_encoder=3)
    assert "--protein-expression-obsm-key protein --model totalvi --n-layers-encoder 3" in proposed["command"]
    assert proposed["data_identity"] == run.facts["data_identity"]
