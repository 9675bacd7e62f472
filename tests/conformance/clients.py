"""The clients under test, each as a process that obeys the same commands."""

import json
import os
import resource
import sys
from pathlib import Path

from tests.support.cpp_jobs import CppJob
from tests.support.harness import cli

FLOAT32 = 2


class ScriptedJob(CppJob):
    """`flush`, `close` and `fail` answer "OK", or else what `failure` gives."""

    language = ""
    _ABOUT_ABSENCE = ()
    _stderr_start = 0

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, preexec_fn=None, **options)  # With one, this process's gRPC would see the fork.
        resource.prlimit(self.process.pid, resource.RLIMIT_CORE, (0, 0))

    def limit_files(self, size):
        """Stands in for a full disk."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, size))

    def open(self, address, name, variables=None, **options):
        """Closes its run and opens another, with these variables in place of those of the last call."""
        assert self.close(ms=0)
        self._stderr_start += len(self.stderr)
        variables = {"OUTFEED_SPOOL_DIR": os.environ["OUTFEED_SPOOL_DIR"], **(variables or {})}
        self.send("open", run=name, server=address, **options, **{f"${key}": value for key, value in variables.items()})
        return self.answer()

    def expects(self, **by_language):
        """For where the languages may differ, such as in the words of a warning."""
        return by_language[self.language]

    def failure(self, code):
        """Only C++ says why a flush has failed."""
        return self.expects(cpp=code, python="False")

    def flush(self, **arguments):
        return self._code("flush", arguments)

    def close(self, **arguments):
        return self._code("close", arguments)

    def code(self):
        """The answer to a flush or a close that was only sent."""
        return self.answer().partition(":")[0]

    @property
    def stderr(self):
        return super().stderr[self._stderr_start :]

    @property
    def warnings(self):
        """All that it has printed, but for what it says of an absent server."""
        return [line for line in self.stderr.splitlines() if not any(words in line for words in self._ABOUT_ABSENCE)]

    @property
    def outage_warnings(self):
        return self.stderr.count(self._ABOUT_ABSENCE[0])

    def _code(self, command, arguments):
        self.send(command, **arguments)
        return self.code()


class Cpp(ScriptedJob):
    language = "cpp"
    _ABOUT_ABSENCE = ("Logging goes on into the spool", "The rest waits")


class Python(ScriptedJob):
    language = "python"
    program = (sys.executable, "-Wignore::DeprecationWarning", Path(__file__).with_name("python_job.py"))
    _ABOUT_ABSENCE = ("will be delivered when possible", "not everything has reached")


CLIENTS = {client.language: client for client in (Cpp, Python)}


def sync(*arguments, status=0):
    """What `outfeed sync` says of each spool."""
    return json.loads(cli(None, "sync", "--json", *arguments, status=status).stdout)
