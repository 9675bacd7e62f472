"""Finds the lines where a job's first NaN arose, by looking at every operation. It checks what the cases expect."""

import contextlib
import re
import traceback
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_TORCH = str(Path(torch.__file__).parent) + "/"
# These give uninitialised memory, or the infinities of a mask.
_NO_ARITHMETIC = re.compile("empty|fill|full|scalar_tensor|where|lift_fresh|c10d")


def _floats(values):
    return [value for value in tree_leaves(values) if torch.is_tensor(value) and value.is_floating_point()]


def _line():
    """The innermost line outside PyTorch. In the backward pass, that of the forward operation."""
    if node := torch._C._current_autograd_node():
        frames = [re.match(r'\s*File "(.*?)".*\n?(.*)', text).groups() for text in node.metadata.get("traceback_", [])]
    else:
        frames = [(frame.filename, frame.line) for frame in traceback.extract_stack()]
    return next((line.strip() for file, line in frames[::-1] if not file.startswith(_TORCH) and file != __file__), "")


class _Tracer(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.lines, self.done = [], False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if self.done or operation.is_view or _NO_ARITHMETIC.search(str(operation)):
            return operation(*arguments, **keywords or {})
        was_finite = all(value.isfinite().all() for value in _floats(arguments))
        result = operation(*arguments, **keywords or {})
        self.done = any(value.isnan().any() for value in _floats(result))
        if self.done or (was_finite and any(value.isinf().any() for value in _floats(result))):
            self.lines.append(_line())
        return result


@contextlib.contextmanager
def first_bad_lines():
    """Gives a list, which gains the lines that make infinities of finite tensors, and last that of the first NaN."""
    with torch.autograd.set_detect_anomaly(True, check_nan=False), _Tracer() as tracer:
        yield tracer.lines
