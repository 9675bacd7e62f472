"""Resumes, reruns, reopenings and jobs that share a name."""

import contextlib
import itertools
import math
import re

import pytest

import outfeed
from tests.support.harness import cli, wait_until
from tests.support.jobs import Job, no_server
from tests.support.watchdog import DEAD, log_losses, open_run
from tests.support.wire import Wire, rows


def train(server, name, steps, value, error=None, series="loss", **options):
    run = open_run(server, name, **options)
    for step in steps:
        run.log({series: value}, step=step)
    assert run.close(60, error=error)


def curve(client, run, name="loss"):
    history = client.history(run, name)
    return list(zip(history.steps.tolist(), history.values.tolist(), strict=True))


def flat(steps, value):
    return [(step, value) for step in steps]


def listed(client, name):
    return {run.name.removeprefix(name): run for run in client.runs(pattern=f"{name}*")}


def told(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "outfeed"]


def test_a_rerun_is_another_run_and_the_first_stays_whole(server, client, run_name, caplog):
    first = {"lr": 0.001, "warmup": 7}
    with open_run(server, run_name, config=first, tags="first") as run:
        log_losses(run, [1] * 10)
        run.log({"eval/acc": 0.5}, step=9)
        run.log_tensor("weights", [1.0, 2.0], step=9)
        run.log_predictions("auc", [0.1, 0.9], [0, 1], step=9)
    assert told(caplog) == []
    train(server, run_name, range(3), 2, config={"lr": 0.05})
    earlier = f"{run_name}~1"
    [line] = told(caplog)
    assert earlier in line

    runs = listed(client, run_name)
    assert {suffix: (run.config, list(run.tags)) for suffix, run in runs.items()} == {
        "": ({"lr": 0.05}, []),
        "~1": (first, ["first"]),
    }
    assert runs[""].id != runs["~1"].id
    assert [run.name for run in client.runs(pattern=f"{run_name}*", config={"lr": 0.001})] == [earlier]
    assert [series.name for series in client.series(run_name)] == ["loss"]
    assert client.tensor_stats(run_name) == {}
    assert (curve(client, run_name), curve(client, earlier)) == (flat(range(3), 2), flat(range(10), 1))
    assert client.average(earlier) == {"loss": 1, "eval/acc": 0.5, "auc": 1}
    assert client.tensor_stats(earlier)["weights"].max == 2
    assert [chart.buckets[0].mean for chart in client.charts([run_name, earlier], "loss")] == [2, 1]
    assert "0.001" in cli(server, "compare", run_name, earlier).stdout

    attempts = client.attempts(run_name)
    assert [(attempt.run, attempt.config) for attempt in attempts] == [(earlier, first), (run_name, {"lr": 0.05})]
    assert len(client.history(run_name, "loss", attempt=attempts[0]).steps) == 10


@pytest.mark.parametrize(
    ("before", "after", "options", "reruns"),
    [
        (range(10), range(10), {}, True),
        (range(1, 10), range(1, 3), {}, True),
        (range(100, 900, 100), [100], {}, True),
        (range(10), range(10, 50, 10), {}, True),  # It logs less often.
        (range(10), range(5), {"series": "train/loss"}, True),
        (range(10, 90, 10), range(10, 50, 10), {"series": "train/loss"}, True),
        (range(1000, 9000, 1000), range(1030, 5000, 990), {}, True),  # It counts tokens.
        (range(10), [], {"resume_step": 0}, True),
        (range(10), range(1, 5), {}, False),
        (range(0, 900, 100), range(100, 300, 100), {}, False),
        (range(100, 900, 100), [100, 200], {"resume_step": 50}, False),
        (range(10), range(10, 15), {"series": "train/loss"}, False),
        (range(10), range(500, 505), {}, False),
    ],
)
def test_where_a_job_begins_tells_a_rerun_from_a_resume(server, client, run_name, before, after, options, reruns):
    train(server, run_name, before, 1)
    train(server, run_name, after, 2, **options)
    assert list(listed(client, run_name)) == (["", "~1"] if reruns else [""])
    assert len(client.attempts(run_name)) == 2


