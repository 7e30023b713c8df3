"""Keys, endpoints and signatures, against botocore. Every server is a mock on the loopback interface."""

import datetime
import json
import os
import re
import shlex
import time
import urllib.parse

import botocore.session
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import program, servers
from support.servers import Mock

ADDRESS = "s3://bucket/atlas.h5ad"


def secret_of(key_id):
    return f"secret/of+{key_id}"


def keys(name, **more):
    return "".join(
        f"{key} = {value}\n"
        for key, value in {
            "aws_access_key_id": name,
            "aws_secret_access_key": secret_of(name),
            **more,
        }.items()
    )


def issued(name, seconds=3600):
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
    return {
        "Version": 1,
        "Code": "Success",
        "AccessKeyId": name,
        "SecretAccessKey": secret_of(name),
        "SessionToken": f"token-{name}",
        "Token": f"token-{name}",
        "Expiration": f"{expiry:%Y-%m-%dT%H:%M:%SZ}",
    }


def signer(request):
    """The key, token and region of a request, once botocore has given the same signature."""
    if "Authorization" not in request.headers:
        return None
    key_id, region, names, signature = re.match(
        r".*Credential=(.*?)/\d+/(.*?)/s3/.*SignedHeaders=(.*?), ?Signature=(.*)",
        request.headers["Authorization"],
    ).groups()
    token = request.headers["X-Amz-Security-Token"]
    auth = S3SigV4Auth(Credentials(key_id, secret_of(key_id), token), "s3", region)
    again = AWSRequest(
        "GET",
        f"http://{request.headers['Host']}{request.path}",
        {name: request.headers[name] for name in names.split(";")},
    )
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    assert auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again) == signature
    return key_id, token, region


@pytest.fixture
def s3(small, monkeypatch, tmp_path):
    """It has the same file at every key, for anyone who signs."""

    def answer(request):
        return servers.ranged(request, small.read_bytes(), ETag=1) if signer(request) else (403, {}, b"")

    with Mock(answer) as server:
        servers.isolate(monkeypatch, tmp_path, AWS_ENDPOINT_URL=server.origin, AWS_MAX_ATTEMPTS=1)
        yield server


def assert_as_botocore(s3, address=ADDRESS):
    program.inspect(address)
    ours = s3.log[-1]
    bucket, _, key = address.removeprefix("s3://").partition("/")
    botocore.session.Session().create_client("s3").get_object(Bucket=bucket, Key=key, Range="bytes=0-0")
    assert s3.log[-1] is not ours
    assert (ours.path, signer(ours)) == (s3.log[-1].path, signer(s3.log[-1]))
    return signer(ours)


def test_keys_are_left_as_they_are(s3, tmp_path):
    (tmp_path / "credentials").write_text("[default]\n" + keys("plain"))
    assert_as_botocore(s3, "s3://bucket/a/./b/../c//ü +%2F?#&=~*.h5ad")


