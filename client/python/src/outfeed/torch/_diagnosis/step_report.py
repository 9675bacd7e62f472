"""What is reported of every step: its batches' fingerprints, the time of its phases, and a layer that has jumped."""

from __future__ import annotations

import functools
import itertools
import math
import time
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from outfeed._base import cuda
from outfeed._logging.values import take_number
from outfeed.torch._recording.records import StepEntry
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.samples import sample_of

_INPUTS_READ = 4
_ELEMENTS_READ = 1024
_BATCHES_TOLD = 64
_JUMP = 3
_FADING = 0.9
_LEAST_PROBES = 3


class Clock:
    """Each mark names the phase that ends with it. On a GPU it is an event, so that the time is the device's."""

    def __init__(self) -> None:
        self.device: torch.device | None = None  # If it is CUDA's.
        self._marks: list[tuple[str, Any]] = []

    def mark(self, phase: str) -> None:
        if self.device is None:
            self._marks.append((phase, time.perf_counter()))
        else:
            event = torch.cuda.Event(enable_timing=True, blocking=True)  # type: ignore[no-untyped-call]
            event.record(torch.cuda.current_stream(self.device))
            self._marks.append((phase, event))

    def move_to(self, device: torch.device | None) -> None:
        if device != self.device:
            self.device, self._marks = device, []

    def take(self) -> functools.partial[dict[str, float]]:
        """What gives the seconds of each phase since the last call, and may wait for the device."""
        marks, self._marks = self._marks, self._marks[-1:]
        return functools.partial(_add_up, marks, self.device)


def _add_up(marks: Sequence[tuple[str, Any]], device: torch.device | None) -> dict[str, float]:
    seconds = dict.fromkeys(("data", "forward", "backward", "wait", "update"), 0.0)
    for (_, start), (phase, end) in itertools.pairwise(marks):
        seconds[phase] += end - start if device is None else cuda.seconds_between(start, end, device)
    return seconds


class Jumps:
    """Finds the first output of a step that is far larger than it has been lately. The run's threads call it."""

    def __init__(self) -> None:
        self._peaks: dict[str, tuple[float, int]] = {}  # With how often it has been probed.
        self._last_index = 0

    def find(self, step: StepEntry, index: int, report: Any) -> None:
        peaks, first = self._peaks, None
        for observations, rows, extremes in step.probes:
            sizes = np.abs(extremes.fetch().to_float64()).max(axis=1).tolist()
            for (name, kind, position, _, _), row in zip(observations, rows, strict=True):
                if kind == "activation" and (size := sizes[row]) < math.inf:
                    peak, probes = peaks.get(name, (0, 0))
                    peaks[name] = max(size, _FADING * peak), probes + 1
                    if size > _JUMP * peak > 0 and probes >= _LEAST_PROBES and (first is None or position < first[0]):
                        first = position, name, peak, size
        if first is not None:
            report.jump.name, report.jump.to, report.jump.steps = first[1], first[3], index - self._last_index
            setattr(report.jump, "from", first[2])
        self._last_index = index if step.probes else self._last_index


class StepReport:
    def __init__(self, index: int) -> None:
        self.draft = Draft("of_step", index)
        self._batches = 0

    def add_batch(self, inputs: Sequence[torch.Tensor]) -> None:
        self._batches += 1
        distinct = {id(tensor): tensor for tensor in inputs}.values()  # A language model's labels are its tokens.
        chosen = [tensor for tensor in distinct if tensor.numel() and not tensor.is_meta][:_INPUTS_READ]
        if chosen and self._batches <= _BATCHES_TOLD:
            fill = functools.partial(self._fingerprint, chosen[0].is_floating_point())
            self.draft.later(fill, *(sample_of(tensor, _ELEMENTS_READ) for tensor in chosen))

    def _fingerprint(self, is_real: bool, *samples: NDArray[np.float64]) -> None:
        body, first = self.draft.body, samples[0]
        body.batches.append(zlib.crc32(b"".join(sample.tobytes() for sample in samples)))
        if is_real:
            body.batch_size = max(body.batch_size, math.hypot(*first.tolist()) / math.sqrt(len(first)))
        else:
            body.batch_variety = max(body.batch_variety, len(set(first.tolist())) / len(first))

    def add_rates(self, optimizer: Any) -> None:
        for group in optimizer.param_groups:
            if isinstance(rate := group.get("lr"), torch.Tensor) and not rate.is_cpu:
                self.draft.later(self._add_rate, rate)
            elif rate is not None:
                self._add_rate(take_number(rate))

    def _add_rate(self, rate: Any) -> None:
        self.draft.body.learning_rate = max(self.draft.body.learning_rate, float(np.asarray(rate).item()))

    def finish(self, step: StepEntry, clock: Clock, jumps: Jumps, *, is_alone: bool, logs_times: bool) -> Draft:
        draft, read_times = self.draft, clock.take()

        def fill() -> None:
            seconds = read_times()
            if is_alone:
                seconds["backward"] += seconds.pop("wait")
            for phase in ("data", "forward", "backward", "update"):
                setattr(draft.body, f"{phase}_seconds", seconds[phase])
            if logs_times:
                draft.row = {f"system/time/{phase}_seconds": value for phase, value in seconds.items()}
            jumps.find(step, draft.report.index, draft.body)

        # The run's threads take it up only once the device has come so far.
        marker = () if clock.device is None else (torch.empty(1, device=clock.device),)
        draft.later(lambda *_: fill(), *marker)
        return draft