@pytest.mark.parametrize("name", ["reward", "test/accuracy"])
def test_a_script_that_logs_one_result_is_rerun_too(server, client, run_name, name):
    for seed in (1, 2):
        train(server, run_name, [0], seed, series=name, config={"seed": seed})
    assert (curve(client, run_name, name), curve(client, f"{run_name}~1", name)) == ([(0, 2)], [(0, 1)])


def test_what_a_resume_logs_once_at_step_0_does_not_make_it_a_rerun(server, client, run_name, caplog):
    for steps in (range(10), range(5, 12)):
        with open_run(server, run_name, config={"lr": 1}) as run:
            run.log({"parameters": 1e6, "val/loss": steps[0]}, step=0)
            assert run.flush(60)
            log_losses(run, [steps[0]] * len(steps), first_step=steps[0])
            for step in steps[2::4]:
                run.log({"val/loss": steps[0]}, step=step)
    assert curve(client, run_name, "val/loss") == [(0, 0), (0, 5), (2, 0), (7, 5), (11, 5)]
    assert curve(client, run_name) == flat(range(5), 0) + flat(range(5, 12), 5)
    assert told(caplog) == []


def test_each_attempt_keeps_its_config_and_a_change_is_shown(server, client, run_name):
    train(server, run_name, range(10), 1, config={"optimizer": {"lr": 0.1, "decay": 0}, "seed": 1})
    train(server, run_name, range(5, 10), 2, config={"optimizer": {"lr": 0.01, "decay": 0}})
    train(server, run_name, range(8, 10), 3)
    details = client.run(run_name)
    assert details.config == {"optimizer": {"lr": 0.01, "decay": 0}, "seed": 1}
    assert [attempt.config.get("optimizer", {}).get("lr") for attempt in details.attempts] == [0.1, 0.01, None]
    assert [[change.key for change in each.config_changes] for each in details.attempts] == [[], ["optimizer.lr"], []]
    assert re.search(r"optimizer\.lr\D+0\.1\D+0\.01", cli(server, "show", run_name).stdout)


def test_a_restart_from_scratch_that_crashes_early_shows_its_own_progress(server, client, run_name):
    train(server, run_name, range(90), 1, config={"max_steps": 100})
    train(server, run_name, range(2), 2, RuntimeError("boom"), config={"max_steps": 100})
    with Wire(server.address) as wire:
        overviews = wire.call("GetOverviews", runs=[run_name, f"{run_name}~1"]).overviews
    assert [overview.progress.last_step for overview in overviews] == [1, 89]
    assert [run.state for run in listed(client, run_name).values()] == ["failed", "finished"]


def test_a_launch_that_crashes_before_it_logs_belongs_with_the_next(server, client, run_name):
    train(server, run_name, range(5), 1, config={"lr": 1})
    train(server, run_name, [], 0, NameError("typo"), config={"lr": 2, "typo": True})
    assert (client.run(run_name).state, client.run(run_name).config["lr"]) == ("failed", 1)
    train(server, run_name, range(5), 2, config={"lr": 2})
    assert {suffix: (run.state, run.config) for suffix, run in listed(client, run_name).items()} == {
        "": ("finished", {"lr": 2}),
        "~1": ("finished", {"lr": 1}),
    }


def test_a_resume_passes_over_a_job_that_was_started_by_mistake(server, client, run_name):
    train(server, run_name, range(100), 1)
    train(server, run_name, range(3), 2, KeyboardInterrupt())
    train(server, run_name, range(90, 110), 3)
    assert curve(client, run_name) == flat(range(90), 1) + flat(range(90, 110), 3)
    assert curve(client, f"{run_name}~2") == flat(range(3), 2)


