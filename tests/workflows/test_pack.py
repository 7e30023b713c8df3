"""Packed files, and what inspect says of any file."""

import shutil
import struct
import zlib

import anndata
import numpy as np
import pytest

from support import inputs, program

OPTIONS = {"max_epochs": 2, "batch_key": "batch", "blocks_per_step": 2, "threads": 1}


@pytest.fixture
def packed(small, tmp_path):
    program.run("pack", small, "--out", tmp_path / "small.pack", ranks=2)
    return tmp_path / "small.pack"


@pytest.mark.parametrize("options", [{}, {"gene_mask": "chosen"}, {"seed": 3}])
def test_a_packed_file_trains_the_model_of_its_source(options, small, packed, tmp_path):
    expected = program.train(small, tmp_path / "a", **OPTIONS | options)
    run = program.train(packed, tmp_path / "b", **OPTIONS | options)
    np.testing.assert_array_equal(run.latent, expected.latent)
    assert run.adata.obs.equals(expected.adata.obs)


def test_packing_does_not_depend_on_ranks_or_memory(atlas, tmp_path):
    program.run("pack", atlas, "--out", tmp_path / "a")
    program.run("pack", atlas, "--out", tmp_path / "b", "--max-memory=12M", ranks=3)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_inspect_counts_as_scipy_does(adata, small, packed):
    for path in [small, packed]:
        for options, counts in [({}, adata.X), ({"gene_mask": "chosen"}, adata[:, adata.var["chosen"]].X)]:
            facts = program.inspect(path, **options)
            found = [facts[name] for name in ["cells", "genes", "nonzeros", "total_counts"]]
            assert found == [*counts.shape, counts.nnz, counts.sum()]
    assert facts["obs"][0].items() >= {"name": "batch", "kind": "categorical", "categories": 4}.items()


@pytest.mark.parametrize("source", ["vangalen2019_aml.h5ad", "brain"])
def test_the_store_takes_at_most_1_35_bytes_a_nonzero(source, tmp_path):
    path = program.simulate(tmp_path / "data.h5ad", cells=20000) if source == "brain" else inputs.real(source)
    facts = program.train(path, tmp_path / "run", max_steps=1).facts
    assert facts["store_bytes"] <= 1.35 * facts["nonzeros"]
    assert facts["store_bytes"] == pytest.approx(program.inspect(path)["store_bytes"], rel=0.01)


@pytest.mark.parametrize("placement", ["replicate", "stream"])
def test_damage_anywhere_is_refused_by_name(placement, packed, tmp_path):
    whole = packed.read_bytes()
    first_page, last_section = struct.unpack_from("<q", whole, 32)[0], struct.unpack_from("<q", whole, 48)[0]
    places = [20, 600, first_page - 1, first_page + 5, last_section - 5, last_section + 5, len(whole) - 1]
    variants = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places] + [
        whole[:100],
        whole[:-1],
    ]
    for i, contents in enumerate(variants):
        packed.write_bytes(contents)
        message = program.refusal(
            "train", packed, "--out", tmp_path / "run", "--placement", placement, ranks=1 + i % 2
        )
        assert "small.pack is a damaged packed" in message or "small.pack is a truncated packed" in message
        assert not (tmp_path / "run").exists()


def test_a_newer_version_is_refused_by_name(packed, tmp_path):
    whole = bytearray(packed.read_bytes())
    struct.pack_into("<q", whole, 16, 2)
    struct.pack_into("<I", whole, 508, zlib.crc32(whole[:508]))
    packed.write_bytes(whole)
    assert "small.pack is a packed file of format version 2" in program.refusal("inspect", packed)


def test_the_input_is_never_the_output(small, tmp_path):
    path = shutil.copy(small, tmp_path)
    assert "is the input" in program.refusal("pack", path, "--out", path, "--overwrite")
    assert anndata.read_h5ad(path).n_obs == 600
