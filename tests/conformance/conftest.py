"""A test that takes `start`, `open_job` or `job` runs once for each client."""

import contextlib
import signal

import pytest

import outfeed
from tests.conformance.clients import CLIENTS, sync
from tests.support.jobs import no_server


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would take signals that are the job's.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # If it were ignored, jobs would inherit that.
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(params=CLIENTS)
def language(request):
    return request.param


@pytest.fixture
def start(language):
    """Starts a process with an open run. It is killed with its children after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(CLIENTS[language](*arguments, **options))


@pytest.fixture(scope="session")
def _kept_jobs():
    jobs = {}
    yield jobs
    for job in jobs.values():
        job.__exit__()


@pytest.fixture
def open_in(_kept_jobs, tmp_path):
    """Opens a run in the language's one lasting process, which spares a test the start of an interpreter."""
    used = set()

    def open_run(language, address, name, variables=None, *, answer="OK", **options):
        if language not in _kept_jobs:
            with no_server() as nowhere:
                _kept_jobs[language] = CLIENTS[language](nowhere, "tests/idle", spool_dir=tmp_path / "idle")
        job = _kept_jobs[language]
        used.add(language)
        job.opened = job.open(address, name, variables, **options)
        assert job.opened.startswith(answer), job.opened
        return job

    yield open_run
    for language in used:
        job = _kept_jobs.pop(language)
        with contextlib.ExitStack() as stack:
            stack.enter_context(job)  # One that is dead, or has a command unanswered, is not handed on.
            job.send("close", ms=0)
            job.answer()
            assert job.rank().replace("/", "").isdecimal()
            stack.pop_all()
        _kept_jobs[language] = job


@pytest.fixture
def open_job(open_in, language):
    """As `start`, for a test that does not end the process."""
    return lambda *arguments, **options: open_in(language, *arguments, **options)


@pytest.fixture
def job(open_job, server, run_name):
    return open_job(server.address, run_name)


@pytest.fixture(params=["sync", *(f"next start in {language}" for language in CLIENTS)])
def deliver(request, open_in):
    """Each way in which the spools of these runs reach their server once their writers are gone.

    Only `outfeed sync` returns what it says of each.
    """

    def by_next_start(server, runs):
        for run in runs:
            assert open_in(request.param.split()[-1], server.address, run, side_job=True).close() == "OK"

    return (lambda *_: sync()) if request.param == "sync" else by_next_start


@pytest.fixture
def own_client(own_server):
    with outfeed.Client(own_server.address) as connected:
        yield connected


@pytest.fixture
def as_file(tmp_path):
    def write(array):
        array.tofile(tmp_path / "elements")
        return tmp_path / "elements"

    return write
