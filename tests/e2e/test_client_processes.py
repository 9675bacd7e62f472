"""Python jobs that fork, spawn and fail."""

import signal
import sys

import pytest

from tests.support.harness import wait_until
from tests.support.jobs import Job, run_job, spool_folders


@pytest.mark.parametrize(
    ("ending", "status", "state", "message"),
    [
        ("pass", 0, "finished", ""),
        ("raise KeyError('lr')", 1, "failed", "KeyError: 'lr'"),
        ("sys.excepthook = lambda *_: None; 1 / 0", 1, "failed", "ZeroDivisionError: division by zero"),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT, "stopped", "KeyboardInterrupt"),
        ("with run: sys.exit(0)", 0, "finished", ""),
        ("with run: sys.exit(3)", 3, "failed", "SystemExit: 3"),
        ("threading.Timer(0.1, run.log, [{'late': 1}]).start()", 0, "finished", ""),
    ],
)
def test_a_job_that_never_closes_its_run_delivers_it_and_says_how_it_ended(
    server, client, run_name, ending, status, state, message
):
    errors = run_job(f"run = outfeed.Run(NAME)\nrun.log({{'x': 1}})\n{ending}", server.address, run_name, status)
    assert "outfeed:" not in errors
    assert client.average(run_name) == ({"x": 1, "late": 1} if "late" in ending else {"x": 1})
    [attempt] = client.attempts(run_name)
    assert (attempt.state, attempt.ranks[0].message) == (state, message)
    assert spool_folders() == []


def test_ctrl_c_at_any_moment_loses_no_call_that_had_returned(server, client, run_name):
    source = """
        def log_for_ever():
            global returned
            while True:
                run.log({"x": returned}, returned)
                returned += 1
                run.log_tensor("t", np.ones(3), returned)
                if returned % 20 == 0:
                    run.flush()

        run, returned = outfeed.Run(NAME), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for interruption in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001 * (1 + interruption % 23))
                log_for_ever()
            except KeyboardInterrupt:
                pass
        print(returned, run.close(60))
    """
    with Job(source, server.address, run_name) as job:
        returned, closed = job.line().split()
    assert closed == "True"
    assert set(client.history(run_name, "x").steps.tolist()) >= set(range(int(returned)))


def test_forked_torch_loader_workers_log_and_exit_and_nothing_is_doubled(server, client, run_name):
    source = """
        import torch.utils.data

        class Items(torch.utils.data.Dataset):
            def __len__(self):
                return 40

            def __getitem__(self, index):
                run.log({"loaded": index}, index)
                return index

        with outfeed.Run(NAME) as run:
            for epoch in range(3):
                run.log({"queued at the fork": epoch})
                for index in torch.utils.data.DataLoader(Items(), num_workers=4, multiprocessing_context="fork"):
                    run.log({"loss": index}, 40 * epoch + index)
    """
    errors = run_job(source, server.address, run_name, PYTHONWARNINGS="ignore")
    assert errors == ""
    assert client.history(run_name, "loss").steps.tolist() == list(range(120))
    assert client.history(run_name, "loaded").values.tolist() == sorted(list(range(40)) * 3)
    assert len(client.history(run_name, "queued at the fork")) == 3
    details = client.run(run_name)
    assert (details.state, details.attempt_count, details.gaps) == ("finished", 1, [])
    assert spool_folders() == []


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pools_workers_log_to_the_run_they_are_given(server, client, run_name, method):
    source = f"""
        def work(run, index):
            run.log({{"x": index}}, index)
            run.log_tensor("t", np.full(2, index), index)

        if __name__ == "__main__":
            with outfeed.Run(NAME) as run, multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.starmap(work, [(run, index) for index in range(20)], chunksize=1)
                print(run.flush(60))
                input()
    """
    with Job(source, server.address, run_name) as job:
        assert job.line() == "True"
        assert client.history(run_name, "x").values.tolist() == list(range(20))
        job.resume()
        job.wait()
    assert client.tensor_stats(run_name)["t"].count == 40
    assert (client.run(run_name).state, len(client.attempts(run_name))) == ("finished", 1)


def test_a_forked_child_can_flush_see_a_stop_and_exit_without_harming_its_parent(server, client, run_name):
    source = """
        with outfeed.Run(NAME) as run:
            run.log({"parent": 0})
            run.flush(60)
            if not (child := os.fork()):
                run.log({"child": 1})
                print(run.flush(60))
                try:
                    outfeed.Client().runs()
                except outfeed.Error as error:
                    print(error)
                while not run.should_stop:
                    run.log({"waiting": 1})
                    time.sleep(0.02)
                print(run.stop_reason)
                raise RuntimeError("only the child fails")
            os.waitpid(child, 0)
            run.log({"parent": 1})
    """
    with Job(source, server.address, run_name) as job:
        assert job.line() == "True"
        assert client.average(run_name)["child"] == 1
        assert "does not survive a fork" in job.line()
        client.stop(run_name, "enough")
        assert job.line() == "enough"
        job.wait()
    assert client.history(run_name, "parent").values.tolist() == [0, 1]
    assert client.run(run_name).state == "finished"


