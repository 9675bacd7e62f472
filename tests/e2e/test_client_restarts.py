"""Ranks and restarts, each rank a real process."""

import contextlib

import pytest

import outfeed
from tests.support.jobs import Job, run_job


def launch(server, name, source, world_size, **variables):
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(Job(source, server.address, name, RANK=rank, WORLD_SIZE=world_size, **variables))
            for rank in range(world_size)
        ]
        for rank in ranks:
            rank.wait()


def logging(steps, value, options=""):
    return f"run = outfeed.Run(NAME, {options})\nfor step in {steps}: run.log({{'loss': {value}}}, step)"


def points(history):
    return list(zip(history.steps.tolist(), history.ranks.tolist(), history.values.tolist(), strict=True))


@pytest.mark.parametrize(
    "clock",
    ["", "real = time.time_ns; time.time_ns = outfeed._run.time_ns = lambda: real() - 10**13\n"],
    ids=["right", "hours behind"],
)
def test_a_restart_hides_stale_steps_whatever_its_clock(server, client, run_name, clock):
    run_job(logging(range(5), 1), server.address, run_name)
    run_job(clock + logging([2, 3], 2), server.address, run_name)
    assert points(client.history(run_name, "loss")) == [(0, 0, 1), (1, 0, 1), (2, 0, 2), (3, 0, 2)]
    first, second = client.attempts(run_name)
    assert first.started < second.started
    assert points(client.history(run_name, "loss", attempt=first)) == [(step, 0, 1) for step in range(5)]
    assert client.run(run_name).superseded_count == 3


@pytest.mark.parametrize(("before", "after"), [(4, 2), (2, 4)])
@pytest.mark.parametrize("launch_id", ["none", "elastic"])
def test_a_restart_with_another_world_size_supersedes_every_rank(server, client, run_name, before, after, launch_id):
    launch(server, run_name, logging(range(4), 1), before, TORCHELASTIC_RUN_ID=launch_id)
    launch(server, run_name, logging([2], 2), after, TORCHELASTIC_RUN_ID=launch_id, TORCHELASTIC_RESTART_COUNT=1)
    assert [attempt.world_size for attempt in client.attempts(run_name)] == [before, after]
    kept = [(step, rank, 1) for step in (0, 1) for rank in range(before)]
    assert points(client.history(run_name, "loss")) == kept + [(2, rank, 2) for rank in range(after)]


def test_a_job_launched_again_under_the_same_torchrun_id_is_a_new_attempt_and_is_not_stopped(server, client, run_name):
    source = """
        with outfeed.Run(NAME) as run, outfeed.Run(NAME) as again:
            run.log({"loss": float(os.environ["LOSS"])}, 0)
            again.log({"accuracy": 1}, 0)
            assert run.flush(60)
            while os.environ["LOSS"] == "nan" and not run.should_stop:
                time.sleep(0.01)
            assert run.should_stop == (os.environ["LOSS"] == "nan")
    """
    for loss in ("nan", "2"):
        launch(server, run_name, source, 2, TORCHELASTIC_RUN_ID="fixed", LOSS=loss)
    assert [attempt.id for attempt in client.attempts(run_name)] == ["fixed", "fixed~2"]
    assert points(client.history(run_name, "loss")) == [(0, 0, 2), (0, 1, 2)]
    assert client.why(run_name) is None


def test_ranks_are_averaged_by_their_counts(server, client, run_name):
    source = "run = outfeed.Run(NAME)\nrun.log({'loss': [2, 4][run.rank]}, 0, count=[1, 3][run.rank])"
    launch(server, run_name, source, 2)
    assert (client.average(run_name), client.average(run_name, rank=1)) == ({"loss": 3.5}, {"loss": 4})
    charts = client.charts(run_name, "loss", split_by_rank=True)
    assert [(chart.rank, chart.buckets[0].mean) for chart in charts] == [(0, 2), (1, 4)]


def test_resume_step_hides_every_series_and_a_side_job_hides_nothing(server, client, run_name):
    with outfeed.Run(run_name, server.address, attempt_id="first") as run:
        for _ in range(5):
            run.log({"loss": 1, "rare": 1})
    with outfeed.Run(run_name, server.address, attempt_id="second", resume_step=3) as run:
        run.log({"loss": 2})
    with pytest.raises(RuntimeError), outfeed.Run(run_name, server.address, side_job=True) as run:
        run.log({"loss": 3}, step=0)
        raise RuntimeError
    assert client.history(run_name, "rare").steps.tolist() == [0, 1, 2]
    assert sorted(points(client.history(run_name, "loss"))) == [(0, 0, 1), (0, 0, 3), (1, 0, 1), (2, 0, 1), (3, 0, 2)]
    details = client.run(run_name)
    assert ([attempt.id for attempt in details.attempts], details.state) == (["first", "second"], "finished")
