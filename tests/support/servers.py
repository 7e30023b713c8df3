"""An S3 server, an unreliable way to it, and a plain web server, all on the loopback interface."""

import contextlib
import datetime
import hashlib
import hmac
import http.client
import http.server
import re
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
from pathlib import Path

from support import program

TOOLS = Path(sys.executable).parent
KEY_ID, SECRET, REGION = "tester", "a secret/for+tests", "eu-west-2"


class S3Server:
    def __init__(self, port):
        self.port = port

    def request(self, method, path, body=b"", query=""):
        """Signed by version 4 of AWS's scheme. Returns the status."""
        path, now = urllib.parse.quote(path), f"{datetime.datetime.now(datetime.timezone.utc):%Y%m%dT%H%M%SZ}"
        digest = hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        lines = [
            method,
            path,
            query,
            *(f"{name}:{value}" for name, value in headers.items()),
            "",
            ";".join(headers),
            digest,
        ]
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        signed = "\n".join(
            ["AWS4-HMAC-SHA256", now, scope, hashlib.sha256("\n".join(lines).encode()).hexdigest()]
        )
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), signed]:
            key = hmac.digest(key, part.encode(), "sha256")
        proof = f"Credential={KEY_ID}/{scope}, SignedHeaders={';'.join(headers)}, Signature={key.hex()}"
        headers["authorization"] = f"AWS4-HMAC-SHA256 {proof}"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, f"{path}?{query}", body, headers)
            return connection.getresponse().status

    def put(self, path, body=b"", query=""):
        assert self.request("PUT", path, body, query) in (200, 204)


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


def make_certificate(folder):
    """A file with a certificate for 127.0.0.1, and its key."""
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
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


class PlainServer(http.server.ThreadingHTTPServer):
    """Serves ranges of `contents`, which may be replaced. Only the header `validator` shows that."""

    def __init__(self, contents, validator):
        super().__init__(("127.0.0.1", 0), RangeHandler)
        self.contents, self.validator = contents, validator
        self.url = f"http://127.0.0.1:{self.server_address[1]}/data.h5ad"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class RangeHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        contents = self.server.contents
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        body = contents[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(contents)}")
        self.send_header("Content-Length", str(len(body)))
        if self.server.validator:
            self.send_header(self.server.validator, self.date_time_string(hash(contents) % 10**9))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
