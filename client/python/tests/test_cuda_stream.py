import functools
from unittest import mock

import pytest

from outfeed._base import cuda as _cuda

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
    monkeypatch.setattr(_cuda, "_own_stream", functools.cache(_cuda._own_stream.__wrapped__))
    assert [_cuda.Transfer(torch.tensor(step)).fetch().item() for step in range(40)] == list(range(40))
    made, unused = (cuda.ExternalStream, cuda.Stream) if has_driver else (cuda.Stream, cuda.ExternalStream)
    assert (made.call_count, unused.call_count) == (1, 0)
    assert cuda.stream.call_args_list == [mock.call(made.return_value)] * 40
