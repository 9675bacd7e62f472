"""Python stacks: quick to take, and read into source lines only when they are sent."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sysconfig
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any

from outfeed._base.api import messages
from outfeed._base.text import valid_text

# A function and the offset of its current instruction. It keeps none of the frame's variables alive.
Frame = tuple[CodeType, int]
# Innermost first.
Frames = list[Frame]

_MAX_FRAMES = 100
_FRAMES_SENT = 24
_OUTFEED = f"{Path(__file__).parents[1]}{os.sep}"
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")


def frames_from(frame: FrameType | None, end: FrameType | None = None) -> Frames:
    frames: Frames = []
    while frame is not end and frame is not None and len(frames) < _MAX_FRAMES:
        frames.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return frames


def frames_of(traceback: TracebackType | None) -> Frames:
    frames: Frames = []
    while traceback is not None:
        frames.append((traceback.tb_frame.f_code, traceback.tb_lasti))
        traceback = traceback.tb_next
    return frames[: -_MAX_FRAMES - 1 : -1]


@functools.lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """The installed package that has this file, "python" for Python's own, or "" for the job's."""
    if file.startswith(_OUTFEED):
        return "outfeed"
    if installed := _INSTALLED.match(file):
        return installed[1]
    return "python" if file.startswith((sysconfig.get_path("stdlib") + os.sep, "<frozen ")) else ""


def blamed_frame(frames: Frames) -> Frame | None:
    """The innermost outside PyTorch and Python's own library."""
    plumbing = ("outfeed", "torch", "python")
    return next((frame for frame in frames if package_of(frame[0].co_filename) not in plumbing), None)


def own_frame(frames: Frames) -> Frame | None:
    return next((frame for frame in frames if not package_of(frame[0].co_filename)), None)


def source_line(frame: Frame | None) -> Any:
    """A SourceLine, or None."""
    if frame is None:
        return None
    code, offset = frame
    line = next((line for start, end, line in code.co_lines() if start <= offset < end and line), code.co_firstlineno)
    return messages.SourceLine(
        file=valid_text(code.co_filename, 300),
        line=line,
        function=valid_text(code.co_name, 100),
        text=valid_text(linecache.getline(code.co_filename, line).strip(), 200),
    )


def stack_message(frames: Frames) -> Any:
    shown = [frame for frame in frames if package_of(frame[0].co_filename) != "outfeed"]
    return messages.Stack(
        frames=map(source_line, shown[:_FRAMES_SENT]),
        blamed=source_line(blamed_frame(frames)),
        own=source_line(own_frame(frames)),
    )
