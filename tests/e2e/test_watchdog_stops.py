"""Whom a stop reaches, what outlives a server, and ranks that go silent."""

import json
import math
import time

import outfeed
from tests.support.cpp_jobs import CppJob
from tests.support.harness import cli, wait_until
from tests.support.jobs import Job
from tests.support.watchdog import DEAD, alerts_of, log_losses, open_run
from tests.support.wire import Wire, rows

REASON = "loss became NaN at step 4,312 on rank 1, and has stayed so for 20 points."


def health_of(server, run):
    with Wire(server.address) as wire:
        [health] = wire.call("GetRunHealth", runs=[run]).runs
    return health.DESCRIPTOR.fields_by_name["health"].enum_type.values_by_number[health.health].name, health.alert_count


def test_a_nan_stops_all_ranks_of_its_attempt_and_no_other(server, run_name):
    with outfeed.Client(server.address) as client, open_run(server, run_name, side_job=True) as evaluation:
        with (
            open_run(server, run_name, rank=0, world_size=2) as healthy,
            open_run(server, run_name, rank=1, world_size=2) as sick,
        ):
            log_losses(healthy, [1])
            assert health_of(server, run_name) == ("HEALTH_OK", 0)
            log_losses(sick, [math.nan] * 100, first_step=4312)
            assert sick.stop_reason == REASON
            assert wait_until(lambda: healthy.stop_reason, "the stop") == REASON
            log_losses(healthy, [math.nan], first_step=4313)
        log_losses(evaluation, [1], "eval/loss")
        assert not evaluation.should_stop
        assert (client.run(run_name).state, client.run(run_name).stop_reason) == ("stopped", REASON)
        assert health_of(server, run_name) == ("HEALTH_CRITICAL", 1)
        [alert] = json.loads(cli(server, "--json", "alerts", run_name).stdout)
        assert (alert["message"], alert["stopped"], alert["evidence"]["value"]) == (
            "loss became NaN at step 4,312 on rank 1.",
            True,
            "NaN",
        )

        with open_run(server, run_name, rank=0, world_size=2, resume_step=4000) as restarted:
            log_losses(restarted, [1], first_step=4000)
            assert (restarted.should_stop, client.run(run_name).stop_reason) == (False, None)
            assert client.why(run_name) is None
            assert client.why(run_name, attempt=client.attempts(run_name)[0]).step == 4312
            assert health_of(server, run_name) == ("HEALTH_OK", 0)
            log_losses(restarted, [math.inf] * 20, first_step=4001)
            assert restarted.stop_reason.startswith("loss became Inf at step 4,001 on rank 0,")
        assert len(client.alerts(run_name)) == 2


def test_a_job_that_never_looks_was_only_asked_to_stop(server, client, run_name):
    with open_run(server, run_name, rules={"rule": "divergence", "action": "stop"}) as run:
        log_losses(run, [2.3, 90, 800, 3000, 500])
    assert client.run(run_name).state == "finished"
    assert "Asked to stop by divergence: " in cli(server, "why", run_name).stdout


def test_a_side_job_alerts_but_stops_nothing(server, client, run_name):
    with open_run(server, run_name) as run, open_run(server, run_name, side_job=True) as side:
        log_losses(run, [1])
        log_losses(side, DEAD, "probe/loss")
        log_losses(run, [1], first_step=1)
        assert not (run.should_stop or side.should_stop)
    assert [(alert.name, alert.stopped) for alert in client.alerts(run_name)] == [("probe/loss", False)]
    assert client.why(run_name) is None


def test_a_stop_that_is_cleared_returns_only_with_a_new_episode(server, run_name):
    with open_run(server, run_name) as run:
        log_losses(run, DEAD)
        assert run.should_stop
        cli(server, "stop", run_name, "--clear")
        wait_until(lambda: not run.should_stop, "the stop to be withdrawn")
        log_losses(run, [*DEAD, 1, *DEAD] + [1] * 10, first_step=20)
        assert not run.should_stop
        assert health_of(server, run_name) == ("HEALTH_RECOVERED", 1)
        log_losses(run, DEAD, first_step=2)  # Steps may begin again with each epoch.
        assert run.should_stop
    assert [step for _, _, step, _ in alerts_of(server, run_name)] == [0, 2]


