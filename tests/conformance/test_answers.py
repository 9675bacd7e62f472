"""What a client makes of the server's answers: stops, notices, refusals and a deleted run."""

import json
import math
import shlex

import grpc
import pytest

from tests.conformance.clients import sync
from tests.conformance.evidence import spooled_values
from tests.conformance.fake_server import FakeServer
from tests.support.harness import cli, wait_until
from tests.support.jobs import no_server, spool_folders

Code = grpc.StatusCode


def command_in(warning, word):
    """The arguments of the `outfeed` command that a warning suggests, as a shell would split them."""
    return next(shlex.split(text)[1:] for text in warning.split("`")[1::2] if text.startswith(f"outfeed {word} "))


def test_a_stop_request_reaches_an_idle_job_with_a_command_that_withdraws_it(open_job, server, client, run_name):
    name = f"{run_name} isn't plain"
    job = open_job(server.address, name)
    job.log({"x": 1})
    assert (job.flush(), job.stop_reason()) == ("OK", "")
    client.stop(name, "the loss is flat")
    assert wait_until(job.stop_reason, "the request") == "the loss is flat"
    assert (job.close(), client.run(name).state) == ("OK", "stopped")
    [warning] = job.warnings
    assert "the loss is flat" in warning
    assert command_in(warning, "stop") == ["stop", name, "--clear"]


def test_a_rules_stop_is_announced_once_with_a_command_that_turns_it_off(open_job, server, run_name):
    job = open_job(server.address, run_name)
    for step in range(3, 23):
        job.log({"loss": math.nan}, step=step)
    assert job.flush() == "OK"
    assert job.stop_reason() == job.stop_reason() != ""
    assert job.close() == "OK"
    [warning] = job.warnings
    assert "loss became NaN at step 3" in warning
    cli(server, *command_in(warning, "rules"))
    job = open_job(server.address, run_name, attempt_id="resumed")
    for step in range(4, 24):
        job.log({"loss": math.nan}, step=step)
    assert (job.flush(), job.stop_reason()) == ("OK", "")


@pytest.mark.parametrize(
    ("rank", "speaks", "rule"),
    [(0, True, "divergence"), (1, False, "divergence"), (2, True, "divergence"), (0, True, "threshold")],
)
def test_a_stops_fields_say_who_announces_it_and_which_rule_to_turn_off(open_job, rank, speaks, rule):
    def answer(stream):
        for response in stream.accept():
            response.stop.reason = "x became NaN at step 1 on rank 1"
            response.stop.rule, response.stop.rank = rule, 2
            yield response

    with FakeServer(answer) as fake:
        job = open_job(fake.address, "a/b", rank=rank)
        wait_until(job.stop_reason, "the stop")
        assert job.close() == "OK"
    suggested = [command_in(warning, "rules") for warning in job.warnings]
    # The name alone turns no threshold off, so there the command lists them.
    assert suggested == [["rules", "a/b", *([] if rule == "threshold" else [rule, "--action", "off"])]] * speaks


def test_a_job_whose_run_is_deleted_is_told_once_and_loses_nothing(job, client, run_name):
    job.log({"x": 0})
    assert job.flush() == "OK"
    client.delete(run_name)
    job.log({"x": 1})
    assert job.close() == "OK"
    assert ["outfeed undelete" in warning for warning in job.warnings] == [True]
    assert client.history(client.undelete(run_name), "x").values.tolist() == [0, 1]


def test_a_job_whose_run_is_purged_is_told_once_and_goes_on(job, client, run_name):
    job.log({"x": 0})
    assert job.flush() == "OK"
    client.delete(run_name, purge=True)
    for _ in range(2):
        job.log({"x": 1})
        assert job.flush() == job.failure("FAILED_PRECONDITION")
    assert job.close() == job.failure("FAILED_PRECONDITION")
    assert (["deleted" in warning for warning in job.warnings], spool_folders()) == ([True], [])


def test_a_deleted_run_is_told_by_the_trailer_whatever_the_words(open_job):
    def answer(stream):
        stream.context.set_trailing_metadata([("outfeed-error", "run-deleted")])
        stream.context.abort(Code.FAILED_PRECONDITION, "it is gone")

    with FakeServer(answer) as fake:
        job = open_job(fake.address, "a/b")
        job.log({"x": 7})
        assert job.close() == job.failure("FAILED_PRECONDITION")
    assert (len(fake.streams), spool_folders()) == (1, [])


@pytest.mark.parametrize(
    ("code", "words"),
    [(Code.FAILED_PRECONDITION, "run deleted: or so a proxy says"), (Code.UNIMPLEMENTED, "no route")],
    ids=["no trailer", "unimplemented"],
)
def test_an_error_that_only_looks_final_is_tried_again(open_job, code, words):
    def answer(stream):
        if stream.number > 1:
            stream.context.abort(code, words)
        yield stream.greeting()

    with FakeServer(answer) as fake:
        job = open_job(fake.address, "a/b")
        job.log({"x": 7})
        wait_until(lambda: len(fake.streams) > 3, "more tries")
        assert job.close(ms=0) == job.failure("DEADLINE_EXCEEDED")
    assert spooled_values() == [7]


@pytest.mark.parametrize(
    ("code", "token"),
    [
        (Code.UNAUTHENTICATED, {"variables": {"OUTFEED_TOKEN": "s3cret\n"}}),
        (Code.PERMISSION_DENIED, {"token": "s3cret\n"}),
        (Code.INVALID_ARGUMENT, {"token": "s3cret", "variables": {"OUTFEED_TOKEN": "other"}}),
        (Code.UNIMPLEMENTED, {"token": "s3cret"}),
    ],
    ids=range(4),
)
def test_a_refusal_is_reported_once_and_the_data_is_kept_without_the_token(open_job, code, token):
    with FakeServer(lambda stream: stream.context.abort(code, "not for you")) as fake:
        job = open_job(fake.address, "a/b", **token)
        for step in range(2):
            job.log({"x": step})
            assert job.flush() == job.failure(code.name)
        assert job.close() == job.failure(code.name)
        [spool] = sync(status=1)
    assert [stream.token for stream in fake.streams] == ["Bearer s3cret", None]
    assert ("set OUTFEED_TOKEN" in spool["error"]) == (code == Code.UNAUTHENTICATED)
    [warning] = job.warnings
    assert "outfeed sync" in warning
    assert "not for you" in warning or code == Code.UNIMPLEMENTED
    assert spooled_values() == [0, 1]
    assert not any(b"s3cret" in path.read_bytes() for path in spool_folders()[0].iterdir())


def test_streams_that_the_server_aborts_give_no_warning_and_a_repeated_notice_gives_one(open_job, tmp_path):
    def answer(stream):
        if stream.number not in (5, 8):
            yield stream.greeting(notices=["it is so"])
            stream.context.abort(Code.ABORTED, "regrouping")
        yield from stream.accept()

    with FakeServer(answer) as fake, no_server() as away:
        job = open_job(fake.address, "a/b")
        assert job.close() == "OK"
        assert job.stderr == job.expects(cpp="outfeed: it is so\n", python="outfeed: a/b: it is so\n")
        job = open_job(away, "a/b")
        job.log({"x": 1})
        job.close(ms=0)
        result = cli(None, "sync", tmp_path / "spool", "--server", fake.address, "--wait", "1ms", "--json")
    [spool] = json.loads(result.stdout)
    assert (len(fake.streams), spool["state"], spool["notices"]) == (8, "delivered", ["it is so"])
    assert result.stderr.count("it is so") == 1
