"""Transcribes speech: wav2vec2 gives the emissions, and an Outfeed server decodes them."""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import outfeed
from examples.demo.server import serving
from tools.shell import StepError
from tools.speech.acoustic_model import BLANK, MODEL, SECONDS_PER_FRAME, AcousticModel, read_sound
from tools.speech.recordings import librivox


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run transcribe", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="English speech (WAV, FLAC, MP3); by default from LibriVox")
    parser.add_argument("--server", metavar="HOST:PORT", help="by default one is started for the purpose")
    parser.add_argument("--model", metavar="NAME", help="a model in that server's config, for its language model")
    parser.add_argument("--hotword", action="append", default=[], metavar="TEXT", help="a word or phrase to favour")
    return parser.parse_args()


def show(path: Path, truth: str | None, best: outfeed.Hypothesis) -> None:
    print(f"\n{path.name}")
    if truth:
        print(f"Truth:    {truth}")
    print(f"Decoded:  {best.text}\n\n  Start    End  Confidence  Word")
    for word in best.words:
        start, end = word.start_frame * SECONDS_PER_FRAME, word.end_frame * SECONDS_PER_FRAME
        print(f"{start:7.2f}{end:7.2f}{word.confidence:12.2f}  {word.text}")


def main() -> None:
    arguments = parse_arguments()
    truths = {} if arguments.files else librivox()
    sounds = {path: read_sound(path) for path in arguments.files or truths}
    print(f"Loading {MODEL} (the first time, a download of 380 MB)", file=sys.stderr)
    model = AcousticModel()
    with contextlib.ExitStack() as stack:
        address = arguments.server
        if address is None:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            address = stack.enter_context(serving(scratch / "data", scratch, any_port=True)).grpc
        client = stack.enter_context(outfeed.Client(address))
        for path, samples in sounds.items():
            hypotheses = client.decode(
                model.logits(samples),
                kind="logits",
                blank=None if arguments.model else BLANK,
                vocabulary=None if arguments.model else model.vocabulary,
                model=arguments.model,
                beam_width=100,
                hotwords={text.upper(): 5.0 for text in arguments.hotword},
            )
            for best in hypotheses:
                show(path, truths.get(path), best)


if __name__ == "__main__":
    try:
        main()
    except (outfeed.Error, OSError, StepError) as error:
        sys.exit(f"transcribe: {error}")
