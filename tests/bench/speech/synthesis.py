"""Makes the files that corpus.py reads. It runs in the "speech" environment."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import piper
import rdata
from huggingface_hub import hf_hub_download

from tools.debian import unpacked
from tools.shell import say
from tools.speech.acoustic_model import AcousticModel, read_sound, resampled
from tools.speech.recordings import librivox

SPOKEN_NOVEL = "sensesensibility"
SYNTHESISED_WORDS = 1500
VOICES = ("en/en_US/ljspeech/medium/en_US-ljspeech-medium", "en/en_US/john/medium/en_US-john-medium")
# White noise, so that wav2vec2 has errors for a language model to mend.
SIGNAL_TO_NOISE_DB = 10


def novels():
    """The text of each novel in R's janeaustenr, whose data file holds one compressed list of lines for each."""
    folder = unpacked("r-cran-janeaustenr") / "usr/lib/R/site-library/janeaustenr/data"
    data = (folder / "Rdata.rdb").read_bytes()
    texts = {}
    for name, (start, size) in rdata.read_rds(folder / "Rdata.rdx")["variables"].items():
        parsed = rdata.parser.parse_data(zlib.decompress(data[start + 4 : start + size]), extension=".rds")
        texts[str(name)] = " ".join(rdata.conversion.convert(parsed, default_encoding="utf-8"))
    return texts


def sentences(text):
    for short, spoken in (("Mr.", "Mister"), ("Mrs.", "Missus"), ("Dr.", "Doctor"), ("St.", "Saint")):
        text = text.replace(short, spoken)
    text = re.sub(r'["_]', "", text.replace("--", " "))
    return [" ".join(part.split()) for part in re.split(r"(?<=[.!?;])\s", text) if not re.search(r"[\d&]", part)]


def words(sentence):
    return re.findall(r"[A-Z]+(?:'[A-Z]+)*", sentence.upper())


def build_language_model(texts, path):
    """A trigram model with modified Kneser-Ney smoothing, by IRSTLM."""
    root = unpacked("irstlm", "libirstlm1")
    lines = [" ".join(["<s>", *words(s), "</s>"]) for text in texts for s in sentences(text) if words(s)]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "text").write_text("\n".join(lines) + "\n", encoding="utf-8")
        subprocess.run(
            [root / "usr/lib/irstlm/bin/tlm", "-tr=text", "-n=3", "-lm=ikn", "-ps=no", f"-o={path}"],
            cwd=scratch,
            env={**os.environ, "LD_LIBRARY_PATH": str(root / "usr/lib/x86_64-linux-gnu")},
            capture_output=True,
            check=True,
        )


def chosen_sentences(text):
    candidates = [sentence for sentence in sentences(text) if 8 <= len(words(sentence)) <= 25]
    random.Random(0).shuffle(candidates)
    chosen = []
    while sum(len(words(sentence)) for sentence in chosen) < SYNTHESISED_WORDS:
        chosen.append(candidates.pop())
    return chosen


def load_voice(name):
    hf_hub_download("rhasspy/piper-voices", f"{name}.onnx.json")
    return piper.PiperVoice.load(hf_hub_download("rhasspy/piper-voices", f"{name}.onnx"))


def synthesise(voice, sentence, seed):
    # Without its own randomness, the voice says the same on every run.
    chunks = list(voice.synthesize(sentence, piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)))
    speech = resampled(np.concatenate([chunk.audio_float_array for chunk in chunks]), chunks[0].sample_rate)
    noise = np.random.default_rng(seed).standard_normal(len(speech), dtype=np.float32)
    return speech + noise * float(speech.std()) * 10 ** (-SIGNAL_TO_NOISE_DB / 20)


def main(folder):
    onnxruntime.disable_telemetry_events()
    texts = novels()
    spoken = chosen_sentences(texts.pop(SPOKEN_NOVEL))
    say("Building the language model")
    build_language_model(texts.values(), folder / "austen.arpa")

    model = AcousticModel()
    shutil.copyfile(model.vocabulary_file, folder / "vocab.json")
    index = []

    def add(source, reference, samples):
        name = f"{source}-{len(index):03}"
        np.save(folder / f"{name}.npy", model.logits(samples))
        index.append({"name": name, "source": source, "reference": reference})

    for path, transcript in librivox().items():
        add("recorded", transcript, read_sound(path))
    voices = [load_voice(name) for name in VOICES]
    for number, sentence in enumerate(spoken):
        if number % 10 == 0:
            say(f"Synthesising and recognising sentence {number + 1} of {len(spoken)}")
        add("synthesised", " ".join(words(sentence)), synthesise(voices[number % len(voices)], sentence, number))
    # Written last, since it marks the corpus as whole.
    (folder / "utterances.json").write_text(json.dumps(index, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
