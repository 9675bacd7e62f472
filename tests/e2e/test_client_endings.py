"""How a Python job's end is recorded. Each job must also end just as it does without a run."""

import contextlib
import os
import signal
import sys
import time

import pytest

import outfeed
from tests.support.harness import wait_until
from tests.support.jobs import Job, run_job, spool_folders

TERM = -signal.SIGTERM
KILL = "os.kill(os.getpid(), signal.SIGTERM)"
OPEN = "run = outfeed.Run(NAME); run.log({'x': 1})"
# With BARE, the job has no run.
BARE = """
import ctypes, contextlib
if "BARE" in os.environ:
    class Nothing(contextlib.nullcontext):
        log = close = flush = lambda *_, **__: None
    outfeed.Run = lambda _: Nothing()
"""


def handler(body):
    return f"def handler(number, frame):\n    print('handled'); {body}\nsignal.signal(signal.SIGTERM, handler)"


def in_thread(body):
    return f"def work():\n    global run; {body}\nthread = threading.Thread(target=work); thread.start(); thread.join()"


def around(failure, clause, body="run.close()"):
    return f"{OPEN}\ntry:\n    {failure}\n{clause}:\n    {body}"


def in_pool(pool, use, task=f"{OPEN}; raise OSError('disk')"):
    return f"import concurrent.futures as cf\ndef task(n):\n    {task}\nwith {pool} as pool: {use}"


AT_EXIT = f"import atexit; {OPEN}; atexit.register(run.close)"
SURVIVE_CTRL_C = f"{OPEN}; signal.signal(2, lambda *_: None); signal.raise_signal(2)"
TRAIN = "for _ in range(11): run.log({'y': 1})"
SUBMIT = "print(pool.submit(task, 0).exception())"
FORK = "multiprocessing.get_context('fork')"
DUMP = "import faulthandler; faulthandler.register(15, open(os.devnull, 'w'), chain=%s)"

