"""The gRPC channel to one server. No other module makes one."""

from __future__ import annotations

import contextlib
import ctypes
import ipaddress
import os
import re
import weakref
from collections.abc import Iterator
from typing import Any

# At its default verbosity gRPC prints a line for every fork, so for every data-loader worker.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

import grpc

from outfeed import _errors
from outfeed._api import METHODS, messages
from outfeed._tls import read_tls

DEFAULT_SERVER = "127.0.0.1:7411"

_ERRORS = {
    grpc.StatusCode.INVALID_ARGUMENT: _errors.InvalidArgumentError,
    grpc.StatusCode.OUT_OF_RANGE: _errors.InvalidArgumentError,
    grpc.StatusCode.NOT_FOUND: _errors.NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: _errors.AlreadyExistsError,
    grpc.StatusCode.FAILED_PRECONDITION: _errors.FailedPreconditionError,
    grpc.StatusCode.UNAUTHENTICATED: _errors.PermissionDeniedError,
    grpc.StatusCode.PERMISSION_DENIED: _errors.PermissionDeniedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: _errors.ResourceExhaustedError,
    grpc.StatusCode.DEADLINE_EXCEEDED: _errors.DeadlineExceededError,
}

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A new channel must really dial, and not share the backoff of one that failed.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_reconnect_backoff_ms", 5_000),
)

_HANDSHAKE_FAILURE = re.compile("handshake|ssl|peer|socket closed|end of tcp|broken pipe", re.IGNORECASE)

_grpc_objects: weakref.WeakSet[Any] = weakref.WeakSet()
_grpc_started = False
_grpc_inherited = False


def grpc_is_usable() -> bool:
    """False in a process forked from one that had connected, where a gRPC call may hang for ever."""
    return not _grpc_inherited


def _abandon_grpc() -> None:
    global _grpc_inherited
    _grpc_inherited = _grpc_started
    # Leaked on purpose: their destructors would call gRPC, and write to sockets that the parent still uses.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_grpc_objects)))


os.register_at_fork(after_in_child=_abandon_grpc)


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def server_address(server: str | None) -> str:
    return server or os.environ.get("OUTFEED_SERVER") or DEFAULT_SERVER


