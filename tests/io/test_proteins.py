"""The same proteins give the same model, wherever and however they are stored."""

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from support import formats, inputs, peer, program

QUICK = {"model": "totalvi", "max_steps": 2, "n_hidden": 8, "n_latent": 3, "threads": 1, "report": False}
IN_OBSM = {"protein_expression_obsm_key": "protein"}


def complete():
    adata = inputs.cite_atlas(700, 30)
    return anndata.AnnData(adata.X, adata.obs[["batch"]], adata.var[[]], obsm={"protein": adata.obsm["true"]})


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proteins")
    return program.train(inputs.save(complete(), folder / "a.h5ad"), folder / "run", **QUICK, **IN_OBSM)


def names_in(run):
    with h5py.File(run.path / "model.h5") as file:
        return list(file["data/proteins/names"].asstr())


def as_array(convert):
    def write(adata, folder):
        adata.uns["names"] = adata.obsm["protein"].columns.to_numpy()
        adata.obsm["protein"] = convert(adata.obsm["protein"].to_numpy())
        return inputs.save(adata, folder / "a.h5ad"), IN_OBSM | {"protein_names_uns_key": "names"}

    return write


def as_modality(rows, **options):
    def write(adata, folder):
        proteins = anndata.AnnData(adata.obsm.pop("protein").iloc[rows].astype("f4"))
        if options:
            proteins.layers["counts"], proteins.X = proteins.X, np.log1p(proteins.X)
        mudata.MuData({"rna": adata, "prot": proteins}).write(folder / "a.h5mu")
        return folder / "a.h5mu", {"protein_modality": "prot", **options}

    return write


def as_features(write_matrix):
    def write(adata, folder, monkeypatch):
        table = adata.obsm["protein"]
        counts = scipy.sparse.hstack([table.iloc[:, :5], adata.X, table.iloc[:, 5:]], "csr", "i4")
        names = np.array([*table.columns[:5], *adata.var_names, *table.columns[5:]], object)
        types = np.where(np.isin(names, table.columns), "Antibody Capture", "Gene Expression").astype(object)
        monkeypatch.setattr(formats, "with_antibodies", lambda _: (counts, names, types))
        return write_matrix(adata, folder / "features")

    return write


def as_two_files(adata, folder):
    second = adata[300:].copy()
    second.obsm["protein"] = second.obsm["protein"].iloc[:, ::-1]
    return [
        inputs.save(adata[:300].copy(), folder / "a.h5ad"),
        inputs.save(second, folder / "b.h5ad"),
    ], IN_OBSM