REOPENINGS = {
    "tag": ({"tags": "best"}, []),
    "test score": ({}, [({"test/acc": 0.9}, None)]),
    "score of any name": ({}, [({"final_loss": 0.9, "bleu": 30}, None)]),
    "score named as a curve": ({}, [({"acc": 0.9}, 1)]),
    "that and a config": ({"config": {"split": "test"}}, [({"acc": 0.9}, None)]),
    "each batch's loss": ({}, [({"test/loss": 0.9}, step) for step in range(5)]),
    "each checkpoint": ({}, [({"bleu": 30}, step) for step in range(5)]),
    "with its own arguments": ({"config": {"lr": 0, "split": "test"}}, [({"val/loss": 0.9}, 1)]),
}


@pytest.mark.parametrize("reopening", REOPENINGS)
@pytest.mark.parametrize("state", ["running", "failed", "finished"])
def test_a_reopening_changes_neither_state_nor_curves_nor_guard(server, client, run_name, caplog, reopening, state):
    options, logged = REOPENINGS[reopening]
    with open_run(server, run_name, config={"lr": 1}) as job:
        for step in range(4):
            job.log({"loss": 1, "acc": 0.5, "val/loss": 2}, step=step)
        assert job.flush(60)
        if state != "running":
            job.close(60, error=RuntimeError("boom") if state == "failed" else None)
        again = open_run(server, run_name, **options)
        for values, step in logged:
            again.log(values, step=step)
        assert again.flush(60)
        is_plain = reopening != "that and a config"  # Until it finishes, that one may be a relaunch.
        assert client.run(run_name).state == (state if is_plain else "running")
        again.close(60, error=RuntimeError("the evaluation failed") if is_plain and state == "finished" else None)

        details = client.run(run_name)
        assert (details.state, len(details.attempts), details.config["lr"]) == (state, 1, 1)
        assert (list(listed(client, run_name)), details.superseded_count) == ([""], 0)
        assert list(details.tags) == (["best"] if reopening == "tag" else [])
        assert sum(series.count for series in client.series(run_name)) == 12 + sum(len(each) for each, _ in logged)
        assert told(caplog) == []
        if state == "running":
            log_losses(job, DEAD, first_step=4)
            assert job.should_stop


@pytest.mark.parametrize("first_step", [0, 2], ids=["rerun", "resume"])
def test_two_live_jobs_under_one_name_are_both_whole_and_both_guarded(server, client, run_name, caplog, first_step):
    earlier = f"{run_name}~1"
    with open_run(server, run_name, config={"job": "a"}) as a:
        log_losses(a, [1] * 400)
        with open_run(server, run_name, config={"job": "b"}) as b:
            b.set_rules({"rule": "threshold", "names": "loss", "above": 5, "action": "stop"})
            log_losses(b, [2] * 50, first_step=first_step)
            [warning] = told(caplog)
            assert "still running" in warning and earlier in warning
            assert curve(client, earlier) == flat(range(400), 1)
            assert curve(client, run_name) == flat(range(first_step), 1) + flat(range(first_step, first_step + 50), 2)
            assert [(run.state, run.config["job"]) for run in listed(client, run_name).values()] == [
                ("running", "b"),
                ("running", "a"),
            ]

            log_losses(a, [6], first_step=400)
            assert not a.should_stop
            log_losses(a, DEAD, first_step=401)
            log_losses(b, [2], first_step=60)
            assert (a.should_stop, b.should_stop) == (True, False)
            assert (client.why(earlier).step, client.why(run_name)) == (401, None)
            log_losses(b, [6], first_step=61)
            assert "threshold" in b.stop_reason and "NaN" in client.run(earlier).stop_reason
    assert len(curve(client, earlier)) == 401 + len(DEAD)
    assert "non_finite_loss" in [alert.rule for alert in client.alerts(earlier)]


def test_a_stop_by_hand_reaches_only_the_run_that_it_names(server, client, run_name):
    a = open_run(server, run_name)
    assert a.flush(60)
    with a, open_run(server, run_name) as b:
        for named, stopped, spared in ((run_name, b, a), (f"{run_name}~1", a, b)):
            for job in (a, b):
                log_losses(job, [1, 1])
            client.stop(named, "enough")
            wait_until(lambda job=stopped: job.stop_reason == "enough", "the stop")
            log_losses(spared, [1])
            assert not spared.should_stop
            client.clear_stop(named)
            wait_until(lambda job=stopped: not job.should_stop, "the stop to be withdrawn")


