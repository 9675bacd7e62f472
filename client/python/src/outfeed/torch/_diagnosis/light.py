"""On the CPU, most steps of a large model are light: nothing is probed unless a rough look finds a fault."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from outfeed.torch._diagnosis.replay import Show
from outfeed.torch._model.hooks import tensors_in
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._recording.recorder import Recorder, plain
from outfeed.torch._recording.samples import rough_size
from outfeed.torch._state import Options, Step

# A probe costs about as much as reading so many bytes. A model that costs less than the limit is probed at every step.
_PROBE_BYTES = 40 << 10
_SMALL_MODEL_BYTES = 8 << 20


class LightSteps:
    """The probes that a light step has missed are taken when it is run again, so it must be one that can be."""

    def __init__(self, options: Options, modules: Modules, parameters: Parameters, recorder: Recorder) -> None:
        self._options = options
        self._modules = modules
        self._parameters = parameters
        self._recorder = recorder
        self._is_large = False
        self._was_plain = False

    def survey(self, weights: Sequence[Held]) -> None:
        cost = sum(held.numel() * held.element_size() + 2 * _PROBE_BYTES for _, held in weights)
        is_on_host = all(held.is_cpu for _, held in weights)
        self._is_large = is_on_host and cost + _PROBE_BYTES * len(self._modules.by_id) > _SMALL_MODEL_BYTES

    def begin_step(self, step: Step, *, needs_probes: bool) -> None:
        needs_probes |= step.sampled or self._options.capture or self._options.output_gradients
        step.is_light = self._is_large and self._was_plain and not needs_probes
        self._modules.pause(step.is_light)

    def end_step(self, step: Step) -> None:
        # In float16, the way to an overflow is worth every step's probes.
        self._was_plain = step.is_plain and step.backward_passes > 0 and not step.has_float16

    def has_bad_outputs(self, step: Step, outputs: Sequence[torch.Tensor]) -> bool:
        if not step.is_light or math.isfinite(rough_size(outputs)):
            return False
        return any(not plain(one).amax() < math.inf for one in outputs if one.numel())  # -Inf is what a mask holds.

    def has_bad_gradients(self, step: Step) -> bool:
        if not step.is_light:
            return False
        gradients = [getattr(weight.held(), "grad", None) for weight in self._parameters.trained]
        if math.isfinite(size := rough_size([gradient for gradient in gradients if gradient is not None])):
            step.losses["the gradients", 0] = size  # So that an odd one raises suspicion.
        return not math.isfinite(size)

    def has_bad_weights(self, step: Step, weights: Sequence[Held]) -> bool:
        return step.is_light and not math.isfinite(rough_size([held for _, held in weights if held.requires_grad]))

    def wake(self, step: Step) -> Show | None:
        """The rest of the step is probed. If it was light, returns what takes the probes that it has missed."""
        if not step.is_light:
            return None
        step.is_light = False
        self._modules.pause(False)
        return lambda name, kind, tensor: self._see(step, name, kind, tensor)

    def see_output(self, step: Step, output: Any) -> None:
        """The model's own, for a pass that could not be run again."""
        for path, tensor in tensors_in((output,)):
            self._see(step, f"output{path}", "activation", tensor)

    def _see(self, step: Step, name: str, kind: str, tensor: torch.Tensor) -> None:
        if self._options.gradients if kind == "local gradient" else self._options.activations:
            self._recorder.see(name, kind, tensor, step.last_pass)
