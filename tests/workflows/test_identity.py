"""A result knows what it came from, and a command checks that before it combines two things."""

import json
import os
import shutil
import zlib

import anndata
import h5py
import numpy as np
import pytest
import torch

from support import commands, inputs, program
from support.choosing import write_parts
from support.inputs import save
from support.program import train

QUICK = {"max_steps": 2, "n_hidden": 8, "threads": 1, "report": False}


def identity_of(data, ranks=1, **options):
    data = data if isinstance(data, list) else [data]
    said = program.run("inspect", *data, "--json", *program.flags(**options), ranks=ranks).stdout
    return json.loads(said)["data_identity"]


def test_the_identity_of_data_is_not_that_of_its_file(adata, small, tmp_path):
    adata.write_zarr(tmp_path / "data.zarr")
    program.run("pack", small, "--out", tmp_path / "data.pack")
    dense = anndata.AnnData(adata.X.toarray().astype("i4"), adata.obs.iloc[:, ::-1], adata.var)
    dense.obs["lane"] = dense.obs["lane"].astype("f4")
    forms = [tmp_path / "data.zarr", tmp_path / "data.pack", save(dense, tmp_path / "dense.h5ad")]
    forms.append(write_parts([adata[:250], adata[250:, ::-1]], tmp_path))
    assert {identity_of(form, ranks=2) for form in forms} == {identity_of(small)}
    cut = save(adata[adata.obs["sick"], adata.var["chosen"]].copy(), tmp_path / "cut.h5ad")
    assert identity_of(small, cells="sick", gene_mask="chosen") == identity_of(cut)


def test_any_one_change_gives_another(adata, small, tmp_path):
    def changed(change):
        change(other := adata.copy())
        return identity_of(save(other, tmp_path / "other.h5ad"))

    def swap_two_counts(other):
        row = other.X.data[other.X.indptr[301] : other.X.indptr[302]]
        row[[row.argmin(), row.argmax()]] = row[[row.argmax(), row.argmin()]]

    changes = [
        swap_two_counts,
        lambda other: setattr(other, "X", other.X[[*range(598), 599, 598]]),
        lambda other: other.obs.rename(index={"cell7": "cell 7"}, inplace=True),
        lambda other: other.var.rename(index={"gene7": "gene 7"}, inplace=True),
        lambda other: other.obs.rename(columns={"age": "years"}, inplace=True),
        lambda other: other.obs.__setitem__("age", other.obs["age"].mask(other.obs_names == "cell9")),
        lambda other: other.obs.__setitem__("batch", other.obs["batch"].array[::-1]),
    ]
    assert len({identity_of(small), *map(changed, changes)}) == len(changes) + 1


