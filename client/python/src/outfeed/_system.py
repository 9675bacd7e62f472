"""The series under system/."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import time
from pathlib import Path
from typing import Any


class _Utilization(ctypes.Structure):
    _fields_ = (("gpu", ctypes.c_uint), ("memory", ctypes.c_uint))


class _Memory(ctypes.Structure):
    _fields_ = (("total", ctypes.c_ulonglong), ("free", ctypes.c_ulonglong), ("used", ctypes.c_ulonglong))


@functools.cache
def _nvml() -> Any:
    """NVIDIA's management library, which comes with the driver and opens no CUDA context; or None."""
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL("libnvidia-ml.so.1")
        if library.nvmlInit_v2() == 0:
            return library
    return None


def _gpu_use(nvml: Any) -> dict[str, float]:
    values: dict[str, float] = {}
    count = ctypes.c_uint(0)
    nvml.nvmlDeviceGetCount_v2(ctypes.pointer(count))
    for index in range(count.value):
        device, utilization, memory = ctypes.c_void_p(), _Utilization(), _Memory()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(device)) != 0:
            continue
        if nvml.nvmlDeviceGetUtilizationRates(device, ctypes.pointer(utilization)) == 0:
            values[f"system/gpu/{index}/utilization_percent"] = utilization.gpu
        if nvml.nvmlDeviceGetMemoryInfo(device, ctypes.pointer(memory)) == 0:
            values[f"system/gpu/{index}/memory_bytes"] = memory.used
    return values


class SystemSampler:
    def __init__(self) -> None:
        self._clocks = time.process_time(), time.monotonic()

    def sample(self) -> dict[str, float]:
        """CPU use is since the last sample. What this machine cannot tell is left out."""
        (cpu_before, before), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        values = {"system/cpu_percent": 100 * (self._clocks[0] - cpu_before) / (self._clocks[1] - before)}
        with contextlib.suppress(OSError):
            pages = int(Path("/proc/self/statm").read_bytes().split()[1])
            values["system/memory_bytes"] = pages * os.sysconf("SC_PAGE_SIZE")
        if (nvml := _nvml()) is not None:
            values.update(_gpu_use(nvml))
        return values
