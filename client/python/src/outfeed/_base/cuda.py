"""Reads PyTorch's CUDA tensors from the run's own threads, out of the job's way."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from typing import Any

_NON_BLOCKING = 1  # Such a stream does not take turns with the default stream.


def is_capturing() -> bool:
    """Whether this thread's work is going into a CUDA graph instead of being done."""
    cuda = sys.modules["torch"].cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


@functools.cache
def _own_stream(device: int) -> Any:
    """`torch.cuda.Stream` hands out 32 streams in turn, any of which the job may be using. The driver makes new ones.

    The device's context must be this thread's current one.
    """
    torch = sys.modules["torch"]
    with contextlib.suppress(OSError, AttributeError):
        handle = ctypes.c_void_p()
        if torch.version.cuda and ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), _NON_BLOCKING) == 0:
            return torch.cuda.ExternalStream(handle.value, device)
    return torch.cuda.Stream(device)


class Transfer:
    """A tensor that the current stream may still be computing, and that nothing will change. Any thread may call it."""

    def __init__(self, tensor: Any) -> None:
        cuda = sys.modules["torch"].cuda
        self._tensor = tensor
        self._caller = threading.get_ident()
        self._computed = cuda.Event(blocking=True)  # Whoever waits for it sleeps, and leaves the core to the job.
        self._computed.record(cuda.current_stream(tensor.device))

    def ready(self) -> bool:
        return bool(self._computed.query())

    def fetch(self) -> Any:
        """A copy in host memory."""
        torch, tensor = sys.modules["torch"], self._tensor
        if threading.get_ident() != self._caller:
            torch.cuda.set_device(tensor.device)  # A new thread is on GPU 0, and would open a context there.
        with torch.cuda.device(tensor.device):
            self._computed.synchronize()
            stream = _own_stream(tensor.device.index)
        # On another stream, so that the copy neither waits for later training steps nor holds them up.
        with torch.cuda.stream(stream):
            if tensor.layout != torch.strided or tensor.is_quantized:
                return tensor.cpu()
            # Not `cpu()`: under `set_sync_debug_mode`, which holds for all threads, that would warn or raise.
            copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor, non_blocking=True)
            stream.record_event().synchronize()
            return copy
