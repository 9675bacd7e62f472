"""Sound in, CTC logits out."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MODEL = "facebook/wav2vec2-base-960h"
SAMPLE_RATE = 16_000
SECONDS_PER_FRAME = 0.02
BLANK = 0


def resampled(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    return np.asarray(samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE))


def read_sound(path: Path) -> NDArray[np.float32]:
    """One channel at the model's sample rate."""
    try:
        with path.open("rb") as file:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise OSError(f"{path}: {error.error_string} Save the sound as WAV, FLAC or MP3.") from None
    # wav2vec2 needs a whole frame, and its attention takes memory by the square of the length.
    if not 0.1 <= len(samples) / rate <= 120:
        raise OSError(f"{path} lasts {len(samples) / rate:.1f} s; give recordings of 0.1 to 120 s.")
    return resampled(samples.mean(axis=1), rate)


class AcousticModel:
    def __init__(self) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.vocabulary_file = Path(hf_hub_download(MODEL, "vocab.json"))
        self.vocabulary: dict[str, int] = json.loads(self.vocabulary_file.read_text(encoding="utf-8"))
        self._network = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL).eval()

    def logits(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """[frames, classes]"""
        normalised = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        with torch.inference_mode():
            return np.asarray(self._network(torch.from_numpy(normalised)[None]).logits[0].numpy())
