"""The ranks of one launch are one attempt: under torchrun, torch.multiprocessing and SLURM."""

import contextlib

import pytest

from tests.support.harness import reserve_port
from tests.support.jobs import spool_folders
from tests.support.launches import TORCHRUN, assert_trained_as_one, launch


def test_two_torchrun_agents_that_count_restarts_differently(server, client, run_name, tmp_path):
    source = f"""
        import pathlib

        run, failed = outfeed.Run(NAME), pathlib.Path({str(tmp_path / "failed")!r})
        if failed.exists():
            print("restart count", os.environ["TORCHELASTIC_RESTART_COUNT"])
            train(run, run.rank, 2, first_step=3)
            sys.exit()
        for step in range(4):
            run.log({{"loss": 1.0}}, step)
        assert run.flush(60)
        meet("began", run.rank, 2)
        if "FAILS" in os.environ:
            failed.touch()
            raise RuntimeError("the node failed")
        time.sleep(600)
    """
    with contextlib.ExitStack() as stack:
        options = ("--nnodes=2", "--max-restarts=1", "--rdzv-backend=c10d", "--rdzv-id=job", "--local-addr=127.0.0.1")
        command = (*TORCHRUN, *options, f"--rdzv-endpoint=127.0.0.1:{reserve_port(stack)}")
        agents = [
            stack.enter_context(launch(source, server, run_name, (*command, f"--rdzv-conf=is_host={host}"), **more))
            for host, more in ((1, {}), (0, {"FAILS": 1}))
        ]
        assert [agent.line() for agent in agents] == ["restart count 0", "restart count 1"]
        for agent in agents:
            agent.wait()
    assert_trained_as_one(client, run_name, 2, first_step=3, attempts=2)
    first = client.attempts(run_name)[0]
    assert sorted(rank.state for rank in first.ranks) == ["failed", "stopped"]
    assert first.failure == "RuntimeError: the node failed"


SPAWN = """
    import torch.distributed, torch.multiprocessing

    def open_run():
        return outfeed.Run(NAME, config={"lr": 0.1}, tags="new", rules={"rule": "threshold", "names": "x", "above": 7})

    def main(rank, handed):
        opened = handed or globals().get("run") or open_run()
        opened.log({"before": rank}, 0)
        if how == "in each rank":
            assert opened.flush(60)  # So that the server has seen both before it can know better.
        torch.distributed.init_process_group("gloo", "file://" + os.environ["MEETING"], rank=rank, world_size=2)
        torch.distributed.barrier()  # Or one rank could leave while the other still connects.
        torch.distributed.destroy_process_group()
        assert (opened.rank, opened.world_size) == (rank, 2)
        train(opened, rank, 2)

    how, method = os.environ["HOW"], os.environ["METHOD"]
    if how == "at the top":
        run = open_run()
    if __name__ == "__main__":
        handed = open_run() if how == "handed" else None
        torch.multiprocessing.start_processes(main, [handed], nprocs=2, start_method=method)
        if handed:
            handed.log({"test/accuracy": 0.5}, 2)
"""


@pytest.mark.parametrize(
    ("how", "method", "variables"),
    [
        ("in each rank", "fork", {"RANK": 0, "WORLD_SIZE": 1}),
        ("handed", "fork", {}),
        ("handed", "spawn", {"RANK": 0, "WORLD_SIZE": 1}),
        ("at the top", "spawn", {}),
    ],
)
def test_spawned_ranks_whose_run_is_opened_before_their_group(
    server, client, run_name, tmp_path, how, method, variables
):
    with launch(SPAWN, server, run_name, HOW=how, METHOD=method, MEETING=tmp_path / "meeting", **variables) as job:
        job.wait()
        assert "outfeed:" not in job.stderr
    attempt = assert_trained_as_one(client, run_name, 2)
    assert (attempt.config, client.run(run_name).tags) == ({"lr": 0.1}, ["new"])
    assert any(rule.get("above") == 7 for rule in client.rules(run_name))
    assert sorted(client.history(run_name, "before").values) == [0, 1]
    assert client.average(run_name).get("test/accuracy") == (0.5 if how == "handed" else None)


def test_ranks_that_never_log_or_log_flat_out_are_placed_and_an_explicit_one_is_not(server, client, run_name, tmp_path):
    source = f"""
        import torch.distributed, torch.multiprocessing

        def main(rank):
            run, fixed = outfeed.Run(NAME), outfeed.Run(NAME + "-fixed", rank=0, side_job=True)
            placed = threading.Event()

            def log():
                step = 0
                while not placed.is_set() or step % 1000:
                    run.log({{"x": step}}, 0)
                    step += 1
                    time.sleep(0.001 * (step % 100 == 0))
                print(step)

            thread = threading.Thread(target=log if rank == 0 else None)
            thread.start()
            torch.distributed.init_process_group("gloo", "file://{tmp_path}/meeting", rank=rank, world_size=2)
            torch.distributed.barrier()
            placed.set()
            thread.join()
            assert fixed.rank == 0
            for step in range(3 if rank == 0 else 0):
                run.log({{"loss": 1}}, step)
            assert run.flush(60)
            torch.distributed.barrier()

        torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
    """
    with launch(source, server, run_name) as job:
        count = int(job.line())
        job.wait()
    [attempt] = client.attempts(run_name)
    assert [(rank.rank, rank.state) for rank in attempt.ranks] == [(0, "finished"), (1, "finished")]
    assert sorted(client.history(run_name, "x").values.tolist()) == list(range(count))
    assert spool_folders() == []


def test_the_tasks_of_a_slurm_step(server, client, run_name):
    step = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 2, "SLURM_STEP_NUM_TASKS": 3}
    source = "run = outfeed.Run(NAME)\ntrain(run, int(os.environ['SLURM_PROCID']), 3)"
    with contextlib.ExitStack() as stack:
        tasks = [stack.enter_context(launch(source, server, run_name, SLURM_PROCID=rank, **step)) for rank in range(3)]
        for task in tasks:
            task.wait()
    assert assert_trained_as_one(client, run_name, 3).id == "slurm-77-2"