def test_a_child_sees_a_stop_before_it_logs_and_keeps_a_tensor_that_must_be_summarised(server, client, run_name):
    source = """
        with outfeed.Run(NAME, max_spool_bytes=1 << 20) as run:
            run.log({"x": 0})
            run.flush(60)
            if not (child := os.fork()):
                print("forked")
                while not run.should_stop:
                    time.sleep(0.01)
                run.log_tensor("t", np.ones(1 << 20))
                os._exit(0)
            os.waitpid(child, 0)
    """
    with Job(source, server.address, run_name) as job:
        job.line()
        client.stop(run_name)
        job.wait()
    assert client.tensor_stats(run_name)["t"].count == 1 << 20


def test_a_run_opened_in_a_forked_process_is_delivered_without_its_parent(server, client, run_name):
    source = """
        def trial():
            run = outfeed.Run(NAME)
            run.log({"x": 1})
            print(run.flush(60))
            while not run.should_stop:
                time.sleep(0.01)
            run.log({"x": 3})

        outfeed.Client().runs()
        process = multiprocessing.get_context("fork").Process(target=trial)
        process.start()
        process.join()
    """
    with Job(source, server.address, run_name) as job:
        assert job.line() == "True"
        client.stop(run_name)
        job.wait()
    assert (client.average(run_name), client.run(run_name).state) == ({"x": 2}, "stopped")
    wait_until(lambda: not spool_folders(), "the spool to go")


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("ending", "state", "message"),
    [
        ("pass", "finished", ""),
        ("raise KeyError('lr')", "failed", "SystemExit: 1" if sys.version_info >= (3, 13) else "KeyError: 'lr'"),
        ("sys.exit(2)", "failed", "SystemExit: 2"),
    ],
)
def test_a_rank_that_multiprocessing_started_says_how_it_ended(
    server, client, run_name, method, ending, state, message
):
    source = f"""
        def train():
            outfeed.Run(NAME).log({{"x": 1}})
            {ending}

        if __name__ == "__main__":
            process = multiprocessing.get_context({method!r}).Process(target=train)
            process.start()
            process.join()
    """
    run_job(source, server.address, run_name)
    [attempt] = client.attempts(run_name)
    assert (client.average(run_name), attempt.state) == ({"x": 1}, state)
    assert attempt.ranks[0].message == message


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_that_runs_the_script_again_is_no_restart(server, client, run_name, method):
    source = f"""
        run = outfeed.Run(NAME, resume_step=0)

        def load():
            run.log({{"loaded": 1}})
            run.flush(60)

        if __name__ == "__main__":
            run.log({{"loss": 2}})
            worker = multiprocessing.get_context({method!r}).Process(target=load)
            worker.start()
            worker.join()
            run.log({{"loss": 4}})
    """
    run_job(source, server.address, run_name)
    assert client.average(run_name) == {"loss": 3, "loaded": 1}
    assert [attempt.state for attempt in client.attempts(run_name)] == ["finished"]


def test_a_run_that_outlives_its_process_in_a_pickle_delivers_for_itself(server, client, run_name, tmp_path):
    file = f"open({str(tmp_path / 'checkpoint')!r}, %r)"
    run_job(
        f"import pickle; pickle.dump(outfeed.Run(NAME), file := {file % 'wb'}); file.close()", server.address, run_name
    )
    source = f"import pickle; run = pickle.load({file % 'rb'}); run.log({{'x': 1}}); assert run.close(60)"
    assert run_job(source, server.address, run_name) == ""
    assert client.average(run_name) == {"x": 1}


def test_ranks_that_torch_spawned_without_variables_share_an_attempt(server, client, run_name, tmp_path):
    source = f"""
        import torch

        def train(rank):
            torch.distributed.init_process_group("gloo", "file://{tmp_path}/meeting", rank=rank, world_size=2)
            outfeed.Run(NAME).log({{"x": 2 + 2 * rank}}, count=1 + 2 * rank)
            torch.distributed.barrier()  # Or one rank could leave while the other still connects.
            torch.distributed.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """
    run_job(source, server.address, run_name, GLOO_SOCKET_IFNAME="lo")
    assert client.average(run_name) == {"x": 3.5}
    assert [attempt.world_size for attempt in client.attempts(run_name)] == [2]


def test_ctrl_c_in_a_burst_of_rows_loses_and_doubles_none(server, client, run_name):
    source = """
        def log_for_ever():
            global begun
            while True:
                begun += 1
                run.log({"x": 0.5}, begun)

        run, begun = outfeed.Run(NAME), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        interrupted = []
        for interruption in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001 * (1 + interruption % 37))
                log_for_ever()
            except KeyboardInterrupt:
                interrupted.append(begun)
        print(run.close(60), *interrupted)
    """
    with Job(source, server.address, run_name) as job:
        closed, *interrupted = job.line().split()
    steps, interrupted = client.history(run_name, "x").steps.tolist(), set(map(int, interrupted))
    assert closed == "True"
    assert len(steps) == len(set(steps))
    assert set(steps) | interrupted == set(range(1, max(interrupted) + 1)) | interrupted


def test_importing_the_client_imports_no_framework():
    source = "assert not {'torch', 'tensorflow', 'jax', 'keras', 'pandas', 'ml_dtypes'} & set(sys.modules)"
    assert run_job(source, "127.0.0.1:1", "") == ""
