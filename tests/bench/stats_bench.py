"""Tensor summaries on one thread, beside a plain read pass and numpy."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from tools.shell import ROOT

TARGETS = ["//tensor:summarize_benchmark"]

ELEMENTS = 16 * 2**20


@dataclass(frozen=True)
class Times:
    """Best times, in nanoseconds."""

    target: str
    read: float
    moments: float
    histogram: float
    numpy: float


def time_numpy(values):
    """The sum of each call's best time. None of them uses more than one thread."""
    calls = [np.mean, np.std, np.min, np.max, lambda x: np.isnan(x).any(), lambda x: np.isinf(x).any()]
    total = 0
    for call in calls:
        times = []
        while len(times) < 20 and sum(times) < 0.2e9:
            started = time.perf_counter_ns()
            with np.errstate(all="ignore"):
                call(values)
            times.append(time.perf_counter_ns() - started)
        total += min(times)
    return total


def measure(values):
    with tempfile.TemporaryDirectory(prefix="outfeed-stats-") as folder:
        path = Path(folder) / "elements"
        path.write_bytes(values.tobytes())
        command = [ROOT / "bazel-bin" / "tensor" / "summarize_benchmark", values.dtype.name, path]
        target, *times = subprocess.check_output(command, text=True).split()
    return Times(target, *map(float, times), time_numpy(values))


def duration(nanoseconds):
    return f"{nanoseconds / 1e6:.2f} ms" if nanoseconds >= 1e5 else f"{nanoseconds / 1e3:.2f} us"


def main():
    normal = np.random.default_rng(0).standard_normal(ELEMENTS, dtype=np.float32)
    with_nan = normal.copy()
    with_nan[::100] = np.nan
    inputs = {
        "16M float32": normal,
        "16M float32, after ReLU": np.maximum(normal, 0),
        "16M float32, 1% NaN": with_nan,
        "16M bfloat16": normal.astype(ml_dtypes.bfloat16),
        "16M float16": normal.astype(np.float16),
        "16M float64": normal.astype(np.float64),
        "1,000 float32": normal[:1000],
        "10 float32": normal[:10],
    }
    print(f"{'Input':26}{'Read pass':>12}{'Moments':>12}{'+ histogram':>13}{'numpy':>12}")
    results = {}
    for name, values in inputs.items():
        t = results[name] = measure(values)
        row = f"{duration(t.read):>12}{duration(t.moments):>12}{duration(t.histogram):>13}{duration(t.numpy):>12}"
        print(f"{name:26}{row}", flush=True)

    t = results["16M float32"]
    goals = [
        (f"moments take {t.moments / t.read:.2f} times the read pass (goal: at most 2)", t.moments <= 2 * t.read),
        (f"moments are {t.numpy / t.moments:.1f} times faster than numpy (at least 7)", t.numpy >= 7 * t.moments),
        (f"with histogram, {t.histogram / t.read:.2f} times the read pass (at most 4.5)", t.histogram <= 4.5 * t.read),
    ]
    print(f"\n16M float32 with {t.target}; numpy {np.__version__} does mean, std, min, max, isnan and isinf:")
    for text, met in goals:
        print(f"  {'met' if met else 'MISSED':7}{text}")
    return 0 if all(met for _, met in goals) else 1


if __name__ == "__main__":
    sys.exit(main())
