"""Reads PyTorch's CUDA tensors from the run's own threads, out of the job's way."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from typing import Any

from outfeed._base.threads import is_own_thread

_NON_BLOCKING = 1  # Such a stream does not take turns with the default stream.
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


def is_capturing() -> bool:
    """Whether this thread's work is going into a CUDA graph instead of being done."""
    cuda = sys.modules["torch"].cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


@functools.cache
def _driver() -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL("libcuda.so.1") if sys.modules["torch"].version.cuda else None
    return None


@contextlib.contextmanager
def _reading(device: Any) -> Iterator[None]:
    """Lets this thread query and wait for the device while the job captures a graph.

    By default that fails on every thread, and spoils the capture. A thread in relaxed mode is exempt, as long as it
    keeps off the capturing stream and the events recorded in the capture.
    """
    cuda, driver, mode = sys.modules["torch"].cuda, _driver(), ctypes.c_int(_RELAXED)
    if is_own_thread():
        cuda.set_device(device)  # A new thread is on GPU 0, and would open a context there.
    with cuda.device(device):
        exchange = getattr(driver, "cuThreadExchangeStreamCaptureMode", None)
        if exchange is None or exchange(ctypes.byref(mode)) != 0:
            yield
            return
        try:
            yield
        finally:
            exchange(ctypes.byref(mode))  # The thread may be the job's.


@functools.cache
def _own_stream(device: int) -> Any:
    """`torch.cuda.Stream` hands out 32 streams in turn, any of which the job may be using. The driver makes new ones.

    The device's context must be this thread's current one.
    """
    cuda, driver, handle = sys.modules["torch"].cuda, _driver(), ctypes.c_void_p()
    if driver is not None and driver.cuStreamCreate(ctypes.byref(handle), _NON_BLOCKING) == 0:
        return cuda.ExternalStream(handle.value, device)
    return cuda.Stream(device)


class Transfer:
    """A tensor that the current stream may still be computing, and that nothing will change. Any thread may call it."""

    def __init__(self, tensor: Any) -> None:
        cuda = sys.modules["torch"].cuda
        self._tensor = tensor
        self._computed = cuda.Event(blocking=True)  # Whoever waits for it sleeps, and leaves the core to the job.
        self._computed.record(cuda.current_stream(tensor.device))

    def ready(self) -> bool:
        with _reading(self._tensor.device):
            return bool(self._computed.query())

    def fetch(self) -> Any:
        """A copy in host memory."""
        torch, tensor = sys.modules["torch"], self._tensor
        with _reading(tensor.device):
            self._computed.synchronize()
            stream = _own_stream(tensor.device.index)
        # On another stream, so that the copy neither waits for later training steps nor holds them up.
        with _reading(tensor.device), torch.cuda.stream(stream):
            if tensor.layout != torch.strided or tensor.is_quantized:
                return tensor.cpu()
            # Not `cpu()`: under `set_sync_debug_mode`, which holds for all threads, that would warn or raise.
            copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor, non_blocking=True)
            stream.record_event().synchronize()
            return copy


def seconds_between(first: Any, last: Any, device: Any) -> float:
    """Of two events that were recorded with timing. It waits for the last."""
    with _reading(device):
        last.synchronize()
        return float(first.elapsed_time(last)) / 1000
