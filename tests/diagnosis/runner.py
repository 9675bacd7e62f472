"""Runs cases one at a time, each in processes of its own.

They are forked from a server that has imported PyTorch and the models, but has run none of them and has used no gRPC.
"""

import collections
import contextlib
import multiprocessing
import multiprocessing.connection
import time

from tests.diagnosis import process
from tests.diagnosis.case import CASES
from tests.diagnosis.verdict import Verdict
from tests.support.harness import reserve_port

HANG_SECONDS = 100
LIMIT_SECONDS = 200
# Some rules look at a run only every few seconds.
SETTLE_SECONDS = 3

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([process.__name__])


def cases():
    """By name."""
    return dict(sorted(CASES.items()))


def _await(case, ranks, folder, has_alert):
    """Returns once the ranks have ended or have hung for long enough: with what went wrong, or an empty text."""
    deadline, hung = time.monotonic() + LIMIT_SECONDS, False
    while living := [rank.sentinel for rank in ranks if rank.exitcode is None]:
        if any(rank.exitcode for rank in ranks):
            break
        if not hung and (hung := (folder / "hung").exists()):
            deadline = time.monotonic() + HANG_SECONDS
        if time.monotonic() > deadline or (hung and has_alert()):
            return "" if hung else f"it took over {LIMIT_SECONDS} s"
        multiprocessing.connection.wait(living, 0.5)
    if any(rank.exitcode for rank in ranks):
        last_words = (folder / "output").read_text().strip().rpartition("\n")[2]
        return f"its ranks ended with {[rank.exitcode for rank in ranks]}: {last_words}"
    return "it did not hang" if case.hangs else ""


def _end(rank):
    rank.kill()
    rank.join()


@contextlib.contextmanager
def _running(case, address, folder, has_alert):
    """Gives what went wrong with the job. The ranks of a hung one live until the block ends."""
    folder.mkdir(parents=True)
    (folder / "output").touch()
    with contextlib.ExitStack() as stack:
        for launch in range(case.launches):
            port, ranks = reserve_port(stack), []
            for rank in range(case.ranks):
                ranks.append(_FORKS.Process(target=process.main, args=(case.name, address, folder, rank, launch, port)))
                ranks[-1].start()
                stack.callback(_end, ranks[-1])
            if broken := _await(case, ranks, folder, has_alert):
                break
        yield broken


def try_alone(chosen, folder):
    """Runs each case without Outfeed, to see that it does what it says. Yields verdicts that have no answer."""
    for case in chosen:
        began = time.monotonic()
        with _running(case, None, folder / case.name, lambda: time.monotonic() > began + 20) as broken:  # noqa: B023
            output = (folder / case.name / "output").read_text()
        yield Verdict(case, broken, output, time.monotonic() - began, None, [])


def examine(chosen, client, address, folder):
    """Runs each case under its own name on that server, and yields the verdicts in order."""
    ended = collections.deque()

    def verdicts(wait):
        while ended and (wait or time.monotonic() > ended[0][-1] + SETTLE_SECONDS):
            case, broken, began, end = ended.popleft()
            time.sleep(max(0, end + SETTLE_SECONDS - time.monotonic()))
            answer = (
                (None, []) if broken else (client.why(case.name), client.alerts(case.name), client.cause(case.name))
            )
            yield Verdict(case, broken, (folder / case.name / "output").read_text(), end - began, *answer)

    for case in chosen:
        began = time.monotonic()
        with _running(case, address, folder / case.name, lambda name=case.name: client.alerts(name)) as broken:
            ended.append((case, broken, began, time.monotonic()))
            yield from verdicts(wait=case.hangs)
    yield from verdicts(wait=True)
