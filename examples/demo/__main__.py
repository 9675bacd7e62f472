"""Starts a server, trains a reader of handwritten digits against it, and shows what the server then knows."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import outfeed
from examples.demo import digits, diverge, train
from examples.demo.server import Server, serving

_SHOWN_DECODINGS = 8


def say(message: str) -> None:
    print(f"\n==> {message}", flush=True)


def show(title: str, *arguments: object) -> None:
    command = ["outfeed", *map(str, arguments)]
    say(title)
    print(f"$ {shlex.join(command)}", flush=True)
    subprocess.run(command, check=True)


def show_error_rates(client: outfeed.Client) -> None:
    say("The character error rate on held-out strings, which the server worked out from the logged logits")
    while (rates := client.history(train.RUN, "eval/cer")).pending:
        time.sleep(0.05)
    print("  ".join(f"epoch {epoch}: {rate:.1%}" for epoch, rate in zip(rates.epochs, rates.values, strict=True)))


def show_decodings(client: outfeed.Client, model: train.Reader, held_out: digits.Strings) -> None:
    say("Held-out strings, decoded by the server's beam search")
    best = []
    for batch in held_out.batches(train.BATCH_SIZE):
        logits = model(batch.images)["conv3"]
        rows = client.decode_batch(
            logits, valid_rows=len(batch.texts), kind="logits", blank=0, vocabulary=digits.VOCABULARY
        )
        best += [row[0] for row in rows if not row.padding]
    pairs = list(zip(held_out.texts, best, strict=True))
    print(f"{'truth':8}{'decoded':9}log P")
    for truth, found in pairs[:_SHOWN_DECODINGS]:
        print(f"{truth:8}{found.text:9}{found.log_prob:6.3f}{'' if found.text == truth else '  wrong'}")
    print(f"{sum(found.text == truth for truth, found in pairs)} of {len(pairs)} strings are exactly right.")


def read_digits(server: Server) -> list[str]:
    """Returns more commands to try."""
    print(f"Dashboard: http://{server.http}/#/charts?run={train.RUN}")
    training, held_out = digits.load(train.TRAINING_STRINGS, train.HELD_OUT_STRINGS)
    say(
        f"Training on {len(training.texts):,} strings of real handwritten digits (examples/demo/train.py).\n"
        "    Every step logs its loss, its time, and all activations and gradients."
    )
    model = train.train(training, held_out)

    client = outfeed.Client()
    last_epoch = client.history(train.RUN, "loss").epochs[-1]
    show("The last epoch's averages, weighted by real rows", "average", train.RUN, "--epoch", last_epoch)
    show("Every tensor over the last epoch, without the padded rows", "stats", train.RUN, "--epoch", last_epoch)
    if any(series.name == "eval/loss" for series in client.series(train.RUN)):
        show_error_rates(client)
    show_decodings(client, model, held_out)
    return [f"history {train.RUN} eval/cer", f"stats {train.RUN} --step 1", f"tail {train.RUN}"]


def go_wrong(server: Server) -> list[str]:
    """Returns more commands to try."""
    print(f"Dashboard: http://{server.http}/#/incident?run={diverge.RUN}")
    say(
        "Training in float16 with a warm-up that never ends (examples/demo/diverge.py).\n"
        "    The job calls outfeed.torch.watch and should_stop. No rule has been configured."
    )
    with contextlib.redirect_stderr(sys.stdout):  # The announcement of the stop is part of the story.
        diverge.train()
    show("The loss", "plot", diverge.RUN, "loss", "--log")
    show("What the watchdog saw coming", "alerts", diverge.RUN)

    client = outfeed.Client()
    if (why := client.why(diverge.RUN)) is not None:
        say("The server kept the first bad tensor, as it was at that moment")
        tensor = client.raw_tensor(diverge.RUN, why.name)
        row = np.flatnonzero(~np.isfinite(tensor).all(axis=1))[0]
        print(f">>> client.raw_tensor({diverge.RUN!r}, {why.name!r})[{row}]\n{tensor[row]!r}")
    show("The cause", "why", diverge.RUN)
    return [f"why {diverge.RUN}", f"stats {diverge.RUN} --step 201", f"plot {diverge.RUN} lr --log"]


def keep_serving(server: Server, commands: list[str], script: str) -> None:
    say("The server goes on until Ctrl-C. In another terminal, try:")
    for arguments in ("runs", *commands):
        print(f"  dist/bin/outfeed --server {server.grpc} {arguments}")
    print(f"  OUTFEED_SERVER={server.grpc} ./run python -m {script}", flush=True)
    raise SystemExit(f"The server ended with status {server.process.wait()}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    parser.add_argument("--exit", action="store_true", help="stop the server once the results are shown")
    parser.add_argument("--diverge", action="store_true", help="train a model that goes wrong, and show the watchdog")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="keep the server's data here, not in a temporary folder"
    )
    options = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    torch.set_num_threads(1)  # The model is too small for more, and the server needs a core too.

    with tempfile.TemporaryDirectory(prefix="outfeed-demo-") as folder:
        scratch = Path(folder)
        with serving(options.data or scratch / "data", scratch, any_port=options.exit) as server:
            say(f"Started outfeed-server: gRPC on {server.grpc}, HTTP on http://{server.http}")
            os.environ.update(OUTFEED_SERVER=server.grpc, OUTFEED_SPOOL_DIR=str(scratch / "spool"))
            story, script = (go_wrong, diverge) if options.diverge else (read_digits, train)
            commands = story(server)
            if not options.exit:
                with contextlib.suppress(KeyboardInterrupt):
                    keep_serving(server, commands, script.__name__)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