ENDINGS = {
    "closed at exit": (AT_EXIT, "finished", ""),
    "closed at exit, after a crash": (f"{AT_EXIT}; {{}}['lr']", "failed", "KeyError: 'lr'"),
    "closed at exit, with a status": (f"{AT_EXIT}; sys.exit(3)", "failed", "SystemExit: 3"),
    "closed by excepthook": (f"{OPEN}; sys.excepthook = lambda *_: run.close(); {{}}[1]", "failed", "KeyError: 1"),
    "closed after an error was shown": (f"{OPEN}; sys.last_value = OSError(); run.close()", "finished", ""),
    "a thread pool's task fails": (
        in_pool("cf.ThreadPoolExecutor()", SUBMIT) + "\nsys.exit(0)",
        "failed",
        "OSError: disk",
    ),
    "a process pool's task fails": (in_pool(f"cf.ProcessPoolExecutor(1, {FORK})", SUBMIT), "failed", "OSError: disk"),
    "a Pool's task fails": (
        in_pool(f"{FORK}.Pool(1)", "pool.apply_async(task, [0]).wait(); pool.close(); pool.join()"),
        "failed",
        "OSError: disk",
    ),
    "a Pool's next task fails": (
        in_pool(
            f"{FORK}.Pool(1)", "pool.map_async(task, [1, 0], 2).wait(); pool.close(); pool.join()", f"1 / n; {OPEN}"
        ),
        "finished",
        "",
    ),
    "SIGTERM, blocked for a while": (
        f"{OPEN}; run.flush(60); signal.pthread_sigmask(signal.SIG_BLOCK, [15]); {KILL}; time.sleep(0.2)\n"
        "print(signal.sigpending()); signal.pthread_sigmask(signal.SIG_UNBLOCK, [15]); print('too late')",
        "stopped",
        "SIGTERM",
    ),
    "faulthandler outlasts the run": (f"{OPEN}; {DUMP % False}; run.close(); {KILL}; print('alive')", "finished", ""),
    "faulthandler passes it on": (f"{OPEN}; {DUMP % True}; run.close(); {KILL}; print('too late')", "finished", ""),
    "faulthandler came and went": (
        f"{OPEN}; {DUMP % False}; print(faulthandler.unregister(15)); {KILL}; print('too late')",
        "stopped",
        "SIGTERM",
    ),
    "Ctrl-C, survived": (f"{SURVIVE_CTRL_C}\n{TRAIN}", "finished", ""),
    "Ctrl-C, then scores": (f"{SURVIVE_CTRL_C}\nfor n in range(12): run.log({{f'y{{n}}': 1}})", "stopped", "SIGINT"),
    "Ctrl-C, then the epoch's rest": (f"{SURVIVE_CTRL_C}\n{TRAIN}\nsys.exit(130)", "stopped", "SIGINT"),
    "SIGTERM, then the epoch's rest": (
        f"{OPEN}\n{handler('pass')}\n{KILL}\n{TRAIN}\nsys.exit(143)",
        "stopped",
        "SIGTERM",
    ),
    "exit with text": (f"{OPEN}; sys.exit('no data')", "failed", "SystemExit: no data"),
    "exit with main's status": (f"def main():\n    {OPEN}; return 2\nsys.exit(main())", "failed", "SystemExit: 2"),
    "raise SystemExit": (f"{OPEN}; raise SystemExit(1)", "failed", "SystemExit: 1"),
    "an exit that is caught": (around("sys.exit(1)", "except SystemExit as e", "print(e.code)"), "finished", ""),
    "a thread's exit": (f"{OPEN}\n{in_thread('sys.exit(1)')}", "finished", ""),
    "its thread fails": (in_thread(f"{OPEN}; raise OSError('disk')"), "failed", "OSError: disk"),
    "exit after an error": (around("{}['lr']", "except KeyError", "sys.exit(1)"), "failed", "KeyError: 'lr'"),
    "Ctrl-C, swallowed": (around("signal.raise_signal(2)", "except KeyboardInterrupt", "pass"), "stopped", "SIGINT"),
    "SIGTERM": (f"{OPEN}; print(signal.getsignal(15)); {KILL}; print('too late')", "stopped", "SIGTERM"),
    "SIGTERM, opened on a thread": (in_thread(f"{OPEN}; {KILL}; time.sleep(600)"), "stopped", "SIGTERM"),
    "SIGTERM, opened on a thread beside busy ones": (
        "def down(n): return down(n - 1) if n else 0\n"
        "def churn():\n    while True: down(300)\n"
        + in_thread(f"{OPEN}; threading.Thread(target=churn, daemon=True).start(); {KILL}; time.sleep(600)"),
        "stopped",
        "SIGTERM",
    ),
    "SIGTERM, opened on a thread, and taken by one that runs no Python": (
        "libc = ctypes.CDLL(None); libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [15])\n" + in_thread(f"{OPEN}; {KILL}; time.sleep(600)"),
        "stopped",
        "SIGTERM",
    ),
    "SIGTERM after a handler came and went": (
        f"{OPEN}; signal.signal(15, signal.signal(15, print)); {KILL}; print('too late')",
        "stopped",
        "SIGTERM",
    ),
    "SIGTERM after an earlier run": (
        f"outfeed.Run(NAME + '-earlier').close(); {OPEN}; {KILL}; print('too late')",
        "stopped",
        "SIGTERM",
    ),
    "a later handler exits": (f"{OPEN}\n{handler('sys.exit(143)')}\nwith run: {KILL}", "stopped", "SIGTERM"),
    "a handler exits, opened on a thread": (
        f"{handler('sys.exit(0)')}\n{in_thread(OPEN)}\n{KILL}; time.sleep(600)",
        "stopped",
        "SIGTERM",
    ),
    "a handler asks the loop to end": (
        f"{OPEN}\n{handler('pass')}\n{KILL}; run.log({{'y': 1}}); print(signal.getsignal(15) is handler); run.close()",
        "stopped",
        "SIGTERM",
    ),
    "a handler lets it train on": (f"{OPEN}\n{handler('pass')}\n{KILL}\n{TRAIN}", "stopped", "SIGTERM"),
    "asyncio's handler": (
        f"import asyncio\nasync def main():\n    {OPEN}; done = asyncio.Event()\n"
        f"    asyncio.get_running_loop().add_signal_handler(15, done.set); {KILL}; await done.wait()\n"
        "asyncio.run(main())",
        "stopped",
        "SIGTERM",
    ),
}