FORMS = {
    "dense": as_array(np.asarray),
    "csr": as_array(scipy.sparse.csr_matrix),
    "csc": as_array(scipy.sparse.csc_matrix),
    "zarr": lambda adata, folder: (formats.zarr_store(adata, folder / "a.zarr"), IN_OBSM),
    "modality": as_modality(slice(None)),
    "modality in another order": as_modality(np.random.default_rng(0).permutation(700)),
    "layer of a modality": as_modality(slice(None), protein_layer="counts"),
    "two files": as_two_files,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_latent(form, expected, tmp_path):
    data, options = FORMS[form](complete(), tmp_path)
    run = program.train(data, tmp_path / "run", **QUICK, **options)
    np.testing.assert_array_equal(run.latent, expected.latent)
    assert names_in(run) == names_in(expected)


@pytest.mark.parametrize("write", [formats.tenx_v3, formats.matrix_market])
def test_antibody_capture_features(write, expected, tmp_path, monkeypatch):
    run = program.train(as_features(write)(complete(), tmp_path, monkeypatch), tmp_path / "run", **QUICK)
    np.testing.assert_array_equal(run.latent, expected.latent)
    assert "left out" not in run.stdout


def test_every_way_of_lacking_a_protein_is_alike(tmp_path):
    """Zeros all through a batch, NaN, an input without the protein, and a modality without the cell."""
    adata = complete()
    adata.obs["batch"] = pd.Categorical(list(adata.obs["batch"]))
    adata = adata[np.argsort(adata.obs["batch"].cat.codes, kind="stable")].copy()
    table, batch = adata.obsm["protein"].astype(float), adata.obs["batch"]
    table.loc[batch == "b", table.columns[8:]] = table.loc[batch == "c"] = np.nan
    latents = []
    for name in ["zeros", "nan", "inputs", "modality"]:
        (folder := tmp_path / name).mkdir()
        adata.obsm["protein"] = table.fillna(0) if name == "zeros" else table
        data, options = inputs.save(adata, folder / "all.h5ad"), IN_OBSM
        if name == "modality":
            data, options = as_modality((batch != "c").to_numpy())(adata.copy(), folder)
        if name == "inputs":
            parts = {each: adata[batch == each].copy() for each in "abc"}
            parts["b"].obsm["protein"] = parts["b"].obsm["protein"].dropna(axis=1)
            del parts["c"].obsm["protein"]
            data = [inputs.save(part, folder / f"{each}.h5ad") for each, part in parts.items()]
        run = program.train(data, folder / "run", batch_key="batch", ranks=2, **QUICK, **options)
        assert run.facts["adversarial_classifier"]
        latents.append(run.latent)
    assert all(np.array_equal(latent, latents[0]) for latent in latents)
    assert (
        "tells the panels apart"
        in program.train(tmp_path / "nan/all.h5ad", tmp_path / "r", **QUICK, **IN_OBSM).stderr
    )


def test_chosen_cells_keep_their_proteins(tmp_path):
    adata = complete()
    chosen = program.train(
        inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "a", cells="batch == 'a'", **QUICK, **IN_OBSM
    )
    alone = inputs.save(adata[adata.obs["batch"] == "a"].copy(), tmp_path / "b.h5ad")
    np.testing.assert_array_equal(
        chosen.latent, program.train(alone, tmp_path / "b", **QUICK, **IN_OBSM).latent
    )


def test_two_bytes_hold_a_count_unless_one_is_too_large(expected, tmp_path):
    adata = complete()
    adata.obsm["protein"].iloc[650, 3] = 65535
    run = program.train(
        inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "run", ranks=2, **QUICK, **IN_OBSM
    )
    assert (expected.facts["column_bytes"], run.facts["column_bytes"]) == (700 * 12 * 2, 700 * 12 * 4)
    np.testing.assert_allclose(run.latent, peer.load(run, adata).get_latent_representation(), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda table: table, {}, "--protein-expression-obsm-key the array that has them, among protein"),
        (lambda table: table, {"protein_expression_obsm_key": "adt"}, 'no obsm["adt"]'),
        (np.log1p, IN_OBSM, "--allow-non-counts"),
        (lambda table: table - 20, IN_OBSM, "before CLR, dsb"),
        (lambda table: table * 0, IN_OBSM, "no cell has a count"),
        (lambda table: table.assign(donor="a"), IN_OBSM, '"donor" of obsm["protein"] holds text'),
        (pd.DataFrame.to_numpy, IN_OBSM | {"protein_names_uns_key": "names"}, 'uns["names"]'),
        (lambda table: np.ones((700, 5001), "i1"), IN_OBSM, "the limit is 5,000"),
    ],
)
def test_what_is_not_counts_of_proteins_is_refused(change, options, named, tmp_path):
    adata = complete()
    adata.obsm["protein"] = change(adata.obsm["protein"])
    flags = program.flags(out=tmp_path / "run", **QUICK, **options)
    assert named in program.refusal("train", inputs.save(adata, tmp_path / "a.h5ad"), *flags, ranks=2)
    assert not (tmp_path / "run").exists()


def test_proteins_that_cannot_be_matched_are_refused(expected, tmp_path):
    adata = complete()
    named = inputs.save(adata, tmp_path / "named.h5ad")
    adata.obsm["protein"] = adata.obsm["protein"].add_suffix("_TotalSeqB")
    message = program.refusal(
        "embed", expected.path, inputs.save(adata, tmp_path / "other.h5ad"), "--out", tmp_path / "e.h5ad"
    )
    assert "none of the model's proteins" in message
    adata.obsm["protein"] = adata.obsm["protein"].to_numpy()
    flags = program.flags(out=tmp_path / "run", **QUICK, **IN_OBSM)
    assert "does not name its proteins" in program.refusal(
        "train", named, inputs.save(adata, tmp_path / "bare.h5ad"), *flags
    )
