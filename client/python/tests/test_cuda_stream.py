import functools
import threading
from unittest import mock

import pytest

from outfeed._base import cuda as _cuda
from outfeed._base.threads import start_thread

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("has_driver", [True, False])
def test_all_reads_from_a_gpu_share_one_stream(monkeypatch, has_driver):
    """PyTorch's CUDA module and the driver are stand-ins here; tests/cuda has the same on a GPU."""
    cuda, driver = mock.MagicMock(), mock.Mock(**{"cuStreamCreate.return_value": 0})
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(
        _cuda.ctypes, "CDLL", mock.Mock(return_value=driver, side_effect=None if has_driver else OSError)
    )
    for name in ("_own_stream", "_driver"):
        monkeypatch.setattr(_cuda, name, functools.cache(getattr(_cuda, name).__wrapped__))
    assert [_cuda.Transfer(torch.tensor(step)).fetch().item() for step in range(40)] == list(range(40))
    made, unused = (cuda.ExternalStream, cuda.Stream) if has_driver else (cuda.Stream, cuda.ExternalStream)
    assert (made.call_count, unused.call_count) == (1, 0)
    assert cuda.stream.call_args_list == [mock.call(made.return_value)] * 40


@pytest.mark.parametrize("on_own_thread", [True, False])
def test_reads_are_made_in_relaxed_mode_and_leave_the_jobs_thread_as_it_was(monkeypatch, on_own_thread):
    """In any other mode, CUDA would fail them and spoil a graph that the job is capturing."""
    thread, modes = threading.local(), []

    def exchange(pointer):
        pointer._obj.value, thread.mode = getattr(thread, "mode", 0), pointer._obj.value
        return 0

    def note(*_):
        modes.append(getattr(thread, "mode", 0))
        return 0

    cuda, driver = mock.MagicMock(), mock.Mock(cuThreadExchangeStreamCaptureMode=exchange, cuStreamCreate=note)
    event, copied = cuda.Event.return_value, cuda.ExternalStream.return_value.record_event.return_value
    event.query = event.synchronize = copied.synchronize = note
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(_cuda, "_driver", lambda: driver)
    monkeypatch.setattr(_cuda, "_own_stream", functools.cache(_cuda._own_stream.__wrapped__))
    transfer = _cuda.Transfer(torch.ones(()))

    def read():
        transfer.ready()
        transfer.fetch()
        note()

    start_thread("reader", read).join() if on_own_thread else read()
    assert modes == [2, 2, 2, 2, 0]
    assert cuda.set_device.called == on_own_thread
