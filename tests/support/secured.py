"""A server with tokens and TLS, and the ways to call it."""

import http.client
import json
import os
import ssl
import subprocess
import uuid
from dataclasses import dataclass

import grpc

from tests.support.harness import Server
from tests.support.wire import Wire


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class SecuredServer(Server):
    def __init__(self, folder, *arguments):
        super().__init__(folder, "--secure", *arguments)
        self.authority = self.data / "ca.pem"

    @property
    def admin(self):
        return (self.data / "admin-token").read_text().strip()

    def token(self, role, *projects, name=None, **fields):
        name = name or f"{role}-{uuid.uuid4().hex[:8]}"
        request = {"name": name, "role": f"ACCESS_ROLE_{role.upper()}", "projects": projects, **fields}
        return self.api(self.admin, "CreateToken", **request)["secret"]

    def wire(self, token=None):
        return SecuredWire(self.address, self.authority.read_bytes(), token)

    def request(self, method, path, body=None, token=None, context=None, **headers):
        """Over HTTPS, checking the server's certificate and its name."""
        context = context or ssl.create_default_context(cafile=self.authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection(self.http, timeout=60, context=context)
        try:
            connection.request(method, path, body, headers | ({"Authorization": f"Bearer {token}"} if token else {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def api(self, token, method, /, status=200, **fields):
        reply = self.request("POST", f"/api/v1/{method}", json.dumps(fields), token)
        assert reply.status == status, reply.body
        return reply.json()


class SecuredWire(Wire):
    def __init__(self, address, authority, token):
        credentials = grpc.ssl_channel_credentials(authority)
        if token:
            credentials = grpc.composite_channel_credentials(credentials, grpc.access_token_call_credentials(token))
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.secure_channel(address, credentials, options)


def environment(token=None, **variables):
    """This process's, with a token and OUTFEED_TLS_ variables: `environment(token, ca=path)`."""
    tls = {f"OUTFEED_TLS_{name.upper()}": str(value) for name, value in variables.items()}
    return {**os.environ, **tls, **({"OUTFEED_TOKEN": token} if token else {})}


class Authority:
    """A certificate authority of the operator's own, made with the openssl command."""

    def __init__(self, folder, name):
        self._folder = folder
        self.certificate, self._key = self._make(name, "-addext", "keyUsage=critical,keyCertSign")

    def issue(self, name):
        """A certificate for 127.0.0.1, and its key."""
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions)

    def _make(self, name, *options):
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        files = ["-out", certificate, "-keyout", key]
        subprocess.run([*command, "-subj", f"/CN={name}", *files, *options], check=True, capture_output=True)
        return certificate, key
