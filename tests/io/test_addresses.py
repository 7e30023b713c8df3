"""Files at s3:// and https:// addresses, served by MinIO."""

import json
import os
import re
import subprocess
import sys

import anndata
import numpy as np
import pytest

from support import formats, inputs, program, servers
from support.servers import Proxy

OPTIONS = {"max_steps": 5, "batch_key": "batch", "n_hidden": 16, "threads": 1}
KEY = "private/an atlas+ü/v=1.h5ad"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A file whose bulk, a layer of noise, need not be fetched."""
    adata = inputs.small_atlas(12_000)
    adata.layers["noise"] = np.random.default_rng(0).random(adata.shape)
    return inputs.save(adata, tmp_path_factory.mktemp("local") / "atlas.h5ad", compression="lzf")


@pytest.fixture(scope="module")
def server(local, tmp_path_factory):
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as server:
        for path in ["/private", "/public"]:
            server.put(path)
        server.make_public("public")
        for path in [f"/{KEY}", "/public/atlas.h5ad"]:
            server.put(path, local.read_bytes())
        server.put("/public/cut.h5ad", local.read_bytes()[:-1000])
        server.put("/public/table.csv", b",gene1\ncell1,3\n")
        yield server


@pytest.fixture(autouse=True)
def aws(monkeypatch, server, tmp_path):
    servers.isolate(monkeypatch, tmp_path, AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.port}")


KEYS = {
    "AWS_ACCESS_KEY_ID": servers.KEY_ID,
    "AWS_SECRET_ACCESS_KEY": servers.SECRET,
    "AWS_REGION": servers.REGION,
}
BUSY = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def unreliable(n, answer):
    """In turn: no answer, one cut in its body, a busy server, one cut in its headers, two whole ones."""
    return [b"", answer[: -len(answer.partition(b"\r\n\r\n")[2]) // 2], BUSY, answer[:60], answer, answer][
        n % 6
    ]


def test_dropped_connections_do_not_change_the_result(server, local, tmp_path):
    expected = program.train(local, tmp_path / "local", ranks=2, **OPTIONS)
    with Proxy(server, unreliable) as proxy:
        env = KEYS | {"AWS_ENDPOINT_URL_S3": proxy.url, "AWS_MAX_ATTEMPTS": "30"}
        run = program.train(f"s3://{KEY}", tmp_path / "remote", ranks=2, env=env, **OPTIONS)
    assert len(proxy.answers) > 12
    np.testing.assert_array_equal(run.latent, expected.latent)
    assert run.adata.obs.equals(expected.adata.obs)


def test_https_fetches_only_what_is_needed_and_checks_the_certificate(server, local, tmp_path):
    certificate = servers.make_certificate(tmp_path)
    with Proxy(server, certificate=certificate) as proxy:
        address = f"{proxy.url}/public/atlas.h5ad?token=hidden"
        message = program.refusal("inspect", address)
        run = program.train(address, tmp_path / "remote", env={"SSL_CERT_FILE": str(certificate)}, **OPTIONS)
    assert "certificate" in message
    np.testing.assert_array_equal(run.latent, program.train(local, tmp_path / "local", **OPTIONS).latent)
    assert sum(proxy.answers) < local.stat().st_size / 2
    assert "hidden" not in (message + run.stdout + run.stderr).replace("n_hidden", "")


def test_a_profile_and_the_servers_word_on_the_region(tmp_path):
    (tmp_path / "config").write_text("[profile lab]\nregion = us-west-1\n")
    keys = f"aws_access_key_id = {servers.KEY_ID}\naws_secret_access_key = {servers.SECRET}\n"
    (tmp_path / "credentials").write_text(f"[lab]\n{keys}[default]\naws_access_key_id = other\n")
    facts = json.loads(program.run("inspect", f"s3://{KEY}", "--json", env={"AWS_PROFILE": "lab"}).stdout)
    assert facts["cells"] == 12_000


@pytest.mark.parametrize(
    ("address", "env", "words"),
    [
        (KEY, {}, "Set AWS_ACCESS_KEY_ID"),
        (KEY, KEYS | {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "SignatureDoesNotMatch"),
        (KEY, KEYS | {"AWS_SESSION_TOKEN": "stale"}, "InvalidToken"),
        ("private/absent.h5ad", KEYS, "NoSuchKey"),
        ("public/cut.h5ad", {}, "truncated"),
        ("public/table.csv", {}, "Download it first"),
        ("public", KEYS, "s3://BUCKET/KEY"),
    ],
)
def test_what_the_server_refuses(address, env, words):
    message = program.refusal("inspect", f"s3://{address}", env=env)
    assert words in message
    assert servers.SECRET not in message


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lambda n, answer: answer if n < 3 else b"", "could not be read in 2 attempts"),
        (lambda n, answer: re.sub(rb'(?i)etag: "', b'ETag: "%d' % n, answer), "changed while it was read"),
        (lambda n, answer: answer.replace(b"206 Partial Content", b"200 OK", 1), "Range requests"),
    ],
    ids=["goes away", "replaces the file", "ignores ranges"],
)
def test_a_server_that_fails(tamper, words, server):
    with Proxy(server, tamper) as proxy:
        address = f"{proxy.url}/public/atlas.h5ad"
        assert words in program.refusal("inspect", address, ranks=2, env={"AWS_MAX_ATTEMPTS": "2"})


def test_messages_leave_out_the_secrets_of_an_address(tmp_path):
    """None of these commands comes as far as a request."""
    address = "http://me:hidden@localhost/atlas.h5ad?signature=hidden"
    (tmp_path / "two.csv").write_text(f"{address},{address.replace('atlas', 'other')}\n")
    for message in [
        program.refusal("inspect", address, address),
        program.refusal("inspect", f"@{tmp_path}/two.csv"),
        program.refusal("embed", address, address, "--out", tmp_path / "out.h5ad"),
        program.refusal("de", address, "--out", tmp_path / "out.csv"),
        program.run("doctor", address, "--out", tmp_path).stdout,
    ]:
        assert "http://localhost/atlas.h5ad" in message
        assert "hidden" not in message


@pytest.mark.parametrize(("version", "is_consolidated"), [(3, True), (2, False)])
def test_a_zarr_store_in_s3(version, is_consolidated, server, adata, tmp_path):
    adata.obs = adata.obs[["batch", "age"]]
    adata.layers["a b+c"] = adata.X * 2
    store = formats.zarr_store(adata, tmp_path / "store", version, is_consolidated)
    key = f"private/version {version}+ü.zarr"
    server.put_folder(f"/{key}", store)
    facts = json.loads(program.run("inspect", f"s3://{key}", "--json", ranks=2, env=KEYS).stdout)
    expected = program.inspect(store)
    assert facts["data_identity"] == expected["data_identity"]
    assert facts["matrices"] == expected["matrices"]


@pytest.mark.slow
def test_a_collection_that_annbatch_wrote(server, small, tmp_path):
    script = (
        "import sys, annbatch; annbatch.DatasetCollection(sys.argv[1])"
        ".add_adatas([sys.argv[2]], n_obs_per_chunk=16, dataset_size=200, shuffle_chunk_size=50)"
    )
    overlay = os.environ | {"PYTHONPATH": str(program.ROOT / ".deps/annbatch")}
    subprocess.run([sys.executable, "-c", script, tmp_path / "cells.zarr", small], env=overlay, check=True)
    server.put_folder("/private/cells.zarr", tmp_path / "cells.zarr")
    run = program.train("s3://private/cells.zarr", tmp_path / "remote", env=KEYS, **OPTIONS)
    parts = [anndata.read_zarr(path) for path in sorted((tmp_path / "cells.zarr").glob("dataset_*"))]
    assert len(parts) > 1
    assert list(run.adata.obs_names) == [name for part in parts for name in part.obs_names]
    np.testing.assert_array_equal(
        run.latent, program.train(tmp_path / "cells.zarr", tmp_path / "local", **OPTIONS).latent
    )
