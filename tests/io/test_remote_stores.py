"""How a zarr store at an address is fetched: ahead, once, and by the rank that needs it."""

import collections
import itertools
import json

import anndata
import numpy as np
import pytest
import zarr

from support import faults, formats, program, servers

LAYOUTS = {
    "sharded": {"chunks": (20_000,), "shards": (800_000,)},
    "plain": {"chunks": (100_000,), "shards": None},
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Stores of some megabytes, with no compression."""
    folder = tmp_path_factory.mktemp("stores")
    adata = anndata.read_h5ad(
        program.simulate(folder / "cells.h5ad", cells=12_000, genes=500, nonzeros_per_cell=200)
    )
    for name, how in LAYOUTS.items():
        formats.zarr_store(adata, folder / name, is_consolidated=name == "sharded", compressors=None, **how)
    return folder


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    servers.isolate(monkeypatch, tmp_path)


def packed(data, out, **how):
    """Three passes over the counts."""
    program.run("pack", data, "--min-genes=1", "--n-top-genes=300", "--overwrite", "--out", out, **how)
    return program.inspect(out)["data_identity"]


def fetches(server):
    """Without the last look at each object, which takes one byte."""
    return [request for request in server.log if request.size > 1]


@pytest.mark.parametrize("name", [*LAYOUTS, "cells.h5ad"])
def test_every_byte_is_fetched_once_on_a_node_with_many_requests_in_flight(name, stores, tmp_path):
    with servers.Mock(servers.serving(stores, delay=0.01)) as server:
        found = packed(f"{server.origin}/{name}?signature=1", tmp_path / "out", ranks=3)
    assert found == packed(stores / name, tmp_path / "out")
    times = collections.Counter((request.path, request.headers["Range"]) for request in fetches(server))
    assert max(times.values()) == 1
    assert all(request.path.endswith("?signature=1") for request in server.log)
    of_counts = [request for request in fetches(server) if "/X/" in request.path or name == "cells.h5ad"]
    assert (
        max(sum(other.time <= request.time < other.end for other in of_counts) for request in of_counts) > 3
    )


def test_with_no_room_the_result_is_the_same(stores, hosts, tmp_path):
    (tmp_path / "disk").mkdir()
    with servers.Mock(servers.serving(stores)) as server:
        words = [
            "pseudobulk",
            f"{server.origin}/sharded",
            "--groupby=batch",
            "--min-genes=1",
            "--scratch",
            tmp_path / "disk",
        ]
        program.run(
            *words,
            "--out",
            tmp_path / "sums.h5ad",
            ranks=2,
            prefix=faults.with_tmpfs(tmp_path / "disk", "3m"),
        )
    expected = anndata.read_h5ad(stores / "cells.h5ad").X.sum(0, dtype=float).A1
    np.testing.assert_array_equal(np.ravel(anndata.read_h5ad(tmp_path / "sums.h5ad").X.sum(0)), expected)


def test_ranks_that_share_no_scratch_folder_fetch_only_their_own_cells(stores, tmp_path):
    """Each has a folder of its own at the same path, as on two nodes."""
    if reason := program.why_no_hosts():
        pytest.skip(f"mounts cannot be made here: {reason}")
    (tmp_path / "disk").mkdir()
    with servers.Mock(servers.serving(stores)) as server:
        words = [
            "genes",
            f"{server.origin}/plain",
            "--min-genes=1",
            "--scratch",
            tmp_path / "disk",
            "--out",
            tmp_path / "out",
        ]
        launch = [program.BIN / "mpirun", "-np", "2", *faults.with_tmpfs(tmp_path / "disk", "100m")]
        program.run(*words, prefix=[str(word) for word in launch])
    times = collections.Counter(request.path for request in fetches(server) if "/X/indices/c" in request.path)
    assert len(times) > 20
    # Both look at the first chunk, and need the one where their shares meet.
    assert 1 <= sum(times.values()) - len(times) <= 3


def test_a_chunk_that_is_replaced_in_mid_read_is_noticed(adata, tmp_path):
    store = formats.zarr_store(adata, tmp_path / "store")
    serve = servers.serving(tmp_path)

    def answer(request):
        reply = serve(request)
        if "X/data/c" in request.path:
            (store / "X/data/c/0").touch()
        return reply

    with servers.Mock(answer) as server:
        assert "X/data/c/0 changed while it was read" in program.refusal("inspect", f"{server.origin}/store")


def test_layers_and_datasets_are_found_where_nothing_is_listed(adata, tmp_path):
    adata.obs = adata.obs[["batch"]]
    adata.layers["ambient"] = 3 * adata.X
    for number in [0, 1, 40]:
        formats.zarr_store(
            adata[number::50].copy(), tmp_path / f"all/dataset_{number}", 2, is_consolidated=False
        )
    with servers.Mock(servers.serving(tmp_path)) as server:
        result = program.run("inspect", f"{server.origin}/all", "--layer=ambient", "--json")
    assert (
        json.loads(result.stdout)["data_identity"]
        == program.inspect(tmp_path / "all", layer="ambient")["data_identity"]
    )
    assert "has no dataset_2" in result.stderr


def test_a_server_that_denies_what_is_absent(adata, tmp_path):
    """S3 does, unless the bucket may be listed. A chunk that is denied must not pass for zeros."""
    adata.obs = adata.obs[["lane"]]
    with zarr.config.set({"array.write_empty_chunks": True}):
        store = formats.zarr_store(adata, tmp_path / "store", 2, is_consolidated=False)
    serve = servers.serving(tmp_path)
    with servers.Mock(
        lambda request: reply if (reply := serve(request))[0] != 404 else (403, {}, b"")
    ) as server:
        assert (
            program.inspect(f"{server.origin}/store")["data_identity"]
            == program.inspect(store)["data_identity"]
        )
        (store / "obs/lane/0").unlink()
        assert "unless the bucket may be listed" in program.refusal("inspect", f"{server.origin}/store/")


def test_a_busy_server_gets_the_pause_that_it_asks_for(small):
    serve, turn = servers.serving(small.parent), itertools.count()

    def answer(request):
        n = next(turn)
        return (503, {"Retry-After": 1}, b"") if n == 0 else serve(request)

    with servers.Mock(answer) as server:
        program.inspect(f"{server.origin}/{small.name}")
    assert server.log[1].time - server.log[0].time >= 1
