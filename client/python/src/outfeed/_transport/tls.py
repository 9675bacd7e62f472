"""Whether a client uses TLS, whom it trusts, and how it proves itself. docs/security.md has the rules."""

from __future__ import annotations

import base64
import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from outfeed._base import errors

# Every certificate that a store's own authority signs has this name, and it signs only for the servers of that
# store. So any address that reaches one will do.
_OWN_SERVER_NAME = "outfeed.internal"


@dataclass(frozen=True)
class Tls:
    """All in PEM. With no `authorities` the system's are trusted, and with no `server_name` the host is checked."""

    authorities: bytes | None
    server_name: str | None
    certificate: bytes | None
    key: bytes | None


def read_tls(token: str) -> Tls | None:
    """None for no TLS. The files are read anew, so that a renewed certificate is used at the next connection."""
    certificate, key = _read_pem("OUTFEED_TLS_CERT", "CERTIFICATE"), _read_pem("OUTFEED_TLS_KEY", "PRIVATE KEY")
    if (certificate is None) != (key is None):
        raise errors.UnavailableError("set both OUTFEED_TLS_CERT and OUTFEED_TLS_KEY, or neither")
    if os.environ.get("OUTFEED_TLS_CA") == "system":
        return Tls(_system_authorities(), None, certificate, key)
    if authorities := _read_pem("OUTFEED_TLS_CA", "CERTIFICATE"):
        return Tls(authorities, None, certificate, key)
    if authorities := _authority_in(token):
        return Tls(authorities, _OWN_SERVER_NAME, certificate, key)
    return Tls(_system_authorities(), None, certificate, key) if certificate else None


def _read_pem(variable: str, label: str) -> bytes | None:
    """Its errors are of the kind that a job tries again after, since a file may yet be mounted or replaced."""
    if not (path := os.environ.get(variable)):
        return None
    try:
        pem = Path(path).read_bytes()
    except OSError as error:
        raise errors.UnavailableError(f"{variable} is {path!r}, which cannot be read: {error.strerror}") from None
    if f"{label}-----".encode() not in pem:
        raise errors.UnavailableError(f"{variable} is {path!r}, which holds no {label} in PEM form")
    return pem


def _system_authorities() -> bytes | None:
    """Left to itself, grpcio would trust only the list that it ships with."""
    bundle = ssl.get_default_verify_paths().cafile
    return Path(bundle).read_bytes() if bundle else None


def _authority_in(token: str) -> bytes | None:
    _, dot, encoded = token.partition(".")
    if not (token.startswith("outfeed_") and dot):
        return None
    try:
        der = base64.urlsafe_b64decode(encoded + "==")
    except ValueError:
        der = b""
    # A certificate's third and fourth bytes give the length of the rest.
    if len(der) != 4 + int.from_bytes(der[2:4], "big"):
        raise errors.PermissionDeniedError("the token is cut short or damaged; copy it again")
    return ssl.DER_cert_to_PEM_cert(der).encode()