@pytest.mark.parametrize(
    ("config", "variables", "expected"),
    [
        ("[profile default]\nregion = eu-north-1\n" + keys("mine"), {}, "mine"),
        ("[default]\n" + keys("mine"), {"AWS_SESSION_TOKEN": "stale"}, "mine"),
        ("[profile lab]\n" + keys("lab", aws_session_token="t"), {"AWS_DEFAULT_PROFILE": "lab"}, "lab"),
        ("[default]\n  " + keys("typed").replace("\n", "\n  ").replace("aws_", "AWS_"), {}, "typed"),
        (
            "[default]\n" + keys("mine"),
            {"AWS_ACCESS_KEY_ID": "set", "AWS_SECRET_ACCESS_KEY": secret_of("set")},
            "set",
        ),
        (
            f"[default]\ncredential_process = echo {shlex.quote(json.dumps(issued('run', 86400)))}\n",
            {},
            "run",
        ),
    ],
    ids=["profile default", "stale token", "named", "indented capitals", "variables first", "process"],
)
def test_whose_keys_are_used(config, variables, expected, s3, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(config)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert assert_as_botocore(s3)[0] == expected


def test_the_endpoint_of_a_services_section(s3, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with Mock(lambda request: (400, {}, b"")) as elsewhere:
        # Should the section be ignored, the profile's own endpoint keeps the request on this machine.
        profile = f"[default]\nendpoint_url = {elsewhere.origin}\nservices = site\n{keys('mine')}"
        (tmp_path / "config").write_text(f"{profile}[services site]\ns3 =\n  endpoint_url = {s3.origin}\n")
        assert_as_botocore(s3)
        (tmp_path / "config").write_text(profile)
        assert "has services = site" in program.refusal("inspect", ADDRESS)
    assert not elsewhere.log


@pytest.mark.parametrize("source", ["instance", "container"])
def test_the_role_of_the_machine(source, s3, monkeypatch):
    def answer(request):
        is_list = request.path.endswith(("security-credentials/", "/api/token"))
        return 200, {}, b"role" if is_list else json.dumps(issued(source)).encode()

    with Mock(answer) as metadata:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.origin)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
        if source == "container":
            monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{metadata.origin}/keys")
        assert (
            "access is denied"
            in program.run("inspect", ADDRESS, env={"AWS_NO_SIGN_REQUEST": "1"}, status=2).stderr
        )
        assert not metadata.log
        assert assert_as_botocore(s3)[0] == source


@pytest.mark.skipif(os.geteuid() != 0, reason="AWS's library reaches STS only on port 443, which takes root")
@pytest.mark.parametrize("source", ["source_profile", "web_identity_token_file"])
def test_a_role_is_assumed(source, s3, monkeypatch, tmp_path):
    def answer(request):
        action = urllib.parse.parse_qs(request.body.decode())["Action"][0]
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in issued("role").items())
        user = "<AssumedRoleUser><Arn>arn:aws:sts::1:assumed-role/r/s</Arn></AssumedRoleUser>"
        result = f"<{action}Result><Credentials>{fields}</Credentials>{user}</{action}Result>"
        return 200, {}, f"<{action}Response>{result}</{action}Response>".encode()

    host = f"127.{os.getpid() >> 16}.{os.getpid() >> 8 & 255}.{os.getpid() % 250 + 2}"
    (tmp_path / "token").write_text("token")
    value = "base" if source == "source_profile" else tmp_path / "token"
    role = f"region = eu-north-1\nrole_arn = arn:aws:iam::123456789012:role/reader\n{source} = {value}\n"
    (tmp_path / "config").write_text(f"[default]\n{role}[profile base]\n{keys('base')}")
    assert "no port or path" in program.refusal("inspect", ADDRESS)
    certificate = servers.make_certificate(tmp_path, host)
    (tmp_path / "bundle").write_text(certificate.read_text().partition("END PRIVATE KEY-----\n")[2])
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "bundle"))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"https://{host}")
    with Mock(answer, (host, 443), certificate):
        assert assert_as_botocore(s3)[0] == "role"


def test_a_source_that_fails_is_not_passed_over(s3, tmp_path):
    for config, words in [
        ("credential_process = false", "credential_process"),
        ("aws_access_key_id = half", "aws_secret_access_key"),
    ]:
        (tmp_path / "config").write_text(f"[default]\n{config}\n")
        assert words in program.refusal("inspect", ADDRESS)
    assert not s3.log


@pytest.mark.parametrize("expiry_is_known", [True, False])
def test_keys_that_expire_are_renewed(expiry_is_known, s3, tmp_path):
    """After the first request the old keys are void. With their expiry known, they are not tried again."""
    (tmp_path / "keys").write_text(json.dumps(issued("old", 2 if expiry_is_known else 3600)))
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    serve = s3.answer

    def answer(request):
        if not s3.log:
            (tmp_path / "keys").write_text(json.dumps(issued("new")))
            time.sleep(2 * expiry_is_known)
        elif signer(request)[0] == "old":
            return 400, {}, b"<Error><Code>ExpiredToken</Code></Error>"
        return serve(request)

    s3.answer = answer
    program.inspect(ADDRESS)
    assert (400 in [request.status for request in s3.log]) != expiry_is_known
    assert signer(s3.log[-1])[0] == "new"
