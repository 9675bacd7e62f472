"""What may go over a connection without TLS, on which nothing proves who the server is or hides a token."""

from __future__ import annotations

import errno
import os
import socket
import struct

from outfeed._base import errors
from outfeed._transport.addresses import is_loopback, split_addresses

_HOST, _PORT = "127.0.0.1", 7411
DEFAULT_SERVER = f"{_HOST}:{_PORT}"

# Of Linux's sock_diag(7): a netlink header and an inet_diag_req_v2; and the user in the answer's inet_diag_msg.
_QUESTION = struct.Struct("=IHH8xBB6x2s2x16s16xIq")
_ANSWER = struct.Struct("=4xH74xI")
_AF_NETLINK, _NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _LOOPBACK_DEVICE, _NO_COOKIE = 16, 4, 20, 1, 1, -1


class UntrustedServerError(errors.UnavailableError):
    """What holds the default port may be another user's. The port can still change hands."""


def check_token_stays_here(server: str) -> None:
    if os.environ.get("OUTFEED_TLS_OPTIONAL") != "1" and not all(map(is_loopback, split_addresses(server))):
        raise errors.PermissionDeniedError(
            f"the token is not sent to {server}, since without TLS it would cross the network in clear; "
            "set OUTFEED_TLS_CA, or OUTFEED_TLS_OPTIONAL=1 if you trust the network"
        )


def check_default_server() -> None:
    """Raises unless this user or root is listening at the default address."""
    try:
        owner = _owner_of_listener()
    except FileNotFoundError:
        raise errors.UnavailableError(f"the server at {DEFAULT_SERVER} is unavailable: nothing listens there") from None
    except OSError as error:
        cause = f"this system does not say which user holds that port ({error.strerror})"
    else:
        if owner in (0, os.geteuid()):
            return
        cause = f"another user (uid {owner}) holds that port"
    raise UntrustedServerError(
        f"nothing is sent to {DEFAULT_SERVER}, since {cause}; name your own server in OUTFEED_SERVER, "
        f"or trust this one with OUTFEED_SERVER={DEFAULT_SERVER}"
    )


def _owner_of_listener() -> int:
    """With no remote address in the question, the kernel finds the socket that a new connection would reach."""
    header = (_QUESTION.size, _BY_FAMILY, _REQUEST)
    place = (_PORT.to_bytes(2, "big"), socket.inet_aton(_HOST), _LOOPBACK_DEVICE)
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_QUESTION.pack(*header, socket.AF_INET, socket.IPPROTO_TCP, *place, _NO_COOKIE))
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)  # The kernel answers within the send.
    kind, owner = _ANSWER.unpack_from(answer)
    if kind != _BY_FAMILY:
        number = -struct.unpack_from("=i", answer, 16)[0] or errno.EPROTO
        raise OSError(number, os.strerror(number))
    return int(owner)