@pytest.mark.parametrize(
    ("ending", "status", "state"),
    [
        ("sys.exit(2)", 2, "failed"),
        ("raise SystemExit(2)", 2, "failed"),
        ("early_exit(2)", 2, "failed" if sys.version_info >= (3, 12) else "lost"),
        (f"{KILL}; time.sleep(600)", TERM, "stopped"),
    ],
)
def test_each_version_of_python_tells_how_it_exits(server, client, run_name, ending, status, state):
    source = f"early_exit = getattr(outfeed._logging.endings.exits, '_python_exit', sys.exit)\n{OPEN}\n{ending}"
    assert run_job(source, server.address, run_name, status) == ""
    assert client.run(run_name).state == state


def traceback_of(errors):
    """Without the script's folder."""
    return [line.rpartition("job.py")[2] for line in errors.splitlines()]


@pytest.mark.parametrize("case", ENDINGS)
def test_the_end_is_recorded_and_is_otherwise_that_of_a_job_without_a_run(server, client, run_name, case):
    source, state, message = ENDINGS[case]
    with (
        # NumPy's threads would take a signal that the job blocks.
        Job(BARE + source, server.address, run_name, OPENBLAS_NUM_THREADS=1) as job,
        Job(BARE + source, server.address, run_name, OPENBLAS_NUM_THREADS=1, BARE=1) as bare,
    ):
        job.wait(bare.process.wait(120))
        assert job.process.stdout.read() == bare.process.stdout.read()
        assert traceback_of(job.stderr) == traceback_of(bare.stderr)
    [attempt] = client.attempts(run_name)
    assert (attempt.state, attempt.ranks[0].message, client.average(run_name)["x"]) == (state, message, 1)
    assert spool_folders() == []


def close_in_finally(run):
    try:
        raise KeyError("lr")
    finally:
        run.log({"last": 1})
        run.close()


def close_and_raise(run):
    try:
        raise KeyError("lr")
    except KeyError:
        run.close()
        raise


def close_and_exit(run):
    try:
        raise KeyError("lr")
    except KeyError:
        run.close()
        sys.exit(1)


def close_after_any_error(run):
    try:
        raise KeyError("lr")
    except Exception:
        run.close()


def close_after_an_expected_error(run):
    try:
        next(iter([]))
    except StopIteration:
        run.close()


def close_and_deny_the_error(run):
    try:
        raise KeyError("lr")
    except Exception:
        run.close(error=None)


def close_on_a_clean_exit(run):
    try:
        sys.exit(0)
    finally:
        run.close()


@pytest.mark.parametrize(
    ("end", "state", "message"),
    [
        (close_in_finally, "failed", "KeyError: 'lr'"),
        (close_and_raise, "failed", "KeyError: 'lr'"),
        (close_and_exit, "failed", "KeyError: 'lr'"),
        (close_after_any_error, "failed", "KeyError: 'lr'"),
        (close_after_an_expected_error, "finished", ""),
        (close_and_deny_the_error, "finished", ""),
        (close_on_a_clean_exit, "finished", ""),
        (lambda run: run.close(error="boom"), "failed", "boom"),
        (lambda run: run.close(error="é" * 5000), "failed", "é" * 2048),
    ],
    ids=range(9),
)
def test_close_goes_by_the_exception_in_flight(client, run, end, state, message):
    run.log({"x": 1})
    with contextlib.suppress(KeyError, SystemExit):
        end(run)
    [attempt] = wait_until(lambda: client.run(run).state != "running" and client.attempts(run), "the end")
    assert (attempt.state, attempt.ranks[0].message) == (state, message)


def test_an_error_from_before_the_run_is_not_its_failure(server, client, run_name):
    try:
        raise OSError("no checkpoint")
    except Exception:
        assert outfeed.Run(run_name, server.address).close(60)
    assert client.run(run_name).state == "finished"


STUCK = """
import ctypes
run = outfeed.Run(NAME)
run.log({"x": 0})
run.flush(60)
run.log({"x": 1})
libc, lock = ctypes.%s(None), ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(lock)
print("locking")
libc.pthread_mutex_lock(lock)
"""


