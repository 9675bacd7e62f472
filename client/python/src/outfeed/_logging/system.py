"""The series under system/."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import time
from pathlib import Path
from typing import Any

from outfeed._logging import launch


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


def _devices(nvml: Any) -> list[tuple[str, Any]]:
    """The UUID and handle at each index. The UUID is "" if the device does not answer."""
    count, devices = ctypes.c_uint(0), []
    nvml.nvmlDeviceGetCount_v2(ctypes.pointer(count))
    for index in range(count.value):
        device, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(96)
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(device)) == 0:
            nvml.nvmlDeviceGetUUID(device, uuid, len(uuid))
        devices.append((uuid.value.decode(errors="replace"), device))
    return devices


def _visible(uuids: list[str]) -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return uuids
    visible: list[str] = []
    for entry in map(str.strip, listed.split(",")):
        found = [uuid for index, uuid in enumerate(uuids) if entry == str(index) or (entry and uuid.startswith(entry))]
        if len(found) != 1 or found[0] in visible:
            break
        visible += found
    return visible


def _used_by_torch() -> list[str]:
    """Asking opens no CUDA context."""
    with contextlib.suppress(Exception):  # It is not imported, or too old to tell.
        if (cuda := sys.modules["torch"].cuda).is_initialized():
            used = filter(cuda.memory_reserved, range(cuda.device_count()))
            return [f"GPU-{cuda.get_device_properties(index).uuid}" for index in used]
    return []


def _own(uuids: list[str], rank: int, world_size: int) -> list[str]:
    """By the rules of docs/spool.md."""
    if used := _used_by_torch():
        return used
    visible, place = _visible(uuids), launch.launcher_place()
    if (place.rank, place.world_size) != (rank, world_size):
        place = launch.Place(rank, world_size)
    if not visible or place.alone_on_host or (rank == 0 and world_size <= 1):
        return visible
    return [visible[(rank if place.local_rank is None else place.local_rank) % len(visible)]]


def _gpu_use(nvml: Any, rank: int, world_size: int) -> dict[str, float]:
    values: dict[str, float] = {}
    devices = _devices(nvml)
    own = _own([uuid for uuid, _ in devices], rank, world_size)
    for uuid, device in devices:
        if uuid and uuid in own:
            utilization, memory = _Utilization(), _Memory()
            if nvml.nvmlDeviceGetUtilizationRates(device, ctypes.pointer(utilization)) == 0:
                values[f"system/gpu/{uuid}/utilization_percent"] = utilization.gpu
            if nvml.nvmlDeviceGetMemoryInfo(device, ctypes.pointer(memory)) == 0:
                values[f"system/gpu/{uuid}/memory_bytes"] = memory.used
    return values


class SystemMonitor:
    def __init__(self) -> None:
        self._clocks = time.process_time(), time.monotonic()

    def sample(self, rank: int, world_size: int) -> dict[str, float]:
        """CPU use is since the last sample. What this machine cannot tell is left out."""
        (cpu_before, before), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        values = {"system/cpu_percent": 100 * (self._clocks[0] - cpu_before) / (self._clocks[1] - before)}
        with contextlib.suppress(OSError):
            pages = int(Path("/proc/self/statm").read_bytes().split()[1])
            values["system/memory_bytes"] = pages * os.sysconf("SC_PAGE_SIZE")
        if (nvml := _nvml()) is not None:
            values.update(_gpu_use(nvml, rank, world_size))
        return values
