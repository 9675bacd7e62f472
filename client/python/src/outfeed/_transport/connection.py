"""The gRPC channel to a server. No other module makes one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import random
import re
import weakref
from collections.abc import Iterator
from typing import Any

import grpc

from outfeed._base import errors
from outfeed._base.api import METHODS, messages
from outfeed._base.waiting import Deadline
from outfeed._transport import grpc_core
from outfeed._transport.addresses import is_loopback, is_name, lead_to_one_store, split_addresses
from outfeed._transport.tls import read_tls
from outfeed._transport.trust import DEFAULT_SERVER, check_default_server, check_token_stays_here

_ERRORS = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgumentError,
    grpc.StatusCode.OUT_OF_RANGE: errors.InvalidArgumentError,
    grpc.StatusCode.NOT_FOUND: errors.NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: errors.AlreadyExistsError,
    grpc.StatusCode.FAILED_PRECONDITION: errors.FailedPreconditionError,
    grpc.StatusCode.UNAUTHENTICATED: errors.PermissionDeniedError,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDeniedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.DeadlineExceededError,
}

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.http2.max_pings_without_data", 0),
    # A new channel must really dial, and not share the backoff of one that failed.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_reconnect_backoff_ms", 5_000),
    ("grpc.service_config", '{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}'),
)

# How soon a quiet server is pinged, and how long it has to answer. It allows a ping every 5 seconds.
_KEEPALIVE_MS = (20_000, 20_000)
_LIST_KEEPALIVE_MS = (6_000, 4_000)

# Methods that may be called again if their answer was lost, and how often, where there are other servers to try.
_REPEATABLE = ("Get", "List", "Read", "Tail", "Decode", "Score", "Align", "Write", "Set", "Stop")
_MAX_TRIES = 3
# For a server to answer: the only one, or one of a list.
_DIAL_SECONDS = 20
_LIST_DIAL_SECONDS = 5
# Enough to miss a ready server behind a DNS name very seldom.
_THOROUGH_DRAWS = 16
_NOT_SERVING = b"\x08\x02"  # A HealthCheckResponse.
_RUN_DELETED = ("outfeed-error", "run-deleted")  # A trailer.

_HANDSHAKE_FAILURE = re.compile("handshake|ssl|peer|socket closed|end of tcp|broken pipe", re.IGNORECASE)

_grpc_objects: weakref.WeakSet[Any] = weakref.WeakSet()


def _abandon_grpc() -> None:
    # Leaked on purpose: their destructors would call gRPC, and write to sockets that the parent still uses.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_grpc_objects)))


os.register_at_fork(after_in_child=_abandon_grpc)


def named_server(server: str | None) -> str:
    """Empty if the user has named none."""
    return server or os.environ.get("OUTFEED_SERVER", "")


class UnknownCallError(errors.InvalidArgumentError):
    """What answers at the address is not an Outfeed server that has this method."""


class AbortedError(errors.Error):
    """The server wants the call made again, as when it puts a writer in another attempt."""


class RunDeletedError(errors.FailedPreconditionError):
    """The one answer on which a spool is discarded."""


class Connection:
    """Calls the API's methods by name, from any thread. It dials when first used, and again after a failure.

    Of several servers it begins at a random one, which spreads a job's ranks, and stays there until that fails.
    `named` is False for a `server` that was saved, but that the user may not have named.
    """

    def __init__(
        self, server: str | None = None, token: str | None = None, timeout: float | None = None, *, named: bool = True
    ) -> None:
        self.address = named_server(server) or DEFAULT_SERVER
        trusted = named_server(server if named else None)
        self._is_unnamed = self.address == DEFAULT_SERVER and not lead_to_one_store(trusted, self.address)
        self.token = (token or os.environ.get("OUTFEED_TOKEN") or "").strip()
        self.timeout = timeout
        self._metadata = (("authorization", f"Bearer {self.token}"),) if self.token else ()
        self._addresses = split_addresses(self.address)
        self._has_choice = len(self._addresses) > 1 or is_name(self._addresses[0])
        self._index = random.SystemRandom().randrange(len(self._addresses))  # The job's seeded one is left alone.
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
            raise errors.InvalidArgumentError(f"an argument of {method} is unusable: {error}") from None
        parse = getattr(messages, descriptor.output_type.name).FromString
        timeout = self.timeout if timeout is None else timeout
        deadline = Deadline(timeout)
        repeatable = method.startswith(_REPEATABLE)
        tries_left = _MAX_TRIES if repeatable and self._has_choice else 1
        while True:
            # What cannot be repeated goes to a server that has just answered.
            searching = self._is_unnamed or (self._has_choice and (self._channel is None or not repeatable))
            channel = self._search(deadline, _THOROUGH_DRAWS) if searching else self._open()
            stub: Any = channel.unary_unary(_path(descriptor), response_deserializer=parse)
            try:
                with self.translating_errors(channel):
                    left = None if timeout is None else deadline.left()
                    return stub(request, timeout=left, metadata=self._metadata)
            except errors.UnavailableError:
                tries_left -= 1
                if tries_left == 0 or not deadline.left():
                    raise

    def pages(self, method: str, /, **fields: Any) -> Iterator[Any]:
        """The replies of a method whose answer comes in pages."""
        token = ""
        while True:
            page = self.call(method, **fields, page_token=token)
            yield page
            if not (token := page.next_page_token):
                return

    def stream(self, method: str, requests: Iterator[Any], timeout: float | None = None) -> Any:
        """Starts a bidirectional call once the connection is up, or raises `outfeed.Error`.

        Iterate over the result within `translating_errors`; it also has `cancel`.
        """
        descriptor = METHODS[method]
        # One draw: a writer tries again by itself, and thousands may be doing so.
        stub: Any = self._search(Deadline(timeout), draws=1).stream_stream(
            _path(descriptor),
            request_serializer=getattr(messages, descriptor.input_type.name).SerializeToString,
            response_deserializer=getattr(messages, descriptor.output_type.name).FromString,
        )
        return self._track(stub(requests, timeout=timeout, metadata=self._metadata))

    @contextlib.contextmanager
    def translating_errors(self, channel: grpc.Channel | None = None) -> Iterator[None]:
        """Turns gRPC's errors into Outfeed's. They are those of `channel`, or else of the present one."""
        channel = channel or self._channel
        try:
            yield
        except grpc.RpcError as error:
            _untangle(error)
            trailers: Any = error.trailing_metadata() or ()
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION and _RUN_DELETED in trailers:
                raise RunDeletedError(error.details()) from None
            late = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            if error.code() == grpc.StatusCode.UNAVAILABLE or (late and self._has_choice):
                self._abandon(channel)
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
        if channel is not None and grpc_core.is_usable():
            channel.close()

    def _search(self, deadline: Deadline, draws: int) -> grpc.Channel:
        """Tries each address in turn, for a server that says it is ready or else any that answers.

        A DNS name leads to one of its servers by chance, so it is dialled up to `draws` times.
        """
        answering, failure, name_answered = None, "", False
        for tried in range(len(self._addresses) * draws):
            if tried == len(self._addresses) and not name_answered:
                break
            address, channel = self._addresses[self._index], self._open()
            try:
                if self._is_ready(channel, deadline) or not self._has_choice:
                    return self._checked(channel)  # The port may have changed hands during the dial.
                # The call then gets the server's own account of what is wrong.
                answering = channel
                name_answered |= is_name(address)
            except (errors.UnavailableError, errors.DeadlineExceededError) as error:
                if self._aborted or not deadline.left():
                    self._abandon(channel)
                    raise
                failure = str(error)
            self._abandon(channel)
        if answering is None:
            raise errors.UnavailableError(failure)
        return answering

    def _is_ready(self, channel: grpc.Channel, deadline: Deadline) -> bool:
        check: Any = channel.unary_unary("/grpc.health.v1.Health/Check")
        seconds = min(deadline.left(), _LIST_DIAL_SECONDS if len(self._addresses) > 1 else _DIAL_SECONDS)
        try:
            reply: bytes = self._track(check.future(b"", timeout=seconds, metadata=self._metadata)).result()
        except grpc.FutureCancelledError:
            raise errors.UnavailableError(f"gave up dialling {self.address}") from None
        except grpc.RpcError as error:
            _untangle(error)
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise self._translate(error.code(), error.details() or "") from None
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise errors.DeadlineExceededError(f"the server at {self.address} did not answer in time") from None
            return True  # Whatever it is, it answers.
        return reply != _NOT_SERVING

    def _abandon(self, channel: grpc.Channel | None) -> None:
        """Moves on to the next address, unless another call has done so since it got this channel."""
        if channel is not None and channel is self._channel:
            self._index = (self._index + 1) % len(self._addresses)
            self._channel = None

    def _track(self, call: Any) -> Any:
        _grpc_objects.add(call)
        self._calls = [weakref.ref(call), *(reference for reference in self._calls if reference() is not None)]
        if self._aborted:
            call.cancel()
        return call

    def _translate(self, code: grpc.StatusCode, details: str) -> errors.Error:
        if code == grpc.StatusCode.UNAVAILABLE:
            return errors.UnavailableError(
                f"the server at {self.address} is unavailable: {details}{self._hint(details)}"
            )
        if code == grpc.StatusCode.UNAUTHENTICATED:
            verdict = "refused the token" if self.token else "wants a token"
            return errors.PermissionDeniedError(
                f"the server at {self.address} {verdict} ({details}); set OUTFEED_TOKEN"
            )
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return UnknownCallError(
                f"{self.address} does not know this call; is it an Outfeed server, as new as this client, "
                f"and not decode-only? {details}"
            )
        if code == grpc.StatusCode.ABORTED:
            return AbortedError(details)
        return _ERRORS.get(code, errors.Error)(details)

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
        if not grpc_core.is_usable():
            raise errors.FailedPreconditionError(
                "this process was forked from one that uses gRPC, which does not survive a fork; "
                'query from the parent, or start this process with the "spawn" method'
            )
        if not (self.token.isascii() and self.token.isprintable()):
            raise errors.PermissionDeniedError("the token has characters other than printable ASCII; copy it again")
        channel = self._channel
        if channel is None:
            channel = self._channel = self._new_channel()
            _grpc_objects.add(channel)
        return self._checked(channel)

    def _checked(self, channel: grpc.Channel) -> grpc.Channel:
        """Before each call, since a channel dials again by itself."""
        try:
            if self.token and not self._uses_tls:
                check_token_stays_here(self.address)
            if self._is_unnamed and not self._uses_tls:
                check_default_server()
        except errors.Error:
            self._abandon(channel)
            raise
        return channel

    def _new_channel(self) -> grpc.Channel:
        interval, timeout = _LIST_KEEPALIVE_MS if len(self._addresses) > 1 else _KEEPALIVE_MS
        options: list[tuple[str, Any]] = [
            *_OPTIONS,
            ("grpc.keepalive_time_ms", interval),
            ("grpc.keepalive_timeout_ms", timeout),
            # While gRPC's own pings for flow control are unanswered, only this applies.
            ("grpc.http2.ping_timeout_ms", timeout),
        ]
        address = self._addresses[self._index]
        if is_loopback(address):
            options.append(("grpc.enable_http_proxy", 0))
        if self._is_unnamed:  # gRPC would take a call that a closing server turned away to the port's next holder.
            options.append(("grpc.enable_retries", 0))
        tls = read_tls(self.token)
        self._uses_tls = tls is not None
        if tls is not None and tls.server_name:
            options.append(("grpc.ssl_target_name_override", tls.server_name))
        return grpc_core.new_channel(address, options, tls)


def _untangle(error: grpc.RpcError) -> None:
    """A failed call raises itself, which ties it and its channel into a cycle.

    The collector would run their finalisers on any thread, and on the job's own they would swallow a Ctrl-C.
    """
    error.__traceback__ = None


def _path(method: Any) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"