def test_a_job_that_only_lingers_beside_its_resume_is_not_listed_once_it_ends(server, client, run_name):
    with open_run(server, run_name) as lingering:
        log_losses(lingering, [1] * 5)
        train(server, run_name, range(3, 6), 2)
    assert list(listed(client, run_name)) == [""]
    assert curve(client, run_name) == flat(range(3), 1) + flat(range(3, 6), 2)


def test_a_rank_that_opens_first_does_not_join_a_launch_that_died_without_it(own_server, run_name):
    source = """
        run = outfeed.Run(NAME)
        run.log({"loss": 1}, step=0)
        print(run.flush(60))
        input()
    """
    with Job(source, own_server.address, run_name, RANK=0, WORLD_SIZE=2) as dead:
        assert dead.line() == "True"
        dead.kill()
    wait_until(lambda: "\noutfeed_open_streams 0\n" in own_server.scrape(), "the server to notice")
    with (
        outfeed.Client(own_server.address) as client,
        open_run(own_server, run_name, rank=1, world_size=2) as early,
    ):
        log_losses(early, [2, 2], first_step=1)
        with open_run(own_server, run_name, rank=0, world_size=2) as late:
            log_losses(late, [2, 2], first_step=1)
            wait_until(lambda: [len(each.ranks) for each in client.attempts(run_name)] == [1, 2], "the ranks' places")
            assert curve(client, run_name) == [(0, 1), (1, 2), (1, 2), (2, 2), (2, 2)]
            log_losses(early, DEAD, first_step=3)
            wait_until(lambda: early.should_stop and late.should_stop, "the stop")


def test_a_writer_that_turns_out_to_be_of_another_attempt_is_guarded_there(server, run_name):
    """Rank 1 of the second launch comes before its rank 0, and under the same id and count as the dead first."""
    launch = {"launch_id": "fixed", "world_size": 2}
    with Wire(server.address) as wire:
        hello = {"writer": {"id": "dead", "run": run_name, "process_nonce": 1, **launch}}
        wire.call("Write", hello=hello, end={"outcome": "OUTCOME_FAILED"})
        early = wire.ingest(run_name, id="early", rank=1, process_nonce=2, **launch)
        late = wire.ingest(run_name, id="late", process_nonce=3, **launch)
        assert (early.greeting.attempt_id, late.greeting.attempt_id) == ("fixed", "fixed~2")
        wait_until(lambda: early.send(heartbeat={}) or early.responses.done(), "the server to ask for a new stream")
        assert early.responses.code().name == "ABORTED"
        early = wire.ingest(run_name, id="early", rank=1, process_nonce=2, **launch)
        early.send(batch=rows(1, *((step, {"loss": math.nan}) for step in range(20))))
        assert next(response for response in late.responses if response.HasField("stop"))


def test_an_earlier_run_can_be_tagged_evaluated_and_resumed(server, client, run_name):
    earlier = f"{run_name}~1"
    train(server, run_name, range(5), 1)
    train(server, run_name, range(5), 2)
    train(server, earlier, [4], 0.9, series="test/acc", tags="best")
    with Wire(server.address) as wire:
        wire.call("Log", run=run_name, values={"note": 1})
    assert {suffix: list(run.tags) for suffix, run in listed(client, run_name).items()} == {"": [], "~1": ["best"]}
    assert (client.average(earlier), client.average(run_name)) == ({"loss": 1, "test/acc": 0.9}, {"loss": 2, "note": 1})
    client.clear_average(earlier)
    assert (client.average(earlier), client.average(run_name)["loss"]) == ({}, 2)

    train(server, earlier, range(3, 6), 3)
    assert curve(client, run_name) == flat(range(3), 1) + flat(range(3, 6), 3)
    assert curve(client, f"{run_name}~2") == flat(range(5), 2)


