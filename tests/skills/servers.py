"""Web servers on loopback, and certificates for them."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import ssl
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from world import World


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass
class Reply:
    """A body that is neither bytes nor text goes as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        request = Request(
            self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
        )
        self.server.requests.append(request)
        reply = self.server.respond(request)
        if reply is None:
            self.close_connection = True
            return
        body, headers = reply.body, {}
        if not isinstance(body, (bytes, str)):
            body, headers = json.dumps(body), {"Content-Type": "application/json"}
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        for name, value in {**headers, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def handle(self):
        # Clients hang up on replies that are too large, and on certificates that they do not trust.
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """`respond` gives a request's reply, or None to hang up."""

    def __init__(self, respond, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests = respond, []
        self.host = f"localhost:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.grant = ("--allow-net", self.host)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class NetworkWorld(World):
    def site(self, respond, tls=None):
        site = self.enterContext(Site(respond, tls))
        self.addCleanup(site.shutdown)
        return site

    def closed_port(self):
        """A port that this test holds, and on which nothing listens."""
        held = self.enterContext(socket.socket())
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]

    def certificate(self, trusted=True):
        """A server's TLS context, with a new certificate for localhost."""
        key, certificate = self.root / "key.pem", self.root / "certificate.pem"
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        authority = [self.root / "authority-key.pem", self.root / f"authority-{os.urandom(4).hex()}.pem"]
        request = ["openssl", "req", "-x509", *kind, "-keyout"]
        usage = ["-addext", "keyUsage=keyCertSign"]
        self.run_program(*request, authority[0], "-out", authority[1], "-subj", "/CN=Test authority", *usage)
        leaf = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
        signer = ["-CAkey", authority[0], "-CA", authority[1]]
        self.run_program(*request, key, "-out", certificate, "-subj", "/CN=localhost", *leaf, *signer)
        if trusted:
            self.environment["NODE_EXTRA_CA_CERTS"] = str(authority[1])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context

    def secret(self, name, value, host=None):
        """The flags that grant it."""
        self.environment[name] = value
        return "--allow-secret", f"{name}={host}" if host else name

    def failure(self, code, retryable, skill, given, *flags):
        error = self.reply(skill, given, *flags).get("error", {})
        self.assertEqual((error.get("code"), error.get("retryable")), (code, retryable), error)
        return error

    def assert_denied(self, host, skill, given, *flags):
        self.assertIn(f"--allow-net {host}", self.failure("NETWORK_DENIED", False, skill, given, *flags)["hint"])
