"""Channels on a gRPC core of the client's own.

gRPC's fork handlers print a line at every fork while a call is open, and can crash a child that is forked during a
dial. But they can only be turned off for a whole core, and the job's children need them to use gRPC themselves, as
data loaders do to read from cloud storage. So grpcio's extension module, which holds the core, is loaded a second time.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import os
import tempfile
import threading
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc

from outfeed._base.threads import signals_blocked
from outfeed._transport.tls import Tls

_loading = threading.RLock()
_channels: Any = None  # The module `grpc._channel`, on the core that is used.
_started = False
_inherited = False


def is_usable() -> bool:
    """False in a process forked from one that had connected, where a gRPC call may hang for ever."""
    return not _inherited


def start() -> None:
    """Best called on a thread of the job, which then cannot start a program while the environment is changed."""
    global _channels, _started
    _started = True
    with _loading, signals_blocked():
        if _channels is None:
            try:
                _channels = _load_again()
            except Exception:  # The job's own core serves, with its settings as they are.
                _channels = importlib.import_module("grpc._channel")


def new_channel(address: str, options: Sequence[tuple[str, Any]], tls: Tls | None) -> grpc.Channel:
    start()
    credentials = None
    if tls is not None:
        public = grpc.ssl_channel_credentials
        own = types.FunctionType(public.__code__, {**public.__globals__, "_cygrpc": _channels.cygrpc})
        credentials = own(tls.authorities, tls.key, tls.certificate)._credentials
    with signals_blocked():  # The core starts its threads.
        channel: grpc.Channel = _channels.Channel(address, options, credentials, None)
    return channel


def _load_again() -> Any:
    channels = _execute(importlib.util.find_spec("grpc._channel"))
    name, image = channels.cygrpc.__name__, Path(channels.cygrpc.__file__).read_bytes()
    if b"libgrpc." in image or b"libabsl_" in image:
        raise ImportError("the core is a shared library, of which a process has only one")
    settings = {"GRPC_ENABLE_FORK_SUPPORT": "0", "GRPC_VERBOSITY": os.environ.get("GRPC_VERBOSITY", "ERROR")}
    with _file_of(image) as path, _native_environment(settings):
        loader = importlib.machinery.ExtensionFileLoader(name, path)
        channels.cygrpc = core = _execute(importlib.util.spec_from_loader(name, loader))
        core._GRPC_ENABLE_FORK_SUPPORT = False
        core.CompletionQueue()  # The core reads its settings once, when it first starts.
    # A tracing plugin of the job belongs to the other core.
    channels._observability = core._observability = _execute(importlib.util.find_spec("grpc._observability"))
    return channels


def _execute(spec: Any) -> Any:
    """A new instance of a module, which `sys.modules` does not list."""
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _file_of(image: bytes) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        if hasattr(os, "memfd_create"):
            # Never closed: the loader would take another library under the same path for this one.
            path = Path(f"/proc/self/fd/{os.memfd_create('outfeed-grpc')}")
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "cygrpc.so")
        path.write_bytes(image)
        yield str(path)


@contextlib.contextmanager
def _native_environment(variables: Mapping[str, str]) -> Iterator[None]:
    try:
        for name, value in variables.items():
            os.putenv(name, value)
        yield
    finally:
        for name in variables:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)


def _after_fork() -> None:
    global _inherited
    _inherited = _started


os.register_at_fork(after_in_child=_after_fork)