class Connection:
    """Calls the API's methods by name, from any thread. It dials when first used, and again after a failure."""

    def __init__(self, server: str | None = None, token: str | None = None, timeout: float | None = None) -> None:
        self.address = server_address(server)
        self.token = (token or os.environ.get("OUTFEED_TOKEN") or "").strip()
        self.timeout = timeout
        self._metadata = (("authorization", f"Bearer {self.token}"),) if self.token else ()
        self._channel: grpc.Channel | None = None
        self._uses_tls = False
        self._calls: list[weakref.ref[Any]] = []
        self._aborted = False

    def call(self, method: str, timeout: float | None = None, /, **fields: Any) -> Any:
        """Makes a unary call whose request has these fields (None leaves one out). Raises `outfeed.Error`."""
        descriptor = METHODS[method]
        try:
            request = getattr(messages, descriptor.input_type.name)(**fields).SerializeToString()
        except (TypeError, ValueError) as error:
            raise _errors.InvalidArgumentError(f"an argument of {method} is unusable: {error}") from None
        stub: Any = self._open().unary_unary(
            _path(descriptor), response_deserializer=getattr(messages, descriptor.output_type.name).FromString
        )
        with self.translating_errors():
            return stub(request, timeout=self.timeout if timeout is None else timeout, metadata=self._metadata)

    def stream(self, method: str, requests: Iterator[Any], timeout: float | None = None) -> Any:
        """Starts a bidirectional call. Iterate over the result within `translating_errors`; it also has `cancel`."""
        descriptor = METHODS[method]
        stub: Any = self._open().stream_stream(
            _path(descriptor),
            request_serializer=getattr(messages, descriptor.input_type.name).SerializeToString,
            response_deserializer=getattr(messages, descriptor.output_type.name).FromString,
        )
        return self._track(stub(requests, timeout=timeout, metadata=self._metadata))

    def dial(self, timeout: float) -> None:
        """Returns once the connection is up, or raises `outfeed.Error`."""
        check: Any = self._open().unary_unary("/grpc.health.v1.Health/Check")
        with self.translating_errors():
            try:
                self._track(check.future(b"", timeout=timeout, metadata=self._metadata)).result()
            except grpc.FutureCancelledError:
                raise _errors.UnavailableError(f"gave up dialling {self.address}") from None
            except grpc.RpcError as error:
                if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                    raise

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turns gRPC's errors into Outfeed's."""
        try:
            yield
        except grpc.RpcError as error:
            raise self._translate(error.code(), error.details() or error.code().name) from None

    def abort(self) -> None:
        """Cancels dialling and streams, now and from now on. Unlike `close`, it never waits."""
        self._aborted = True
        for reference in self._calls:
            if (call := reference()) is not None:
                call.cancel()

    def close(self) -> None:
        """Cancels the calls in progress, and waits until they have ended. A frozen server can make that long."""
        channel, self._channel = self._channel, None
        if channel is not None and grpc_is_usable():
            channel.close()

    def _track(self, call: Any) -> Any:
        _grpc_objects.add(call)
        self._calls = [weakref.ref(call), *(reference for reference in self._calls if reference() is not None)]
        if self._aborted:
            call.cancel()
        return call

    def _translate(self, code: grpc.StatusCode, details: str) -> _errors.Error:
        if code == grpc.StatusCode.UNAVAILABLE:
            self._channel = None
            return _errors.UnavailableError(
                f"the server at {self.address} is unavailable: {details}{self._hint(details)}"
            )
        if code == grpc.StatusCode.UNAUTHENTICATED:
            verdict = "refused the token" if self.token else "wants a token"
            return _errors.PermissionDeniedError(
                f"the server at {self.address} {verdict} ({details}); set OUTFEED_TOKEN"
            )
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return _errors.InvalidArgumentError(
                f"{self.address} does not know this call; is it an Outfeed server, and as new as this client? {details}"
            )
        return _ERRORS.get(code, _errors.Error)(details)

    def _hint(self, details: str) -> str:
        """A connection that was made and then broken at once means that the two ends disagree about TLS."""
        if "failed to connect" not in details or not _HANDSHAKE_FAILURE.search(details):
            return ""
        if self._uses_tls:
            return (
                "; check that it uses TLS, that OUTFEED_TOKEN or OUTFEED_TLS_CA is for it, "
                "and whether it wants OUTFEED_TLS_CERT"
            )
        return "; if it uses TLS, set OUTFEED_TOKEN to one of its tokens, or set OUTFEED_TLS_CA"

    def _open(self) -> grpc.Channel:
        global _grpc_started
        if not grpc_is_usable():
            raise _errors.FailedPreconditionError(
                "this process was forked from one that uses gRPC, which does not survive a fork; "
                'query from the parent, or start this process with the "spawn" method'
            )
        if not (self.token.isascii() and self.token.isprintable()):
            raise _errors.PermissionDeniedError("the token has characters other than printable ASCII; copy it again")
        channel = self._channel
        if channel is None:
            _grpc_started = True
            channel = self._channel = self._new_channel()
            _grpc_objects.add(channel)
        return channel

    def _new_channel(self) -> grpc.Channel:
        options: list[tuple[str, Any]] = [*_OPTIONS]
        if _is_loopback(self.address):
            options.append(("grpc.enable_http_proxy", 0))
        tls = read_tls(self.token)
        self._uses_tls = tls is not None
        if tls is None:
            return grpc.insecure_channel(self.address, options)
        if tls.server_name:
            options.append(("grpc.ssl_target_name_override", tls.server_name))
        credentials = grpc.ssl_channel_credentials(tls.authorities, tls.key, tls.certificate)
        return grpc.secure_channel(self.address, credentials, options)


def _path(method: Any) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"