def is_stuck(job):
    """Whether its main thread has slept through a tenth of a second."""

    def status():
        with open(f"/proc/{job.process.pid}/status") as file:  # noqa: PTH123
            return [line for line in file if line.startswith(("State", "voluntary"))]

    before = status()
    time.sleep(0.1)
    return before == status() and "sleeping" in before[0]


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"], ids=["without the interpreter", "holding the interpreter"])
def test_a_job_that_is_stuck_in_native_code_dies_of_sigterm_sent_twice(server, client, run_name, library):
    with Job(STUCK % library, server.address, run_name) as job:
        job.line()
        wait_until(lambda: is_stuck(job), "the job to hang")
        job.process.terminate()
        job.process.terminate()
        job.wait(TERM)
    if library == "CDLL":
        assert (client.history(run_name, "x").values.tolist(), client.run(run_name).state) == ([0, 1], "stopped")


def test_children_die_of_sigterm_at_any_moment_and_their_parent_goes_on(server, client, run_name):
    source = """
        import subprocess

        with outfeed.Run(NAME) as run:
            for index in range(30):
                if not (child := os.fork()):
                    time.sleep(600)
                time.sleep(index % 3 / 1000)
                os.kill(child, signal.SIGTERM)
                assert os.waitpid(child, 0)[1] == signal.SIGTERM
            program = subprocess.Popen(["sleep", "600"])
            program.terminate()
            assert program.wait() == -signal.SIGTERM
            run.log({"x": 1})
    """
    assert run_job(source, server.address, run_name, PYTHONWARNINGS="ignore") == ""
    assert client.run(run_name).state == "finished"


def test_a_child_that_native_code_forked_keeps_its_sigterm_to_itself(server, client, run_name):
    source = """
        import ctypes

        outfeed._logging.endings.termination._KILLING_SECONDS = 2
        sys.setswitchinterval(600)  # The child would wait for ever for a thread that has asked for the interpreter.
        with outfeed.Run(NAME) as run:
            libc = ctypes.PyDLL(None)
            if not (child := libc.fork()):
                libc.kill(libc.getpid(), 15)
                os._exit(1)
            assert os.waitpid(child, 0)[1] == signal.SIGTERM
            time.sleep(3)
            run.log({"x": 1})
    """
    assert run_job(source, server.address, run_name) == ""
    assert client.run(run_name).state == "finished"


def test_sigterm_to_a_torch_job_and_its_loader_workers_is_a_stop(server, client, run_name):
    source = """
        import torch.utils.data

        run = outfeed.Run(NAME)
        for index in torch.utils.data.DataLoader(range(10**6), num_workers=2, multiprocessing_context="fork"):
            run.log({"x": index})
            if index == 20:
                print("training")
                time.sleep(600)
    """
    with Job(source, server.address, run_name) as job:
        job.line()
        os.killpg(job.process.pid, signal.SIGTERM)
        job.wait(TERM)
    assert (client.history(run_name, "x").values.tolist(), client.run(run_name).state) == (list(range(21)), "stopped")


def test_the_rank_that_failed_first_is_the_cause_even_if_it_is_the_last_to_say_so(server, client, run_name):
    source = """
        run = outfeed.Run(NAME)
        run.log({"loss": 1})
        print(run.flush(60))
        input()
        if run.rank != 2:
            raise RuntimeError("NCCL: the peer has gone")

        def linger():
            threading.main_thread().join()
            print("failed")
            input()

        threading.Thread(target=linger).start()
        raise MemoryError("out of memory")
    """
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(Job(source, server.address, run_name, RANK=r, WORLD_SIZE=3)) for r in range(3)]
        assert [rank.line() for rank in ranks] == ["True"] * 3
        ranks[2].resume()
        assert ranks[2].line() == "failed"
        time.sleep(0.5)  # The server knows each rank's clock only to within the time that a message takes.
        for rank in ranks:
            rank.resume()
            rank.wait(1)
    [attempt] = client.attempts(run_name)
    assert (attempt.state, attempt.failed_rank, attempt.failure) == ("failed", 2, "MemoryError: out of memory")
