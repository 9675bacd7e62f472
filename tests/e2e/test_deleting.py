"""A deleted run comes back whole, until it is purged."""

import json
import shlex
from datetime import timedelta

import grpc
import pytest

import outfeed
from tests.e2e.test_who_is_the_run import curve, flat, listed, told, train
from tests.support.harness import Server, cli, wait_until
from tests.support.importing import exact_points
from tests.support.load import Writer
from tests.support.operating import offline, storage, store_bytes
from tests.support.watchdog import DEAD, log_losses, open_run
from tests.support.wire import Wire, rows


def everything(server, client, run):
    return client.run(run), exact_points(server, run), client.tensor_stats(run).keys(), repr(client.alerts(run))


def deleted(client, name):
    return [run for run in client.deleted_runs() if run.name.startswith(name)]


def test_the_command_says_how_to_bring_a_run_back_and_it_comes_back_whole(server, client, run_name):
    name = f"{run_name}'s run"
    with open_run(server, name, config={"lr": 1}, tags="kept") as run:
        run.log_tensor("weights", [1.0, float("nan")], step=0, role="weight")
        run.log_predictions("auc", [0.1, 0.9], [0, 1], step=0)
        log_losses(run, [1, *DEAD])
    before = everything(server, client, name), client.raw_tensors(name)
    assert client.alerts(name) and before[1]

    undo = cli(server, "delete", name).stdout.partition("To bring it back: ")[2]
    assert listed(client, run_name) == {}
    [gone] = deleted(client, run_name)
    assert (gone.name, gone.expires - gone.deleted, gone.import_id) == (name, timedelta(days=7), None)
    assert gone.id in cli(server, "deleted", "--project", "tests").stdout
    assert json.loads(cli(server, "deleted", "--project", "test", "--json").stdout) == []

    cli(None, *shlex.split(undo)[1:])
    assert (everything(server, client, name), client.raw_tensors(name)) == before
    assert deleted(client, run_name) == []
    assert "`outfeed deleted` lists" in cli(None, *shlex.split(undo)[1:], status=1).stderr


def test_a_running_job_loses_nothing_and_is_still_guarded(server, client, run_name, caplog):
    with open_run(server, run_name) as run:
        log_losses(run, [1, 1])
        client.delete(run_name)
        log_losses(run, [2, 2], first_step=2)
        assert listed(client, run_name) == {}
        client.undelete(run_name)
        assert (client.run(run_name).state, curve(client, run_name)) == ("running", flat([0, 1], 1) + flat([2, 3], 2))
        client.delete(run_name)
        log_losses(run, DEAD, first_step=4)
        assert run.should_stop
    assert ["outfeed undelete" in warning for warning in told(caplog)].count(True) == 1
    client.undelete(run_name)
    details = client.run(run_name)
    assert (details.state, details.gaps, len(curve(client, run_name))) == ("stopped", [], 4 + len(DEAD))


@pytest.mark.parametrize("earlier", [0, 1], ids=["alone", "beside an earlier run"])
def test_a_spool_that_arrives_meanwhile_is_kept_until_the_purge(server, client, run_name, earlier):
    for _ in range(earlier):
        train(server, run_name, range(2), 9)
    with Wire(server.address) as wire:
        hello = {"writer": {"id": "w", "run": run_name, "resume_step": 0}}

        def deliver(number):
            return wire.call("Write", hello=hello, batches=[rows(number, (number, {"loss": 1}))]).state

        hello["run_id"] = deliver(1).run_id
        client.delete(run_name)
        assert "outfeed undelete" in deliver(2).notices[0]
        assert len(listed(client, run_name)) == earlier
        client.undelete(run_name)
        assert curve(client, run_name) == flat([1, 2], 1)
        client.delete(run_name, purge=True)
        with pytest.raises(grpc.RpcError, match="run deleted"):
            deliver(3)
    assert (deleted(client, run_name), len(listed(client, run_name))) == ([], earlier)


