"""How soon the dashboard shows its first charts, and how smoothly it scrolls, for wide runs and long ones."""

import argparse
import concurrent.futures
import contextlib
import itertools
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from tests.bench.measuring import load
from tests.browser.dashboard import Dashboard, job, launch
from tests.support.harness import Server
from tools import chromium

TARGETS = ["//tests/bench:load"]
ENVIRONMENT = "browser"

LOADS = 5
WIDE_STEPS = 200
LONG_SERIES = 100
SCROLL_PX_A_SECOND = 1500
SCROLL_SECONDS = 4

# Resolves, after the frame has been painted, with the milliseconds since the navigation began.
_ONCE_DRAWN = """window.allDrawn = () => {
  const cards = [...document.querySelectorAll("figure")].filter((card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
  return cards.length > 0 && cards.every((card) => card.querySelector("canvas"));
};
window.onceDrawn = (done = () => true) => new Promise((resolve) => {
  const look = () => {
    if (allDrawn() && done()) setTimeout(() => resolve(performance.now()));
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
});
window.firstDrawn = onceDrawn();"""

# Returns the length of each frame, and in how many every chart in sight was drawn.
_SCROLL = """async ([speed, seconds]) => {
  const times = [await new Promise(requestAnimationFrame)];
  let whole = 0;
  while (times.at(-1) - times[0] < 1000 * seconds && scrollY + innerHeight < document.body.offsetHeight - 1) {
    scrollTo(0, (speed * (times.at(-1) - times[0])) / 1000);
    times.push(await new Promise(requestAnimationFrame));
    whole += allDrawn();
  }
  return [times.slice(1).map((time, i) => time - times[i]), whole];
}"""

_ZOOM = """async () => {
  const frame = document.querySelector(".frame");
  const [before, began] = [frame.ariaLabel, performance.now()];
  frame.dispatchEvent(new KeyboardEvent("keydown", { key: "+" }));
  return (await onceDrawn(() => frame.ariaLabel !== before)) - began;
}"""


def rows_of(series):
    """Endless rows of noise."""
    names = [f"encoder.layers.{n // 100}/block.{n % 100}.grad_norm" for n in range(series)]
    noise = np.random.default_rng(0).normal(1, 0.1, (101, series))
    return itertools.cycle([dict(zip(names, row, strict=True)) for row in noise.tolist()])


def log(server, name, series, points):
    with job(server, name) as run:
        for step, row in enumerate(itertools.islice(rows_of(series), points // series)):
            run.log(row, step=step)
        assert run.flush(120)


@contextlib.contextmanager
def logging_on(server, name, series, first_step):
    """Adds a row every second."""
    done = threading.Event()

    def add_rows():
        for step, row in enumerate(rows_of(series), first_step):
            run.log(row, step=step)
            if done.wait(1):
                return

    with job(server, name) as run, concurrent.futures.ThreadPoolExecutor() as pool:
        adding = pool.submit(add_rows)
        try:
            yield
        finally:
            done.set()
        adding.result()


def measure(browser, server, title, run):
    firsts, zooms, scrolling = [], [], f"{'one chart':>12}"
    for attempt in range(LOADS):
        window = Dashboard(browser, viewport={"width": 1440, "height": 900})  # With an empty cache.
        window.context.add_init_script(_ONCE_DRAWN)
        page = window.open(server, "charts", run=run)
        firsts.append(page.evaluate("firstDrawn"))
        if attempt < LOADS - 1:
            zooms.append(page.evaluate(_ZOOM))
        elif page.locator("figure").count() > 1:
            frames, whole = page.evaluate(_SCROLL, [SCROLL_PX_A_SECOND, SCROLL_SECONDS])
            scrolling = f"{1000 / np.mean(frames):12.1f}{max(frames):15.0f}{whole / len(frames):15.0%}"
        window.context.close()
        assert window.problems == []
    print(f"{title:38}{np.median(firsts):7.0f}{max(firsts):9.0f}{np.median(zooms):8.0f}{scrolling}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000, help="in the wide run")
    parser.add_argument("--points", type=int, default=10_000_000, help="in each long run")
    options = parser.parse_args()
    series, points = options.series, options.points
    chromium.install_if_missing()
    if chromium.find() is None:
        raise SystemExit(f"There is no browser: {chromium.HOW_TO_GET}.")
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
        os.environ["OUTFEED_SPOOL_DIR"] = str(Path(scratch, "spool"))
        log(server, "bench/wide", series, series * WIDE_STEPS)
        log(server, "bench/many", LONG_SERIES, points)
        load("spiky", server.address, "bench/long", points)
        server.restart()  # So that the first load finds the server's caches empty too.
        with launch() as browser:
            time.sleep(3)  # The compaction that follows a burst, and the browser's own start.
            print(f"Chromium {browser.version}, headless and without a GPU. Times are in ms.")
            print(f"{'':40}First charts     Zoom    Scrolling at {SCROLL_PX_A_SECOND:,} px/s")
            print(f"{'Run':38} median  slowest  median    frames/s  longest frame  with no blank")
            measure(browser, server, f"{points:,} points in one series", "bench/long")
            measure(browser, server, f"{points:,} points in {LONG_SERIES} series", "bench/many")
            measure(browser, server, f"{series:,} series of {WIDE_STEPS} points", "bench/wide")
            with logging_on(server, "bench/wide", series, WIDE_STEPS):
                measure(browser, server, "  while each gets a point a second", "bench/wide")


if __name__ == "__main__":
    main()
