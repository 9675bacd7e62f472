"""What the tests of `outfeed import` and `outfeed export` share."""

import contextlib
import json
import struct
import subprocess
import uuid

import outfeed
from tests.support.harness import BIN, cli


def new_run():
    return f"tests/{uuid.uuid4().hex[:12]}"


def import_log(server, path, run, *arguments, **options):
    """Returns the account."""
    return json.loads(cli(server, "import", path, "--run", run, "--json", *arguments, **options).stdout)


@contextlib.contextmanager
def importing(server, path, run, *arguments, stderr=subprocess.PIPE):
    command = [BIN / "outfeed", "--server", server.address, "import", path, "--run", run, "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(server, run):
    with outfeed.Client(server.address) as client, contextlib.suppress(outfeed.NotFoundError):
        return sum(series.count for series in client.series(run))
    return 0


def skipped(account):
    return {entry["what"]: entry["count"] for entry in account["skipped"]}


def histories(server, run):
    with outfeed.Client(server.address) as client:
        return {series.name: client.history(run, series.name) for series in client.series(run)}


def points(server, run):
    """{name: [(step, value)]}, where NaN is "nan" so that it equals itself."""
    return {
        name: [(int(s), "nan" if v != v else float(v)) for s, v in zip(history.steps, history.values, strict=True)]
        for name, history in histories(server, run).items()
    }


def exact_points(server, run):
    """Everything about each point but its attempt, with the bits of its value."""
    return {
        name: sorted(
            zip(
                h.steps.tolist(),
                h.ranks.tolist(),
                h.times.tolist(),
                h.values.view("u8").tolist(),
                h.counts.tolist(),
                h.epochs.tolist(),
                strict=True,
            )
        )
        for name, h in histories(server, run).items()
    }


def imported(server, path, *arguments):
    """The points of a new run into which `path` is imported."""
    run = new_run()
    import_log(server, path, run, *arguments)
    return points(server, run)


def float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def read_by_tensorboard(folder):
    """({name: [event]} for scalars, the same for histograms), with tensors as TensorBoard's plugins get them."""
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

    reader = EventMultiplexer(size_guidance={"tensors": 0}).AddRunsFromDirectory(str(folder)).Reload()
    return tuple(
        {
            tag if run == "." else f"{run}/{tag}": reader.Tensors(run, tag)
            for run, tags in reader.PluginRunToTagToContent(plugin).items()
            for tag in tags
        }
        for plugin in ("scalars", "histograms")
    )


def check_against_tensorboard(server, run, folder):
    """The run has just what TensorBoard's reader finds in the folder. Returns the numbers of series."""
    import numpy as np
    from tensorboard.util.tensor_util import make_ndarray

    scalars, histograms = read_by_tensorboard(folder)
    ours = histories(server, run)
    assert ours.keys() == scalars.keys()
    for name, events in scalars.items():
        events = sorted(events, key=lambda event: event.step)
        assert ours[name].steps.tolist() == [event.step for event in events], name
        np.testing.assert_array_equal(ours[name].values, [make_ndarray(e.tensor_proto).item() for e in events])
        np.testing.assert_allclose(ours[name].times, [event.wall_time * 1000 for event in events], rtol=0, atol=0.501)
    with outfeed.Client(server.address) as client:
        assert client.tensor_stats(run).keys() == histograms.keys()
        for name, events in histograms.items():
            for event in events:
                low, high, counts = make_ndarray(event.tensor_proto).T
                stats = client.tensor_stats(run, step=event.step)[name]
                assert stats.count == counts.sum()
                np.testing.assert_allclose([stats.min, stats.max], [low[counts > 0][0], high[counts > 0][-1]], 1e-6)
                middle = np.searchsorted(counts.cumsum(), (stats.count - 1) // 2, side="right")
                slack = 0.02 * max(abs(low[middle]), abs(high[middle]))
                assert low[middle] - slack <= stats.quantile(0.5) <= high[middle] + slack
    return len(scalars), len(histograms)