def digest(*things):
    """As docs/reference/formats.md gives it."""
    state = 0
    for thing in things:
        number = thing if isinstance(thing, int) else len(thing) << 32 | zlib.crc32(thing)
        state = ((state ^ number) + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state


def test_it_follows_its_specification(adata, small):
    def column(values, *name):
        stored = (
            value.encode() if isinstance(value, str) else int(np.float64(value).view("u8"))
            for value in values
        )
        return sum(digest(*name, cell, digest(value)) for cell, value in enumerate(stored))

    parts = [
        column(adata.obs_names),
        digest(*(gene.encode() for gene in adata.var_names)),
        sum(column(adata.obs[name], name.encode()) for name in adata.obs),
        sum(digest(cell, row.indices.tobytes(), row.data.tobytes()) for cell, row in enumerate(adata.X)),
    ]
    assert identity_of(small) == f"{digest(*(part % 2**64 for part in parts)):016x}"


def test_every_output_has_them(small, tmp_path):
    data = identity_of(small)
    train(small, tmp_path / "run", max_time="0s", status=75, ranks=2, **QUICK)
    with h5py.File(tmp_path / "run/checkpoint.h5") as file:
        assert data in file["identity/values"].asstr()[:]
    run = train(small, tmp_path / "run", resume=True, ranks=2, **QUICK)
    both = {"data_identity": data, "model_identity": run.facts["model_identity"]}
    with h5py.File(run.path / "model.h5") as file:
        records = [run.facts, dict(file.attrs), run.adata.uns["syncyte"]]
    records.append(torch.load(run.path / "model.pt", weights_only=False)["attr_dict"]["syncyte_"])
    for name, options in [("model.h5", {"ranks": 2}), ("model.pt", {"minify": True})]:
        records.append(
            commands.embed(run.path / name, small, tmp_path / f"{name}.h5ad", **options).uns["syncyte"]
        )
    assert all(both.items() <= record.items() for record in records), records

    sums = commands.pseudobulk(small, tmp_path / "sums.h5ad", ranks=2, groupby="batch")
    assert sums.uns["syncyte"] == {"data_identity": data}
    program.run("pack", small, "--out", tmp_path / "data.pack", ranks=2)
    assert (tmp_path / "data.pack").read_bytes()[104:120].decode() == data
    said = program.run("de", run.path, small, "--groupby=sick", "--out", tmp_path / "de.csv", ranks=2).stdout
    assert f"the data {data} and the model {both['model_identity']}" in said
    assert (
        f"the data {data}."
        in program.run(
            "genes", small, "--hvg-batch-key=sick", "--out", tmp_path / "genes.csv", ranks=2
        ).stdout
    )


def test_a_packed_file_of_the_first_release_has_the_same(tmp_path):
    data = program.ROOT / "tests/data"
    run = train(data / "cells_v1.pack", tmp_path / "run", placement="stream", **QUICK)
    assert run.facts["data_identity"] == identity_of(data / "cells.h5ad")


def test_a_finished_run_is_compared_by_its_data_and_not_by_its_name(adata, tmp_path):
    adata.layers["twice"] = 2 * adata.X
    data = save(adata, tmp_path / "data.h5ad")
    manifest = tmp_path / "files.txt"
    manifest.write_text("data.h5ad\n")
    options = QUICK | {"batch_key": "batch", "resume": True}
    run = train(f"@{manifest}", tmp_path / "run", **options)
    before = {path: path.read_bytes() for path in run.path.iterdir()}

    def refusal(given=data, **other):
        return program.refusal("train", given, *program.flags(out=run.path, **options | other))

    again = train(shutil.copy(data, tmp_path / "renamed.h5ad"), run.path, ranks=2, **options)
    assert ("nothing to resume" in again.stdout, again.stderr) == (True, "")
    assert "another --max-steps" in train(data, run.path, **options | {"max_steps": 9}).stderr
    assert '--batch-key was "batch"' in refusal(batch_key="lane")
    assert "--labels-key was not given" in refusal(labels_key="cell_type")
    assert "the number of cells was 600" in refusal(cells="sick")
    assert "--train-cells was all cells" in refusal(train_cells="sick")
    assert "the list of genes was 70 genes" in refusal(n_top_genes=50)
    assert "the digest of the counts was" in refusal(layer="twice")
    assert "the digest of the cells' names was" in refusal(index_unique="-")
    manifest.write_text(f"{save(adata[::-1].copy(), tmp_path / 'other.h5ad')}\n")
    assert "the digest of the counts was" in refusal(f"@{manifest}")
    adata.obs["age"] += 1
    assert "the digest of obs was" in refusal(save(adata, data))
    assert {path: path.read_bytes() for path in run.path.iterdir()} == before


def test_a_checkpoint_knows_every_count_and_lets_other_columns_change(tmp_path):
    adata = inputs.small_atlas(5000)
    data = save(adata, tmp_path / "data.h5ad")
    train(data, tmp_path / "run", max_time="0s", status=75, **QUICK)
    other = adata.copy()
    other.X = other.X[[0, 2, 1, *range(3, 5000)]]  # neither is in the sample that the first release compared
    words = ["train", save(other, data), *program.flags(out=tmp_path / "run", resume=True, **QUICK)]
    assert "the digest of the counts was" in program.refusal(*words)
    adata.obs["later"] = 1
    assert "later" in train(save(adata, data), tmp_path / "run", resume=True, **QUICK).adata.obs


def as_of_the_first_release(run):
    """Takes out what that did not record."""
    with h5py.File(run / "latent.h5ad", "a") as file:
        del file["uns"]
    facts = json.loads((run / "run.json").read_text())
    for name in list(facts["identity"]):
        if any(words in name for words in ["digest", "identity", "rules", "--train-cells"]):
            del facts["identity"][name]
    (run / "run.json").write_text(json.dumps(facts))


def test_a_finished_run_of_the_first_release_is_compared_too(small, tmp_path):
    run = train(small, tmp_path / "run", batch_key="batch", **QUICK).path
    as_of_the_first_release(run)
    words = [
        "train",
        shutil.copy(small, tmp_path / "renamed.h5ad"),
        *program.flags(out=run, resume=True, **QUICK),
    ]
    assert "nothing to resume" in program.run(*words, "--batch-key=batch").stdout
    assert "--batch-key was" in program.refusal(*words, "--batch-key=lane")


def test_a_reference_latent_must_be_of_the_model_s_space(adata, small, tmp_path):
    options = QUICK | {"batch_key": "batch", "preset": "reference"}
    own, other = (train(small, tmp_path / f"seed{seed}", seed=seed, **options).path for seed in [0, 1])
    adata.obs["batch"] = "new"
    query = save(adata, tmp_path / "query.h5ad")

    def transfer(model, latent, status=0, **more):
        words = program.flags(
            reference_latent=latent, labels_key="cell_type", max_steps=2, report=False, **more
        )
        return program.run("map", model, query, *words, "--out", tmp_path / "mapped", status=status).stderr

    assert "the latent of another model" in transfer(own, other, status=2)
    assert transfer(own / "model.pt", own) == ""
    assert "--reference-latent was 50 neighbours" in transfer(own, own, status=2, resume=True, n_neighbors=5)
    # A mapping leaves the space as it is.
    mapped = (tmp_path / "mapped").rename(tmp_path / "first")
    assert "another model" not in transfer(mapped, own) + transfer(own, mapped, overwrite=True)

    for run in [own, other]:
        as_of_the_first_release(run)
    assert "the latent of another model" in transfer(own, other, status=2, overwrite=True)
    assert transfer(own, own, overwrite=True) == ""
    assert "does not say which model" in transfer(
        own, shutil.copy(other / "latent.h5ad", tmp_path), overwrite=True
    )


@pytest.fixture
def with_raw(adata, tmp_path):
    """Whole numbers in both, and the counts in raw."""
    both = anndata.AnnData(adata.X.sign(), adata.obs, adata.var)
    both.raw = adata
    return save(both, tmp_path / "both.h5ad")


def test_a_model_remembers_raw(with_raw, adata, small, tmp_path):
    run = train(with_raw, tmp_path / "run", use_raw=True, **QUICK)

    def latent(model, data, **options):
        return commands.embed(model, data, tmp_path / "out.h5ad", overwrite=True, **options).obsm["X_scVI"]

    for name in ["model.h5", "model.pt"]:
        np.testing.assert_allclose(
            latent(shutil.copy(run.path / name, tmp_path), with_raw), run.latent, atol=1e-5
        )
    labelled = commands.annotate(run, with_raw, tmp_path / "labelled", labels_key="cell_type", max_steps=1)
    assert labelled.facts["total_counts"] == adata.X.sum()
    # Other files keep their counts in X, with no raw or with a normalised one.
    np.testing.assert_allclose(latent(run, small), run.latent, atol=1e-5)
    adata.raw = anndata.AnnData(adata.X.log1p(), var=adata.var)
    np.testing.assert_allclose(latent(run, save(adata, tmp_path / "usual.h5ad")), run.latent, atol=1e-5)
    assert np.abs(latent(run, with_raw, layer="X") - run.latent).max() > 0.01


def test_a_model_of_the_first_release_has_that_in_run_json(tmp_path):
    data = program.ROOT / "tests/data"
    adata = anndata.read_h5ad(data / "cells.h5ad")
    adata.X = adata.X.ceil()
    both = anndata.AnnData(adata.X.sign(), adata.obs, adata.var)
    both.raw = adata
    os.mkdir(tmp_path / "run")
    shutil.copy(data / "model_v1.h5", tmp_path / "run/model.h5")
    expected = commands.embed(tmp_path / "run", save(adata, tmp_path / "x.h5ad"), tmp_path / "expected.h5ad")
    (tmp_path / "run/run.json").write_text('{"options": {"use_raw": true}}')
    found = commands.embed(tmp_path / "run", save(both, tmp_path / "both.h5ad"), tmp_path / "found.h5ad")
    np.testing.assert_array_equal(found.obsm["X_scVI"], expected.obsm["X_scVI"])
