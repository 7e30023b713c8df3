"""Files at s3:// and https:// addresses, served by MinIO."""

import json
import os
import re

import numpy as np
import pytest

from support import inputs, program, servers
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
        rule = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:GetObject",
            "Resource": "arn:aws:s3:::public/*",
        }
        server.put("/public", json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode(), "policy=")
        for path in [f"/{KEY}", "/public/atlas.h5ad"]:
            server.put(path, local.read_bytes())
        server.put("/public/cut.h5ad", local.read_bytes()[:-1000])
        server.put("/public/table.csv", b",gene1\ncell1,3\n")
        yield server


@pytest.fixture(autouse=True)
def aws(monkeypatch, server, tmp_path):
    """The variables of a user of this server, and none of whoever runs the tests."""
    for name in list(os.environ):
        if (
            name.startswith("AWS_")
            or name.lower().endswith("_proxy")
            or name in ("CURL_CA_BUNDLE", "SSL_CERT_FILE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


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
        ("public", {}, "s3://BUCKET/KEY"),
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
