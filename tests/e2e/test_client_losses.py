"""Whatever a Python job logged and the server lacks is a gap, with its true size and cause."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import outfeed
from tests.support.harness import cli, wait_until
from tests.support.jobs import Job, spool_folders, warnings_of
from tests.support.watchdog import open_run


def lost(client, run):
    gaps = client.run(run).gaps
    return tuple(sum(getattr(gap, kind) for gap in gaps) for kind in ("points", "tensors", "evaluations"))


@pytest.mark.parametrize(
    ("log", "counts", "cause"),
    [
        (lambda run: run.log({"x": 1, "text": "0.5"}), (1, 0, 0), "'text' was not logged"),
        (lambda run: run.log({"x": 1, "": 2.0}), (1, 0, 0), "not empty"),
        (lambda run: run.log({"x": 1, "y": 2}, "last"), (2, 0, 0), "step is unusable"),
        (lambda run: run.log({"x": 1, "y": 2}, 2**63), (2, 0, 0), "not a 64-bit"),
        (lambda run: run.log_tensor("t", np.array(["a"])), (0, 1, 0), "its dtype is str"),
        (lambda run: run.log_tensor("t", np.ones(2), valid_rows=3), (0, 1, 0), "valid_rows is 3"),
        (lambda run: run.log_predictions("auc", [0.5], [2]), (0, 0, 1), "must be 0 or 1"),
        (lambda run: run.log_ctc("eval", np.ones((1, 2, 3)), "text"), (0, 0, 1), "give a list"),
        (lambda run: run.update_config("lr=1"), (0, 0, 0), "the config was not logged"),
    ],
    ids=range(9),
)
def test_a_refused_value_is_a_gap_and_fails_one_flush(client, run, caplog, log, counts, cause):
    for _ in range(3):
        log(run)
    assert not run.flush(60)
    assert run.flush(60)
    assert lost(client, run) == tuple(3 * count for count in counts)
    assert {cause in gap.reason for gap in client.run(run).gaps} == {True}
    caplog.clear()


def test_a_value_that_is_refused_at_every_step_makes_few_gaps(client, run, caplog):
    for step in range(50):
        run.log({"x": step, "text": "a"})
        assert run._writer.queue.mark().wait(60)
    assert not run.close(60)
    assert (lost(client, run), client.run(run).gap_count) == ((50, 0, 0), 2)
    caplog.clear()


@pytest.mark.parametrize("ending", ["flush", "close"])
@pytest.mark.parametrize(
    ("accident", "kept", "counts", "cause"),
    [("wiped", [], (10, 1, 0), "another store"), ("restored", [0, 1, 2], (7, 1, 0), "back in time")],
)
def test_a_server_that_lost_its_data_gets_a_true_gap_and_the_config_again(
    own_server, run_name, tmp_path, caplog, accident, kept, counts, cause, ending
):
    rule = {"rule": "threshold", "names": ["x"], "above": 99}
    with open_run(own_server, run_name, config={"lr": 1, "seed": 7}, tags="best", rules=rule) as run:
        for step in range(10):
            if step == 3:
                assert run.flush(60)
                own_server.stop()
                shutil.copytree(own_server.data, tmp_path / "backup")
                own_server.start()
                run.update_config({"lr": 2})
            run.log({"x": step})
        run.log_tensor("t", np.ones(2), 9)
        assert run.flush(60)
        own_server.stop()
        shutil.rmtree(own_server.data)
        if accident == "restored":
            shutil.copytree(tmp_path / "backup", own_server.data)
        run.log({"x": 10})
        if ending == "close":  # It ends before the server is back.
            closing = ThreadPoolExecutor(1).submit(run.close, 60)
            wait_until(lambda: run._writer.outbox.has_record(10**6), "the End")
        own_server.start()
        assert not (closing.result() if ending == "close" else run.flush(60))
    client = outfeed.Client(own_server.address)
    details = client.run(run_name)
    assert (details.config, details.tags, details.state) == ({"lr": 2, "seed": 7}, ["best"], "finished")
    assert any(found.get("above") == 99 for found in client.rules(run_name))
    assert (client.history(run_name, "x").values.tolist(), lost(client, run_name)) == ([*kept, 10], counts)
    assert [cause in gap.reason for gap in details.gaps] == [True]
    assert any(cause in warning for warning in warnings_of(caplog))


@pytest.mark.parametrize("deliver", ["sync", "next start"])
def test_what_reached_neither_a_full_disk_nor_the_server_is_a_gap(own_server, run_name, deliver):
    source = """
        import resource

        run = outfeed.Run(NAME, system_interval=None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))  # No file can grow past it.
        print("opened")
        input()
        for step in range(5000):
            run.log({"x": step})
            if step < 5:
                run._writer.queue.mark().wait(60)
        run.log_tensor("t", np.ones(3))
        run._writer.queue.mark().wait(60)
        print(run.close(0.1, error="boom"))
        while any(thread.name == "outfeed spooler" for thread in threading.enumerate()):
            time.sleep(0.01)
    """
    own_server.stop()
    with Job(source, own_server.address, run_name) as job:
        job.line()
        wait_until(spool_folders, "the folder")
        job.resume()
        assert job.line() == "False"
        job.wait()
    own_server.start()
    if deliver == "sync":
        cli(None, "sync")
    else:
        assert outfeed.Run(run_name, own_server.address, side_job=True).close(60)
    client = outfeed.Client(own_server.address)
    kept, [gap] = len(client.history(run_name, "x")), client.run(run_name).gaps
    assert (5 <= kept < 5000, gap.points, gap.tensors) == (True, 5000 - kept, 1)
    assert "the server was away" in gap.reason
    assert [(attempt.state, attempt.failure) for attempt in client.attempts(run_name)] == [("failed", "boom")]
    assert spool_folders() == []


def test_a_config_with_imagenets_labels_fits_and_only_a_key_past_the_limit_goes(client, run, caplog):
    labels = {str(index): f"n{index:08} a fine-grained class, and its other names" for index in range(21_843)}
    assert len(json.dumps(labels)) > 1 << 20
    run.update_config({"huge": "x" * (5 << 20), "id2label": labels, "lr": 0.1})
    assert not run.flush(60)
    details = client.run(run)
    assert details.config == {"id2label": labels, "lr": 0.1}
    assert ["huge" in gap.reason for gap in details.gaps] == [True]
    caplog.clear()


def test_an_attempt_id_is_refused_at_once_if_the_server_would_refuse_it(server, client, run_name):
    with pytest.raises(ValueError, match="attempt_id has 258 bytes"):
        outfeed.Run(run_name, server.address, attempt_id="é" * 129)
    assert spool_folders() == []
    assert outfeed.Run(run_name, server.address, attempt_id="é" * 128).close(60)
    assert [attempt.id for attempt in client.attempts(run_name)] == ["é" * 128]
