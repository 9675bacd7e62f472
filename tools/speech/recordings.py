"""Five sentences of a LibriVox volunteer's reading of Sense and Sensibility, from Debian's pocketsphinx-testdata."""

from __future__ import annotations

import re
from pathlib import Path

from tools.debian import unpacked


def librivox() -> dict[Path, str]:
    """Each recording with its transcript."""
    folder = unpacked("pocketsphinx-testdata") / "usr/share/pocketsphinx/test/data/librivox"
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (folder / "transcription").read_text(encoding="utf-8"))
    return {folder / f"{name}.wav": text.upper() for text, name in lines}
