"""The queries that the dashboard's table of runs, epoch axis and marks stand on."""

import itertools
import math

import grpc
import pytest

import outfeed
from tests.support.wire import Wire


@pytest.fixture
def wire(server):
    with Wire(server.address) as connected:
        yield connected


def job(server, name, **options):
    return outfeed.Run(name, server.address, system_interval=None, **options)


def test_an_overview_has_the_progress_and_the_latest_values_asked_for(server, wire, run_name):
    with job(server, run_name) as run:
        run.log({"system/load": 1}, step=999)
        for step in range(5, 9):
            run.log({"a": step, "b": math.nan, "c": 0, "d": 1e300}, step=step, epoch=step // 2, count=0)
    (overview,) = wire.call("GetOverviews", runs=["no/such", run_name], names=["d", "e"], first_names=2).overviews
    assert (overview.run, overview.series_count) == (run_name, 5)
    assert (overview.progress.first_step, overview.progress.last_step, overview.progress.last_epoch) == (5, 8, 4)
    assert [(each.name, str(each.value)) for each in overview.latest_values] == [
        ("a", "8.0"),
        ("b", "nan"),
        ("d", "1e+300"),
    ]
    with pytest.raises(grpc.RpcError, match="at most 1000 runs"):
        wire.call("GetOverviews", runs=[run_name] * 1001)


def test_landmarks_follow_a_restart_with_fewer_ranks(server, wire, run_name):
    for rank in range(2):
        with job(server, run_name, rank=rank, world_size=2, attempt_id="first") as run:
            for step in range(10):
                run.log({"x": 100}, step=step)
    with job(server, run_name, attempt_id="second") as run:
        for step in (6, 7):
            run.log({"x": step}, step=step)
    (chart,) = wire.call("GetCharts", runs=[run_name], names=["x"], include_landmarks=True).charts
    assert chart.latest_value == 7
    assert [(restart.attempt_id, restart.step) for restart in chart.restarts] == [("second", 6)]


def test_epochs_are_exact_in_sealed_chunks(own_server, run_name):
    starts = [0, 7, 30_001, 30_002, 70_000]
    with job(own_server, run_name) as run:
        run.log({"sparse": 1}, step=3, epoch=9)
        for epoch, (first, end) in enumerate(itertools.pairwise(starts)):
            for step in range(first, end):
                run.log({"x": 1.0}, step=step, epoch=epoch)
    with Wire(own_server.restart().address) as wire:
        listed = wire.call("ListEpochs", run=run_name)
    assert (listed.epochs, listed.first_steps) == ([0, 1, 2, 3], starts[:-1])
    assert listed.last_steps == [start - 1 for start in starts[1:]]
