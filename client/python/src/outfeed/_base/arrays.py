"""Values of numpy, PyTorch, TensorFlow and JAX as arrays in the API's dtypes. No framework is imported."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outfeed._base import cuda
from outfeed._base.api import DTYPE, messages
from outfeed._base.frameworks import is_a, is_tensorflow

_MAX_DIMENSIONS = 32
# The dtypes that numpy lacks travel as their bits.
_BITS = {"bfloat16": "<u2", "float8_e4m3fn": "u1", "float8_e5m2": "u1"}


@dataclass(frozen=True)
class Array:
    """Elements in host memory: row-major and little-endian, bfloat16 and float8 as unsigned integers."""

    dtype: str
    data: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes)

    def ready(self) -> bool:
        return True

    def fetch(self) -> Array:
        return self

    def to_message(self) -> Any:
        self.write_to(tensor := messages.Tensor())
        return tensor

    def write_to(self, tensor: Any) -> None:
        """Fills a Tensor message where it is, which saves copying it into its parent."""
        tensor.dtype = DTYPE.numbers[self.dtype]
        tensor.shape.extend(self.shape)
        tensor.data = self.data.tobytes()

    def to_float64(self) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):  # Converting a signalling NaN counts as invalid.
            if self.dtype == "bfloat16":
                return (self.data.astype(np.uint32) << np.uint32(16)).view(np.float32).astype(np.float64)
            if self.dtype == "float8_e5m2":
                return (self.data.astype(np.uint16) << np.uint16(8)).view(np.float16).astype(np.float64)
            if self.dtype == "float8_e4m3fn":
                return np.asarray(_e4m3fn_values()[self.data])
            if self.dtype == "bool":
                return np.asarray(self.data.view(np.uint8) != 0, np.float64)
            return self.data.astype(np.float64)


@dataclass(frozen=True)
class DeviceArray:
    """A snapshot that may still be on its way. `fetch` waits for the device; `ready` is true if it need not."""

    shape: tuple[int, ...]
    nbytes: int
    ready: Callable[[], bool]
    fetch: Callable[[], Array]


Snapshot = Array | DeviceArray


def to_array(value: Any) -> Array:
    """Reads a value now, sharing its memory if possible. Raises TypeError or ValueError unless it is numbers."""
    return _take(value, copy=False).fetch()


def snapshot(value: Any) -> Snapshot:
    """Like `to_array`, but later changes to the value do not show, and no device is waited for."""
    return _take(value, copy=True)


def is_on_host(value: Any) -> bool:
    """Whether reading the value waits for nothing."""
    value = _unwrap(value)
    if is_a(value, "torch", "Tensor"):
        return bool(value.is_cpu)
    if is_a(value, "jax", "Array") and not isinstance(value, sys.modules["jax"].core.Tracer):
        return all(device.platform == "cpu" for device in value.devices()) and bool(value.is_ready())
    return not (is_tensorflow(value) and re.search("[GT]PU", getattr(value, "device", "")))


def estimate_bytes(value: Any) -> int:
    """The size of a snapshot, or 0 if the value does not tell."""
    try:
        return int(value.nbytes)
    except (AttributeError, RuntimeError, TypeError):
        return 0


def _unwrap(value: Any) -> Any:
    return value.value if is_a(value, "keras", "Variable") and not is_tensorflow(value) else value


def _take(value: Any, copy: bool) -> Snapshot:
    if isinstance(value, np.ndarray):
        return _from_numpy(value, copy)
    value = _unwrap(value)
    if is_a(value, "torch", "Tensor"):
        return _from_torch(value, copy)
    if is_a(value, "jax", "Array"):
        return _from_jax(value)
    if is_tensorflow(value):
        return _from_tensorflow(value)
    return _from_numpy(value, copy)


def _from_numpy(value: Any, copy: bool) -> Array:
    data = np.asarray(value)
    if data.ndim > _MAX_DIMENSIONS:
        raise ValueError(f"it has {data.ndim} dimensions, and the limit is {_MAX_DIMENSIONS}")
    dtype = data.dtype.name
    if dtype in _BITS:
        data = data.view(f"{data.dtype.byteorder}u{data.dtype.itemsize}".lstrip("|"))
        stored = np.dtype(_BITS[dtype])
    elif dtype in DTYPE.numbers:
        stored = data.dtype.newbyteorder("<")
    elif dtype.startswith(("float", "int", "uint")):  # Long double, and the rarer types of ml_dtypes.
        dtype, stored = "float64", np.dtype("<f8")
    elif isinstance(value, np.ndarray):
        raise TypeError(f"its dtype is {dtype}, not a real number or bool")
    else:
        raise TypeError(f"it is a {type(value).__name__}, not a real number or an array of them")
    with np.errstate(all="ignore"):
        return Array(dtype, data.astype(stored, order="C", copy=copy))


def _from_torch(tensor: Any, copy: bool) -> Snapshot:
    torch = sys.modules["torch"]
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):  # A DTensor: each rank speaks for its own shard.
        tensor = tensor.to_local()
    if tensor.is_complex():
        raise TypeError(f"its dtype is {tensor.dtype}, not a real number or bool")
    if tensor.device.type == "cpu":
        return _from_host_torch(tensor, copy)

    if tensor.is_cuda and cuda.is_capturing():
        raise TypeError("it is being captured in a CUDA graph and has no value; log it after each replay")
    layout = {"memory_format": torch.contiguous_format} if tensor.layout == torch.strided else {}
    clone = tensor.clone(**layout) if copy else tensor
    shape, nbytes = tuple(clone.shape), clone.numel() * clone.element_size()
    if not clone.is_cuda:
        return DeviceArray(shape, nbytes, lambda: False, lambda: _from_host_torch(clone.cpu(), copy=False))
    transfer = cuda.Transfer(clone)
    return DeviceArray(shape, nbytes, transfer.ready, lambda: _from_host_torch(transfer.fetch(), copy=False))


def _from_host_torch(tensor: Any, copy: bool) -> Array:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    tensor = tensor.resolve_neg()
    dtype = str(tensor.dtype).removeprefix("torch.")
    if dtype in _BITS:
        bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.uint8).numpy()
        return Array(dtype, _from_numpy(bits.view(_BITS[dtype]), copy).data)
    return _from_numpy((tensor if dtype in DTYPE.numbers else tensor.float()).numpy(), copy)


def _from_jax(array: Any) -> DeviceArray:
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise TypeError("it is being traced and has no value; log it outside jax.jit")
    clone = array.copy()  # The original is immutable, but a later step may donate its memory.
    return DeviceArray(tuple(clone.shape), clone.nbytes, clone.is_ready, lambda: _from_numpy(clone, copy=False))


def _from_tensorflow(value: Any) -> DeviceArray:
    tf = sys.modules["tensorflow"]
    if not tf.executing_eagerly():
        raise TypeError("it is being traced and has no value; log it outside tf.function")
    # Tensors are immutable, and a variable copies its memory on the next write if that has been read.
    tensor = tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else tf.convert_to_tensor(value)
    shape = tuple(tensor.shape)
    nbytes = math.prod(shape) * tensor.dtype.size
    on_host = is_on_host(tensor)
    return DeviceArray(shape, nbytes, lambda: on_host, lambda: _from_numpy(np.asarray(tensor.numpy()), copy=False))


@functools.cache
def _e4m3fn_values() -> NDArray[np.float64]:
    code = np.arange(128)
    exponent, fraction = code >> 3, (code & 7) / 8
    magnitudes = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    magnitudes[127] = np.nan
    return np.concatenate([magnitudes, -magnitudes])
