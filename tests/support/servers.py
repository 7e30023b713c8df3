"""An S3 server, an unreliable way to it, and a plain web server, all on the loopback interface."""

import contextlib
import email.utils
import http.client
import http.server
import json
import os
import re
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
import types
import urllib.parse
from pathlib import Path

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import program

TOOLS = Path(sys.executable).parent
KEY_ID, SECRET, REGION = "tester", "a secret/for+tests", "eu-west-2"


class S3Server:
    def __init__(self, port):
        self.port = port

    def request(self, method, path, body=b"", query=""):
        """Returns the status."""
        path = urllib.parse.quote(path)
        request = AWSRequest(method, f"http://127.0.0.1:{self.port}{path}?{query}", data=body)
        S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", REGION).add_auth(request)
        headers = dict(request.headers)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, f"{path}?{query}", body, headers)
            return connection.getresponse().status

    def put(self, path, body=b"", query=""):
        assert self.request("PUT", path, body, query) in (200, 204)

    def put_folder(self, path, folder):
        for file in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{path}/{file.relative_to(folder)}", file.read_bytes())

    def make_public(self, bucket, actions=("GetObject",)):
        rules = [
            {
                "Effect": "Allow",
                "Principal": "*",
                "Action": f"s3:{action}",
                "Resource": f"arn:aws:s3:::{bucket}{'/*' * (action == 'GetObject')}",
            }
            for action in actions
        ]
        self.put(f"/{bucket}", json.dumps({"Version": "2012-10-17", "Statement": rules}).encode(), "policy=")


def isolate(monkeypatch, folder, **variables):
    """Nothing of the AWS set-up, or the proxies, of whoever runs the tests; and no metadata service."""
    for name in list(os.environ):
        if (
            name.startswith("AWS_")
            or name.lower().endswith("_proxy")
            or name in ("CURL_CA_BUNDLE", "SSL_CERT_FILE")
        ):
            monkeypatch.delenv(name)
    files = {"AWS_CONFIG_FILE": folder / "config", "AWS_SHARED_CREDENTIALS_FILE": folder / "credentials"}
    for name, value in ({"AWS_EC2_METADATA_DISABLED": "true"} | files | variables).items():
        monkeypatch.setenv(name, str(value))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def s3_server(folder):
    env = {
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_SITE_REGION": REGION,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "HOME": str(folder),
    }
    for _ in range(5):  # another process may take the port first
        server = S3Server(free_port())
        words = [
            TOOLS / "minio",
            "server",
            "--quiet",
            f"--address=127.0.0.1:{server.port}",
            folder / "objects",
        ]
        with (
            (folder / "log").open("w") as log,
            program.started(words, env, stdout=log, stderr=log) as process,
        ):
            deadline = time.monotonic() + 120
            while process.poll() is None and time.monotonic() < deadline:
                try:
                    ready = server.request("GET", "/") == 200
                except (OSError, http.client.HTTPException):
                    ready = False
                if ready:
                    yield server
                    return
                time.sleep(0.1)
    raise RuntimeError((folder / "log").read_text())


def make_certificate(folder, host="127.0.0.1"):
    """A file with a certificate for a loopback address, and its key."""
    names = ["-subj", f"/CN={host}", "-addext", f"subjectAltName=IP:{host}"]
    new = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
        "-nodes",
        "-keyout",
        "-",
    ]
    pem = subprocess.run([TOOLS / "openssl", *new, *names], capture_output=True, check=True).stdout
    (folder / "certificate.pem").write_bytes(pem)
    return folder / "certificate.pem"


class Proxy(socketserver.ThreadingTCPServer):
    """Passes each request to the S3 server. `tamper(n, answer)` gives what to send for the nth: anything
    but the whole answer is followed by a dropped connection."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream, tamper=lambda n, answer: answer, certificate=None):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.tamper, self.certificate = upstream, tamper, certificate
        self.answers = []  # the size of each, as sent
        self.lock = threading.Lock()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def read_head(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        line = stream.readline()
        if not line:
            raise ConnectionError
        head += line
    return head


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if proxy.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(proxy.certificate)
                client = stack.enter_context(context.wrap_socket(client, server_side=True))
            requests = stack.enter_context(client.makefile("rb"))
            while True:
                request = read_head(requests)
                with (
                    socket.create_connection(("127.0.0.1", proxy.upstream.port)) as server,
                    server.makefile("rb") as stream,
                ):
                    server.sendall(request)
                    head = read_head(stream)
                    answer = head + stream.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                with proxy.lock:
                    sent = proxy.tamper(len(proxy.answers), answer)
                    proxy.answers.append(len(sent))
                client.sendall(sent)
                if sent != answer:
                    return


class Mock(http.server.ThreadingHTTPServer):
    """Calls `answer(request)` for a status, headers and a body. `log` has each request, with what it got."""

    request_queue_size = 256

    def __init__(self, answer, address=("127.0.0.1", 0), certificate=None):
        super().__init__(address, MockRequest)
        self.answer, self.log = answer, []
        self.origin = "http://{}:{}".format(*self.server_address)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up on what it no longer needs."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class MockRequest(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        seen = types.SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, time=time.time()
        )
        seen.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen.status, headers, body = self.server.answer(seen)
        seen.size, seen.end = len(body), time.time()
        self.server.log.append(seen)
        self.send_response(seen.status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_POST = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


def ranged(request, contents, **headers):
    """The answer of a web server that has `contents`."""
    first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
    body = contents[first : last + 1]
    return 206, {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(contents)}"} | headers, body


def serving(folder, delay=0):
    """An `answer` with the files of a folder, which it does not list."""

    def answer(request):
        time.sleep(delay)
        path = folder / urllib.parse.unquote(request.path.partition("?")[0]).lstrip("/")
        return (
            ranged(request, path.read_bytes(), ETag=path.stat().st_mtime_ns)
            if path.is_file()
            else (404, {}, b"")
        )

    return answer


class PlainServer(Mock):
    """Serves ranges of `contents`, which may be replaced. Only the header `validator` shows that."""

    def __init__(self, contents, validator):
        def answer(request):
            now = self.contents
            return ranged(
                request, now, **{validator: email.utils.formatdate(hash(now) % 10**9)} if validator else {}
            )

        self.contents = contents
        super().__init__(answer)
        self.url = f"{self.origin}/data.h5ad"
