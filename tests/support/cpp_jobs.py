"""Jobs that log through the C++ client: tests/e2e/programs/cpp_job.cc, as a real process."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import tempfile

from tests.support.harness import BIN, ROOT

PROGRAMS = ROOT / "bazel-bin" / "tests" / "e2e" / "programs"
# ./run sanitize puts its own beside the other programs.
JOB = BIN / "cpp_job" if (BIN / "cpp_job").exists() else PROGRAMS / "cpp_job"


def _escaped(value):
    if isinstance(value, list | tuple):
        return ",".join(map(_escaped, value))
    text = value if isinstance(value, bytes) else str(int(value) if isinstance(value, bool) else value).encode()
    return re.sub(rb"[^ -~]|[\\=]", lambda byte: b"\\%03o" % ord(byte[0]), text).decode()


def _words(arguments):
    return [f"{_escaped(key)}={_escaped(value)}" for key, value in arguments.items() if value is not None]


def _interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell starts its background commands with it ignored.


def no_core_dump():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class CppJob:
    """Each method that is not defined here is a command of the job, and returns its answer.

    with CppJob(address, name, rank=1) as job:
        job.log({"loss": 0.5}, step=3)
        assert job.close() == "OK"
    """

    program = (JOB,)

    def __init__(self, address, name, variables=None, preexec_fn=_interruptible, **options):
        assert self.program[-1].exists(), "build it with `./run bazel build //tests/e2e/programs/...`"
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  # Closed in __exit__.
        self.process = subprocess.Popen(
            [*self.program, name, *_words({"server": address, **options})],
            env={**os.environ, **{key: str(value) for key, value in (variables or {}).items()}},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            start_new_session=True,
            preexec_fn=preexec_fn,
        )
        self.opened = self.answer()

    @property
    def stderr(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode()

    @property
    def warnings(self):
        """All but those about an absent server."""
        lines = [line for line in self.stderr.splitlines() if line.startswith("outfeed: ")]
        return [line for line in lines if "Logging goes on" not in line and "The rest waits" not in line]

    def send(self, command, **arguments):
        print("\t".join([command, *_words(arguments)]), file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, f"the job ended with {self.process.wait()}: {self.stderr}"
        return line.rstrip("\n")

    def __getattr__(self, command):
        def call(**arguments):
            self.send(command, **arguments)
            answer = self.answer()
            assert not answer.startswith("unknown command"), answer
            return answer

        return call

    def log(self, values, **options):
        named = {b":" + (name if isinstance(name, bytes) else name.encode()): value for name, value in values.items()}
        print("\t".join(["log", *_words({**named, **options})]), file=self.process.stdin, flush=True)
        assert self.answer() == "OK"

    def finish(self, status=0):
        """Ends its input, so that it returns from main, and checks its exit status."""
        self.process.stdin.close()
        assert self.process.wait(120) == status, self.stderr

    def kill(self):
        """Kills it and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        with self._errors, self.process:
            pass
