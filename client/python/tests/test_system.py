"""Which GPUs a process reports, with stand-ins for NVML and PyTorch."""

import sys
import types

import pytest

from outfeed._logging import system as _system

UUIDS = ["GPU-aa00", "GPU-ab11", "GPU-cc22", "GPU-dd33"]


class Nvml:
    def __init__(self, broken=None):
        self.broken = broken

    def nvmlDeviceGetCount_v2(self, count):
        count.contents.value = len(UUIDS)

    def nvmlDeviceGetHandleByIndex_v2(self, index, device):
        device.contents.value = index + 1
        return 15 if index == self.broken else 0

    def nvmlDeviceGetUUID(self, device, text, size):
        text.value = UUIDS[device.value - 1].encode()
        return 0

    def nvmlDeviceGetUtilizationRates(self, device, utilization):
        utilization.contents.gpu = 80 + device.value - 1
        return 0

    def nvmlDeviceGetMemoryInfo(self, device, memory):
        memory.contents.used = 2**35 + device.value - 1
        return 0


def series_of(indexes):
    bases = {"utilization_percent": 80, "memory_bytes": 2**35}
    return {f"system/gpu/{UUIDS[index]}/{name}": base + index for index in indexes for name, base in bases.items()}


@pytest.fixture(autouse=True)
def _no_torch_and_all_visible(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "variables", "place", "expected"),
    [
        (None, {}, (0, 0), [0, 1, 2, 3]),
        ("", {}, (0, 0), []),
        ("3, 1", {}, (0, 1), [1, 3]),
        ("GPU-cc,GPU-a,0", {}, (0, 0), [2]),
        ("1,-1,2", {}, (0, 0), [1]),
        ("1,1,2", {}, (0, 0), [1]),
        ("3,1", {"RANK": 2, "WORLD_SIZE": 4, "LOCAL_RANK": 0}, (2, 4), [3]),
        (None, {"RANK": 3, "WORLD_SIZE": 4, "LOCAL_RANK": 1}, (3, 4), [1]),
        ("2", {"SLURM_PROCID": 7, "SLURM_NTASKS": 8, "SLURM_LOCALID": 3}, (7, 8), [2]),
        ("0,2", {"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}, (1, 2), [0, 2]),
        (None, {"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_LOCALID": 0, "SLURM_STEP_NUM_NODES": 2}, (6, 8), [2]),
    ],
)
def test_a_rank_reports_its_own_gpus_by_uuid(monkeypatch, visible, variables, place, expected):
    for name, value in {**variables, "CUDA_VISIBLE_DEVICES": visible}.items():
        if value is not None:
            monkeypatch.setenv(name, str(value))
    assert _system._gpu_use(Nvml(), *place) == series_of(expected)


def test_a_device_that_fails_is_left_out():
    assert _system._gpu_use(Nvml(broken=1), 0, 0) == series_of([0, 2, 3])


def test_the_gpus_on_which_torch_has_memory_are_the_jobs_own(monkeypatch):
    cuda = types.SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=[0, 512].__getitem__,
        get_device_properties=lambda index: types.SimpleNamespace(uuid=["aa00", "dd33"][index]),
    )
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    assert _system._gpu_use(Nvml(), 0, 0) == series_of([3])