def test_a_run_whose_name_is_taken_comes_back_under_another(server, client, run_name):
    for value in (1, 2, 3):
        train(server, run_name, range(2), value)
        if value < 3:
            client.delete(run_name)
    assert "--as" in cli(server, "undelete", run_name, status=1).stderr
    with pytest.raises(outfeed.InvalidArgumentError, match="project/name"):
        client.undelete(run_name, new_name="no project")
    first, _ = deleted(client, run_name)
    cli(server, "undelete", run_name, "--as", f"{run_name}-2")
    assert client.undelete(first, new_name=f"{run_name}-1") == f"{run_name}-1"
    curves = {suffix: curve(client, run) for suffix, run in listed(client, run_name).items()}
    assert curves == {"": flat([0, 1], 3), "-1": flat([0, 1], 1), "-2": flat([0, 1], 2)}


def test_runs_of_one_name_come_back_in_any_order_and_change_no_other(server, client, run_name):
    for value in (1, 2, 3):
        train(server, run_name, range(4), value)
    client.delete(f"{run_name}~1")
    client.delete(run_name)
    train(server, run_name, [2, 3], 4)
    train(server, run_name, [3], 0.5, series="score", side_job=True)
    resumed = exact_points(server, run_name)
    assert curve(client, run_name) == flat([0, 1], 2) + flat([2, 3], 4)
    with pytest.raises(outfeed.FailedPreconditionError, match="among the other runs"):
        client.undelete(run_name, new_name=f"{run_name}-other")
    client.delete(run_name)

    first, third, last = deleted(client, run_name)
    assert (first.name, listed(client, run_name)) == (f"{run_name}~1", {})
    assert [client.undelete(run) for run in (first, last, third)] == [run_name, run_name, f"{run_name}~3"]
    assert exact_points(server, run_name) == resumed
    assert [curve(client, f"{run_name}~{n}") for n in (1, 3)] == [flat(range(4), 1), flat(range(4), 3)]


def test_what_two_runs_share_stays_for_as_long_as_either_can_come_back(server, client, run_name):
    train(server, run_name, range(4), 1)
    with open_run(server, run_name, resume_step=2) as first:
        log_losses(first, [2], first_step=2)
        train(server, run_name, [2, 3], 3, resume_step=2)
        log_losses(first, [2], first_step=3)
    assert list(listed(client, run_name)) == ["", "~2"]
    client.delete(run_name)
    cli(server, "delete", run_name, "--purge")
    assert listed(client, run_name) == {}
    assert curve(client, client.undelete(run_name)) == flat([0, 1], 1) + flat([2, 3], 3)


def test_purging_frees_the_space_of_one_run_of_a_name_and_never_takes_a_live_one(own_server):
    large = Writer("p/a", rows=20_000).write(own_server, 10, end=True)
    small = Writer("p/a")
    small.hello = {"id": "rerun", "resume_step": 0}
    small.write(own_server, 3, end=True)
    own_server.restart()
    before = store_bytes(own_server)
    assert "no such deleted run" in cli(own_server, "purge", "p/a~1", status=1).stderr
    large.run = "p/a~1"
    large.check(own_server)
    cli(own_server, "delete", "p/a~1")
    cli(own_server, "purge", "p/a~1")
    wait_until(lambda: store_bytes(own_server) < before / 4, "the space to come back")
    cli(own_server, "undelete", "p/a~1", status=1)
    small.check(own_server)
    own_server.stop()
    assert "No damage found" in offline("verify", "--data", own_server.data)


def test_a_backup_holds_the_deleted_runs(own_server, tmp_path):
    writer = Writer("p/a").write(own_server, 3, end=True)
    cli(own_server, "delete", "p/a")
    assert (storage(own_server)["runs"], storage(own_server)["deleted_bytes"] > 0) == ([], True)
    cli(own_server, "backup", tmp_path / "backup")
    restored = Server(tmp_path / "restored")
    offline("restore", tmp_path / "backup", "--data", restored.data)
    assert "No damage found" in offline("verify", "--data", restored.data)
    with restored:
        cli(restored, "undelete", "p/a")
        writer.check(restored)
