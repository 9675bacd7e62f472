"""A thread that looks at the job's thread ten times a second: for what it waits for, and for a standstill."""

from __future__ import annotations

import collections
import contextlib
import dis
import itertools
import re
import statistics
import sys
import threading
import time
from typing import Any

from outfeed._base.api import PHASE, messages
from outfeed._base.stacks import Frame, Frames, blamed_frame, frames_from, own_frame, package_of, source_line
from outfeed._base.stacks import stack_message as to_message
from outfeed._base.threads import start_thread
from outfeed._base.waiting import Event
from outfeed._logging.entries import ReportEntry
from outfeed._run import Run

_PERIOD_SECONDS = 0.1
_FIRST_WINDOW_SECONDS = 2
_USUAL_WINDOW_SECONDS = 10
_STILL_SHARE = 0.8
_USUAL_STEPS = 3
_FRAMES_OF_A_PLACE = 6
_COLLECTIVE = re.compile(r"torch[/\\](distributed[/\\](?!checkpoint)|nn[/\\]parallel[/\\]distributed)")
_LOADER = re.compile(r"torch[/\\]utils[/\\]data[/\\]")
_LONG_WORK = re.compile(r"(?<![a-z])(eval|validat|predict|generat|sav(e|ing)|checkpoint|ckpt|compil|upload|breakpoint)")


class Monitor:
    """The job's thread sets the attributes.

    Attributes:
        beats: goes up whenever the job shows progress.
        phase: that of its step, or "" between steps.
    """

    def __init__(self, run: Run) -> None:
        self.beats = 0
        self.phase = ""
        self._run = run
        self._stopping = Event()
        self._job: int | None = None
        self._loop: Frames = []
        self._index = 0
        self._step_seconds: collections.deque[float] = collections.deque(maxlen=16)
        self._step_began = 0.0
        self._looks: list[Frame | None] = []  # Between steps: where it waited for data, or None if it did not.
        # The rest belongs to the thread.
        self._places: collections.Counter[tuple[Frame, ...]] = collections.Counter()
        self._place: tuple[Frame, ...] | None = None
        self._seconds = 0.0
        self._window_end = 0.0
        self._has_told = False

    def begin_step(self, index: int, frames: Frames | None) -> None:
        now = time.monotonic()
        if index > 1:
            self._step_seconds.append(now - self._step_began)
        self._index, self._step_began, self._loop = index, now, frames or self._loop
        was_running, self._job = self._job is not None, threading.get_ident()
        if not was_running:
            with contextlib.suppress(RuntimeError):  # No thread can start while the interpreter exits.
                start_thread("monitor", self._watch)

    def stop(self) -> None:
        self._stopping.set()

    def tell_waiting(self, waiting: Any) -> None:
        """Fills in a Waiting, and begins anew."""
        looks, self._looks = self._looks, []
        places = collections.Counter(filter(None, looks))
        waiting.looks, waiting.for_data = len(looks), places.total()
        if places:
            waiting.at.CopyFrom(source_line(places.most_common(1)[0][0]))

    def _watch(self) -> None:
        beats, last = -1, time.monotonic()
        while not self._stopping.wait(_PERIOD_SECONDS) and not self._run._writer.queue.closed:
            # A process that was suspended has not been standing still for so long.
            now = time.monotonic()
            passed, last = min(now - last, 1), now
            has_moved, beats = beats != self.beats, self.beats
            if has_moved:
                self._move_on()
            if has_moved and self.phase:
                continue
            frames = frames_from(sys._current_frames().get(self._job or 0))
            if not self.phase and len(self._looks) < 1000:
                self._looks.append(own_frame(frames) or blamed_frame(frames) if _waits_for_data(frames) else None)
            self._seconds += passed
            self._places[tuple(frames[:_FRAMES_OF_A_PLACE])] += 1
            if self._seconds >= self._window_end:
                self._end_window(frames)
        self._move_on()

    def _move_on(self) -> None:
        self._places.clear()
        self._place, self._seconds, self._window_end = None, 0, _FIRST_WINDOW_SECONDS
        if self._has_told:
            self._has_told = False
            self._tell(messages.Standstill())

    def _end_window(self, frames: Frames) -> None:
        place, looks = self._places.most_common(1)[0]
        if not place or looks < _STILL_SHARE * self._places.total() or self._place not in (None, place):
            self._move_on()
            return
        if tuple(frames[:_FRAMES_OF_A_PLACE]) != place:
            return
        self._place, seconds = place, self._seconds
        self._places.clear()
        self._window_end += max(_FIRST_WINDOW_SECONDS, min(seconds / 2, _USUAL_WINDOW_SECONDS), seconds / 10)
        usual = statistics.median(self._step_seconds.copy() or [0])
        in_loop, has_peers = _is_in_loop(frames, self._loop), (self._run.world_size or 1) > 1
        if seconds < _USUAL_STEPS * usual or not (in_loop or has_peers):
            return
        stack, self._has_told = to_message(frames), True
        in_backward = frames[0][0].co_name == "_engine_run_backward"
        waits = has_peers and (in_backward or any(_COLLECTIVE.search(code.co_filename) for code, _ in frames[:3]))
        still = messages.Standstill(
            seconds=seconds,
            usual_step_seconds=usual,
            # A wrapper may wait for other ranks before the model's own pass begins.
            phase=PHASE.numbers.get(self.phase or ("forward" if _calls_the_model(frames, self._loop) else ""), 0),
            stack=stack,
            waits_for_ranks=waits,
            in_loop=in_loop,
            is_excused=not waits and _is_long_work(frames, self._loop),
        )
        self._tell(still)

    def _tell(self, standstill: Any) -> None:
        if not (writer := self._run._writer).queue.closed:
            writer.put(ReportEntry(step=writer.latest_step, index=self._index, standstill=standstill))


def _waits_for_data(frames: Frames) -> bool:
    """In a loader, or in what the job itself does between steps; but not in a model, a collective or a log call."""
    if any(_LOADER.search(code.co_filename) for code, _ in frames):
        return True
    if not frames or package_of(frames[0][0].co_filename) == "outfeed":
        return False
    return not any(code.co_name == "_call_impl" or _COLLECTIVE.search(code.co_filename) for code, _ in frames[:12])


def _calls_the_model(frames: Frames, loop: Frames) -> bool:
    """By the same way as the training does."""
    callers = set(itertools.takewhile(lambda frame: "_call_impl" not in frame[0].co_name, reversed(loop)))
    return bool(callers) and callers <= set(frames) and any(code.co_name == "_call_impl" for code, _ in frames)


def _is_long_work(frames: Frames, loop: Frames) -> bool:
    """By the words of the calls that lead away from the training's own."""
    usual = set(loop)
    lines = [source_line(frame) for frame in frames if frame not in usual]
    texts = [*(line.function for line in lines[:-1]), *(line.text for line in lines if not package_of(line.file))]
    return any(_LONG_WORK.search(text.lower()) for text in texts)


def _is_in_loop(frames: Frames, loop: Frames) -> bool:
    """Whether they pass through the first function that has the forward pass in a loop, and are in a loop there too."""
    for code, forward in loop:
        if package_of(code.co_filename) in ("outfeed", "torch"):
            continue
        jumps = (step for step in dis.get_instructions(code) if "JUMP" in step.opname and step.argval <= step.offset)
        if loops := [span for jump in jumps if forward in (span := range(jump.argval, jump.offset + 1))]:
            return any(own is code and offset in span for own, offset in frames for span in loops)
    return False