def test_deleting_a_run_leaves_the_others_of_its_name(server, client, run_name):
    for value in (1, 2, 3):
        train(server, run_name, range(3), value)
    with pytest.raises(outfeed.FailedPreconditionError, match="renamed with the latest"):
        client.rename(f"{run_name}~1", f"{run_name}-other")
    client.rename(run_name, name := f"{run_name}-renamed")
    client.delete(f"{name}~1")
    assert list(listed(client, name)) == ["", "~2"]
    with pytest.raises(outfeed.NotFoundError):
        client.history(f"{name}~1", "loss")
    client.delete(name)
    assert (list(listed(client, name)), curve(client, name)) == ([""], flat(range(3), 2))
    train(server, name, [2, 3], 4)
    assert curve(client, name) == flat(range(2), 2) + flat([2, 3], 4)
    client.delete(name)
    assert listed(client, name) == {}


def test_the_runs_of_a_name_are_listed_in_pages_once_each(server, run_name):
    project = run_name.replace("/", "-")
    first, *others = (f"{project}/{name}" for name in ("a", "a2", "b"))
    for name in (first, first, first, *others):
        train(server, name, range(2), 1)
    with Wire(server.address) as wire:
        for size in (1, 2, 3, 5):
            found, token = [], ""
            while page := wire.call("ListRuns", project=project, page_size=size, page_token=token):
                assert len(page.runs) <= size
                found += [run.name for run in page.runs]
                if not (token := page.next_page_token):
                    break
            assert found == [first, f"{first}~1", f"{first}~2", *others]


def test_a_norm_is_a_point_once_all_its_shares_have_come(server, client, run_name):
    def send(wire, rank, *shares):
        evaluations = [
            {"name_index": index, "step": step, "norm": {"share_count": 2, **norm}} for index, step, norm in shares
        ]
        hello = {"writer": {"id": f"rank{rank}", "run": run_name, "rank": rank, "world_size": 3}}
        wire.call("Write", hello=hello, batches=[{"number": 1, "names": ["norm", "ratio"], "evaluations": evaluations}])

    with Wire(server.address) as wire:
        for rank in (0, 1):  # Replicas of one share.
            ratio = {"sum_of_squares": 1, "divisor_sum_of_squares": 36}
            send(wire, rank, (0, 5, {"sum_of_squares": 9}), (0, 6, {"sum_of_squares": 1}), (1, 5, ratio))
        assert curve(client, run_name, "norm") == []
        ratio = {"share": 1, "sum_of_squares": 3, "divisor_sum_of_squares": 64}
        send(wire, 2, (0, 5, {"share": 1, "sum_of_squares": 16}), (1, 5, ratio))
    assert (curve(client, run_name, "norm"), curve(client, run_name, "ratio")) == ([(5, 5)], [(5, 0.2)])


def test_what_a_process_logs_before_it_learns_its_rank_is_of_its_own_run(server, client, run_name):
    train(server, run_name, range(3), 1, config={"lr": 1})
    process = {"run": run_name, "process_nonce": 7}
    config = {"config_updates": [{"json": '{"warmup": 7}'}], "tags": ["new"]}
    with Wire(server.address) as wire:
        early, placed = rows(1, (0, {"parameters": 5}), **config), rows(1, (0, {"loss": 2}), **config)
        replaced = {"outcome": "OUTCOME_REPLACED"}
        wire.call("Write", hello={"writer": {"id": "early", **process}}, batches=[early], end=replaced)
        wire.call("Write", hello={"writer": {"id": "placed", "rank": 1, **process}}, batches=[placed], end={})
    runs = listed(client, run_name).values()
    assert [(run.config, list(run.tags), client.average(run.name)) for run in runs] == [
        ({"warmup": 7}, ["new"], {"parameters": 5, "loss": 2}),
        ({"lr": 1}, [], {"loss": 1}),
    ]


