"""Jobs that keep logging known values to several servers, and the check that each arrived once."""

import contextlib
import re
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import outfeed
from outfeed._transport.connection import Connection
from tests.support.cpp_jobs import CppJob
from tests.support.harness import wait_until

# Rank 64 is in another partition than the rest. The last rank logs through the C++ client.
RANKS = (0, 1, 2, 64, 3)
NAMES = [f"loss{i}" for i in range(8)]
VOCABULARY = "-ab"
# They spell "ab", which is one edit from the reference.
LOGITS = 20 * np.eye(3, dtype=np.float32)[None, [1, 0, 2]]
REFERENCE = "abb"


def get(server, path):
    """The status and the text of a page."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{server.http}{path}", timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def is_ready(server):
    return get(server, "/readyz")[0] == 200


def open_streams(server):
    return int(float(re.search(r"^outfeed_open_streams (\S+)$", server.scrape(), re.MULTILINE)[1]))


def value_of(rank, step, column):
    return 1 + np.sin(1000.0 * rank + 10 * step + column) / 100


def patiently(query):
    """For queries at a time when the database may be electing a primary, or a server finding that it has."""

    def attempt():
        with contextlib.suppress(outfeed.UnavailableError):
            return [query()]
        time.sleep(0.2)

    return wait_until(attempt, "an answer", timeout=120)[0]


class Job:
    """One run of all RANKS, each of which is given all the servers."""

    def __init__(self, name, servers):
        self.name = name
        self.steps = 0
        self._stack = contextlib.ExitStack()
        options = {"attempt_id": "launch", "world_size": 65}
        self._ranks = [outfeed.Run(name, server=servers, rank=rank, **options) for rank in RANKS[:-1]]
        self._cpp = self._stack.enter_context(CppJob(servers, name, preexec_fn=None, rank=RANKS[-1], **options))

    def step(self):
        step = self.steps
        for rank, run in zip(RANKS, self._ranks, strict=False):
            run.log({name: value_of(rank, step, i) for i, name in enumerate(NAMES)}, step=step)
            if step % 10 == 0:
                run.log_tensor("weights", np.arange(4.0) + step, step=step)
            if step % 40 == 0:
                run.log_ctc("eval", LOGITS, [REFERENCE], step=step, kind="logits", blank=0, vocabulary=VOCABULARY)
        self._cpp.log({name: float(value_of(RANKS[-1], step, i)) for i, name in enumerate(NAMES)}, step=step)
        self.steps += 1

    def flush(self):
        assert all(run.flush(timeout=120) for run in self._ranks)

    def close(self, seconds):
        """Returns whether all was delivered."""
        with self._stack:
            closed = [run.close(timeout=seconds) for run in self._ranks]
            return all(closed) and self._cpp.close(ms=1000 * seconds) == "OK"

    def check(self, client):
        steps = np.arange(self.steps)
        for column, name in enumerate(NAMES):
            history = patiently(lambda name=name: client.history(self.name, name))
            assert Counter(history.ranks.tolist()) == dict.fromkeys(RANKS, self.steps), name
            for rank in RANKS:
                own = history.ranks == rank
                assert history.steps[own].tolist() == steps.tolist()
                assert history.values[own].tolist() == [value_of(rank, step, column) for step in range(self.steps)]
        ranks = len(self._ranks)
        assert patiently(lambda: client.tensor_stats(self.name))["weights"].count == 4 * ranks * len(steps[::10])
        wait_until(lambda: not patiently(lambda: client.history(self.name, "eval/cer")).pending, "the decoding", 120)
        rates = patiently(lambda: client.history(self.name, "eval/cer"))
        assert rates.steps.tolist() == steps[::40].tolist()
        assert set(rates.counts.tolist()) == {len(REFERENCE) * ranks}
        np.testing.assert_allclose(rates.values, 1 / 3)
        details = patiently(lambda: client.run(self.name))
        assert (details.state, details.gap_count, len(details.attempts)) == ("finished", 0, 1)


class Load:
    """Jobs that log in the background until `finish`. More are added until `enough(load)` holds."""

    def __init__(self, prefix, servers, enough):
        self.jobs = []
        self._prefix, self._enough = prefix, enough
        self._servers = ",".join(server.address for server in servers)
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(2)

    def __enter__(self):
        while len(self.jobs) < 2 or not self._enough(self):
            assert len(self.jobs) < 30
            self.jobs.append(Job(f"{self._prefix}-{len(self.jobs)}", self._servers))
            self.jobs[-1].step()
            self.jobs[-1].flush()
        self._logging = self._pool.submit(self._log)
        self._tailing = self._pool.submit(self._tail)
        return self

    def log_for(self, steps):
        goal = self.jobs[-1].steps + steps
        wait_until(lambda: self.jobs[-1].steps >= goal or self._logging.done(), "the jobs to log", timeout=120)

    def go_on(self, steps=30):
        """Returns once that many more steps are durable."""
        self.log_for(steps)
        for job in self.jobs:
            job.flush()

    def finish(self, *servers):
        """Ends the jobs, and checks what each of `servers` has of them, and what a tail saw as they ran."""
        self._stopping.set()
        self._logging.result()
        assert all([job.close(120) for job in self.jobs])  # noqa: C419  # Every one must be closed.
        for server in servers:
            with outfeed.Client(server.address) as client:
                for job in self.jobs:
                    job.check(client)
        steps = range(self.jobs[0].steps)
        assert self._tailing.result(120) == Counter((rank, step) for rank in RANKS for step in steps)

    def __exit__(self, failure, *_):
        self._stopping.set()
        if failure is not None:
            for job in self.jobs:
                with contextlib.suppress(Exception):
                    job.close(0)
        self._pool.shutdown(wait=False)

    def _log(self):
        while not self._stopping.wait(0.02):
            for job in self.jobs:
                job.step()

    def _tail(self):
        connection, seen, cursor, ended = Connection(self._servers), Counter(), b"", False
        while True:
            fields = {"run": self.jobs[0].name, "name_patterns": NAMES[:1], "from_start": True, "cursor": cursor}
            reply = patiently(lambda fields=fields: connection.call("Tail", 60, **fields, wait_ms=200))
            seen.update(zip(reply.points.ranks, reply.points.steps, strict=True))
            if ended and not reply.more:
                return seen
            cursor, ended = reply.cursor, not reply.running
