"""With K given, ranks, threads, nodes and placements do not change the model."""

import numpy as np
import pytest
import scipy.sparse

from support import inputs, program
from support.program import train

OPTIONS = {
    **inputs.BRAIN,
    "max_epochs": 2,
    "blocks_per_step": 4,
    "batch_size": 64,
    "n_hidden": 32,
    "threads": 1,
}
# What an atlas of billions of nonzeros meets at 1 GiB.
SMALL_LIMITS = {"SYNCYTE_MAX_MESSAGE_BYTES": "3000", "SYNCYTE_MAX_WINDOW_BYTES": "30000"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return program.simulate(tmp_path_factory.mktemp("data") / "data.h5ad", cells=3001, genes=300, gzip=True)


@pytest.fixture(scope="module")
def alone(data):
    return train(data, data.parent / "alone", **OPTIONS)


@pytest.mark.parametrize(
    "layout",
    [
        {"ranks": 2},
        {"ranks": 3},
        {"ranks": 4, "placement": "shard"},
        {"ranks": 5},
        {"threads": 3},
        {"ranks": 2, "engine": "torch"},
    ],
)
def test_one_node(layout, data, alone, tmp_path):
    train(data, tmp_path / "run", env=SMALL_LIMITS, **OPTIONS | layout).assert_matches(alone)


@pytest.mark.parametrize("placement", ["replicate", "shard"])
@pytest.mark.parametrize("ranks", [(2, 2), (1, 3), (2, 1, 2)])
def test_several_nodes(ranks, placement, hosts, data, alone, tmp_path):
    run = train(data, tmp_path / "run", ranks=ranks, env=SMALL_LIMITS, placement=placement, **OPTIONS)
    assert run.facts["nodes"] == len(ranks)
    assert set(run.by_rank("read_method")) == {"mpi-io"}
    # Nothing from MPI or HDF5, and no warning twice.
    lines = run.stderr.splitlines()
    assert all(line.startswith("syncyte: warning: ") for line in lines)
    assert len(set(lines)) == len(lines)
    run.assert_matches(alone)


def test_streaming_on_any_layout(hosts, data, tmp_path):
    # With seed 0, one unit's input to ReLU is within rounding of zero in the third step, and the runs part.
    options = OPTIONS | {"placement": "stream", "seed": 1}
    expected = train(data, tmp_path / "alone", **options)
    train(data, tmp_path / "run", ranks=(2, 1), **options).assert_matches(expected)
    assert not list(tmp_path.glob("*/.*"))


@pytest.mark.parametrize("share_empty", [0.02, 0.8])
def test_shards_of_a_file_with_empty_cells(share_empty, hosts, tmp_path):
    adata = inputs.small_atlas(3000)
    adata.X = scipy.sparse.csr_matrix(
        adata.X.multiply(np.random.default_rng(0).random((3000, 1)) > share_empty)
    )
    path = inputs.save(adata, tmp_path / "data.h5ad")
    options = {"max_epochs": 1, "blocks_per_step": 3}
    shards, copies = (
        train(path, tmp_path / placement, ranks=(1, 2), placement=placement, **options)
        for placement in ["shard", "replicate"]
    )
    np.testing.assert_array_equal(shards.latent, copies.latent)
    assert shards.adata.obs.equals(copies.adata.obs)


def test_only_touched_rows_of_a_large_table_are_sent(hosts, tmp_path):
    path = program.simulate(tmp_path / "data.h5ad", cells=6000, genes=100, batches=3000)
    options = {
        "batch_key": "batch",
        "dispersion": "gene-batch",
        "max_steps": 10,
        "blocks_per_step": 3,
        "batch_size": 32,
    }
    run = train(path, tmp_path / "run", ranks=(2, 1), **options)
    run.assert_matches(train(path, tmp_path / "alone", **options))
    assert 0 < run.by_rank("bytes_sent")[0] < 0.15 * 10 * 4 * run.facts["weights"]


def test_nodes_read_the_counts_once_and_shards_are_halves(hosts, atlas, tmp_path):
    whole = train(atlas, tmp_path / "whole", ranks=(2, 2), max_steps=1, placement="replicate")
    halves = train(atlas, tmp_path / "halves", ranks=(2, 2), max_steps=1, placement="shard")
    for run in [whole, halves]:
        # The file's size includes obs; the survey and the chunks on slabs' edges are read twice.
        assert 0.8 < sum(run.by_rank("bytes_read")) / atlas.stat().st_size < 1.1
        assert min(run.by_rank("bytes_read")) > 0.8 * max(run.by_rank("bytes_read"))
    offsets = 8 * whole.facts["cells"]
    for held in halves.by_rank("node_store_bytes"):
        assert held - offsets == pytest.approx((whole.facts["store_bytes"] - offsets) / 2, rel=0.02)


def test_bad_input_on_several_nodes(hosts, data, tmp_path):
    assert "no column" in program.refusal(
        "train", data, "--batch-key=donor", "--out", tmp_path / "run", ranks=(1, 2)
    )