@pytest.mark.parametrize(("later_steps", "suffixes"), [(range(5, 8), {""}), (range(3), {"", "~2"})])
def test_a_late_spool_is_told_of_another_name_only_if_it_gets_one(
    server, client, run_name, tmp_path, later_steps, suffixes
):
    with no_server() as address:
        offline = outfeed.Run(run_name, address, config={"lr": 1}, spool_dir=tmp_path)
        for step in range(5):
            offline.log({"loss": 1}, step=step)
        offline.close(0)
    train(server, run_name, later_steps, 2, config={"lr": 1})
    said = cli(None, "sync", tmp_path, "--server", server.address)
    assert set(listed(client, run_name)) == suffixes
    assert ("~2" in said.stdout + said.stderr) == ("~2" in suffixes)


def test_a_rerun_is_one_though_another_of_its_losses_begins_later(server, client, run_name):
    for warm_up in (5, 10):
        with open_run(server, run_name) as run:
            for step in range(15):
                run.log({"loss": 1, **({"disc_loss": 1} if step >= warm_up else {})}, step=step)
    assert curve(client, run_name, "disc_loss") == flat(range(10, 15), 1)


def test_a_relaunch_that_crashes_after_its_baseline_leaves_the_earlier_run_alone(server, client, run_name):
    with open_run(server, run_name, config={"model": "small"}) as run:
        run.log({"val/loss": 9}, step=0)
        log_losses(run, [1] * 5)
    train(server, run_name, [0], 99, "out of memory", series="val/loss", config={"model": "big"})
    runs = listed(client, run_name).values()
    assert [(run.state, run.config["model"], curve(client, run.name, "val/loss")) for run in runs] == [
        ("failed", "big", [(0, 99)]),
        ("finished", "small", [(0, 9)]),
    ]


def test_a_resume_continues_the_run_that_has_its_config_and_got_further(server, client, run_name):
    train(server, run_name, range(0, 1000, 100), 1, config={"lr": 1})
    train(server, run_name, range(0, 400, 100), 2, config={"lr": 2})
    train(server, run_name, [1000], 3, config={"lr": 1}, resume_step=1000)
    assert curve(client, run_name) == [*flat(range(0, 1000, 100), 1), (1000, 3)]


def test_all_ranks_of_a_job_that_resumes_an_earlier_run_find_it(server, client, run_name):
    for value in (1, 2):
        train(server, run_name, range(3), value)
    for rank in (0, 1):
        train(server, f"{run_name}~1", [2], 3, rank=rank, world_size=2, resume_step=2)
    assert list(listed(client, run_name)) == ["", "~2"]
    assert curve(client, run_name) == [(0, 1), (1, 1), (2, 3), (2, 3)]


def test_two_jobs_that_open_their_ranks_by_turns_keep_them(server, client, run_name):
    with contextlib.ExitStack() as stack:
        for rank, job in itertools.product((0, 1), (1, 2)):
            run = stack.enter_context(open_run(server, run_name, rank=rank, world_size=2, config={"job": job}))
            log_losses(run, [job] * 2)
        for name, job in ((run_name, 2), (f"{run_name}~1", 1)):
            assert curve(client, name) == flat([0, 0, 1, 1], job)


@pytest.mark.parametrize(
    ("first_step", "resume_step", "holds"), [(2, None, True), (2, 2, True), (0, None, False), (0, 0, False)]
)
def test_a_stop_by_hand_holds_for_resumes_only(server, client, run_name, first_step, resume_step, holds):
    train(server, run_name, range(5), 1)
    client.stop(run_name, "enough")
    with open_run(server, run_name, resume_step=resume_step) as run:
        assert run.flush(60)
        assert holds or not run.should_stop
        log_losses(run, [2], first_step=first_step)
        assert (run.should_stop, client.run(run_name).stop_reason) == (holds, "enough" if holds else None)
        with open_run(server, run_name, side_job=True) as side:
            log_losses(side, [1], "eval/loss")
            assert side.should_stop == holds