def test_an_acknowledged_nan_has_its_alert_and_stop_after_a_kill(own_server, run_name):
    with Wire(own_server.address) as wire:
        stream = wire.ingest(run_name)
        stream.send(batch=rows(1, *((step, {"loss": math.nan}) for step in range(5, 25))))
        stream.wait_for(1)
        own_server.kill()
    own_server.start()
    with Wire(own_server.address) as wire:
        stream = wire.ingest(run_name)
        [health] = wire.call("GetRunHealth", runs=[run_name]).runs
        for stop in (stream.greeting.stop, health.stop, wire.call("GetRun", run=run_name).run.stop):
            assert stop.reason == "loss became NaN at step 5 on rank 0, and has stayed so for 20 points."
            assert stop.rule == "non_finite_loss"
            assert (stop.HasField("rank"), stop.rank) == (True, 0)
        stream.send(batch=rows(2, (25, {"loss": math.nan})))
        stream.wait_for(2)
    assert alerts_of(own_server, run_name) == [("non_finite_loss", "loss", 5, 0)]


def test_a_cpp_job_sets_a_rule_and_is_stopped_by_it(server, run_name):
    with CppJob(server.address, run_name) as job:
        job.rule(json=json.dumps({"rule": "threshold", "names": ["lr"], "above": 1, "action": "stop"}))
        job.log({"lr": 2}, step=3)
        assert job.flush() == "OK"
        assert job.stop_reason() == "lr is 2 at step 3 on rank 0, above the threshold of 1."


RANK = """
run = outfeed.Run(NAME, rules={"rule": "silent_rank", "seconds": 3, "action": "stop"})
step = 0
while not run.should_stop:
    run.log({"loss": 1 / (step := step + 1)}, step=step)
    if step == 10:
        run.flush(60)
        print("training")
        if os.environ["HANGS"] == "True":
            input()
    time.sleep(0.02)
print(run.stop_reason)
run.close(60)
"""


def test_one_rank_goes_silent_one_alert_naming_it(server, run_name):
    """In one run rank 1 is killed. In the other its training hangs, while its connection lives on."""

    def start(name, rank):
        hangs = rank == 1 and name.endswith("hung")
        return Job(RANK, server.address, name, RANK=rank, WORLD_SIZE=2, HANGS=hangs)

    killed, hung = f"{run_name}-killed", f"{run_name}-hung"
    with start(killed, 0) as survivor, start(killed, 1) as victim, start(hung, 0) as runner, start(hung, 1) as sleeper:
        assert {job.line() for job in (survivor, victim, runner, sleeper)} == {"training"}
        victim.kill()
        assert survivor.line().startswith("Nothing has been heard from rank 1 for ")
        assert runner.line().startswith("Nothing has been logged by rank 1 for ")
        survivor.wait()
        runner.wait()
        for name in (killed, hung):
            assert [(rule, rank) for rule, _, _, rank in alerts_of(server, name)] == [("silent_rank", 1)]


def test_an_evaluation_that_counts_its_own_steps_leaves_no_rank_behind(server, run_name):
    rules = [{"rule": "silent_rank", "seconds": 1}]
    with (
        open_run(server, run_name, rank=0, world_size=2, rules=rules) as evaluating,
        open_run(server, run_name, rank=1, world_size=2) as waiting,
    ):
        for run in (evaluating, waiting):
            log_losses(run, [1] * 5)
        for batch in range(40):
            log_losses(evaluating, [0.5], "eval/wer", first_step=batch)
            time.sleep(0.05)
        assert alerts_of(server, run_name) == []


def test_a_job_that_logs_nothing_more_is_stalled_until_it_does(server, run_name):
    rules = {"rule": "stalled_run", "seconds": 1}
    with outfeed.Client(server.address) as client, open_run(server, run_name, rules=rules) as run:
        log_losses(run, [1], first_step=7)
        [alert] = wait_until(lambda: client.alerts(run), "an alert")
        assert (alert.rule, alert.step, alert.resolved) == ("stalled_run", 7, None)
        assert f"Alert from stalled_run: {alert.message}" in cli(server, "why", run_name).stdout
        log_losses(run, [1], first_step=8)
        wait_until(lambda: client.alerts(run)[0].resolved, "the episode to end")
