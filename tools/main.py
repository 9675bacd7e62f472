"""Outfeed's one entry point. Each command first installs and builds what it needs."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import build, descriptors, environment, web
from tools.checks import bench, crash, fuzz, lint, sanitize, testing, versions
from tools.package.archive import package
from tools.python import python
from tools.shell import StepError, prefetching, say


def _build(_: argparse.Namespace) -> int:
    build.build_programs()
    say(f"The programs are in {build.BIN}")
    return 0


def _run_module(module: str, environments: Sequence[str], options: argparse.Namespace) -> int:
    """It runs in the first of the environments. The compiler needs none of them, so it does not wait for them."""
    environment.ensure("build")
    installs = [functools.partial(environment.ensure, name) for name in environments]
    with prefetching(f"the dashboard and the '{environments[0]}' environment", web.bundle, *installs):
        build.build_programs()
    return python(["-m", module, *options.rest], environments[0])


_demo = functools.partial(_run_module, "examples.demo", ["demo"])
_transcribe = functools.partial(_run_module, "examples.transcribe", ["speech"])
_cluster = functools.partial(_run_module, "tools.cluster", ["python", "mongodb"])


def _serve(options: argparse.Namespace) -> int:
    build.build_programs()
    server = str(build.BIN / "outfeed-server")
    os.execv(server, [server, *options.rest])


def _generate(options: argparse.Namespace) -> int:
    descriptors.generate()
    if options.promise:
        descriptors.promise()
        return versions.check_versions()
    return 0


# These hand their arguments on, untouched, to another program.
_FORWARDING = {
    "demo": (_demo, "train a model against a new server and show the results (--exit stops afterwards)"),
    "transcribe": (_transcribe, "send speech through wav2vec2 and the decoder, and print the words with their times"),
    "serve": (_serve, "start outfeed-server with the arguments that follow"),
    "cluster": (_cluster, "start a sharded MongoDB and two servers on it, until Ctrl-C"),
    "bazel": (lambda o: build.bazel((o.rest or ["help"])[0], o.rest[1:]), "call Bazel: ./run bazel test //tensor/..."),
    "python": (lambda o: python(o.rest), "call the tests' Python: ./run python -m pytest -k average"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./run", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (_, description) in _FORWARDING.items():
        commands.add_parser(name, help=description)
    commands.add_parser("build", help="leave the programs in dist/bin").set_defaults(action=_build)
    commands.add_parser("package", help="leave a tarball and a wheel in dist").set_defaults(action=lambda _: package())

    command = commands.add_parser("generate", help="update the Python client from the protos")
    command.add_argument("--promise", action="store_true", help="at a release: fix these protos, and check the pins")
    command.set_defaults(action=_generate)

    command = commands.add_parser("versions", help="list the pinned libraries that have newer versions")
    command.set_defaults(action=lambda _: versions.check_versions())

    command = commands.add_parser("test", help="run the tests")
    command.add_argument("--frameworks", action="store_true", help="also those of TensorFlow, JAX and MindSpore")
    command.add_argument("--soak", action="store_true", help="with outages at full length and more seeds")
    command.add_argument("--dashboard", action="store_true", help="only the dashboard's unit tests")
    command.set_defaults(action=lambda o: testing.run_tests(o.frameworks, o.soak, o.dashboard))

    command = commands.add_parser("crash", help="kill the server under load, and cut its power at every disk operation")
    command.add_argument("--kills", type=int, default=200, metavar="N")
    command.add_argument("--seed", type=int, default=1, metavar="N")
    command.set_defaults(action=lambda o: crash.run_crash_suite(o.kills, o.seed))

    command = commands.add_parser("sanitize", help="run tests under ASan with UBSan, and under TSan")
    command.add_argument("--only", choices=sanitize.BY_NAME)
    command.add_argument("--unit", action="store_true", help="leave out the end-to-end tests")
    command.set_defaults(action=lambda o: sanitize.run_sanitizers(o.only, not o.unit))

    command = commands.add_parser("fuzz", help="fuzz the parsers")
    command.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(fuzz.targets())}")
    command.add_argument("--seconds", type=int, default=300, metavar="N", help="for each (default 300)")
    command.add_argument("--replay", type=Path, metavar="FILE", help="only try this input")
    command.set_defaults(action=lambda o: fuzz.run_fuzzers(o.names, o.seconds, o.replay))

    command = commands.add_parser("lint", help="run the formatters, linters and type checkers")
    command.add_argument("paths", nargs="*", metavar="PATH", help="only files whose path begins so")
    command.add_argument("--fix", action="store_true", help="rewrite what can be fixed automatically")
    command.add_argument("--no-tidy", action="store_true", help="leave out clang-tidy, the slow one")
    command.set_defaults(action=lambda o: lint.run_linters(o.paths, o.fix, not o.no_tidy))

    command = commands.add_parser("bench", help="run one benchmark, or all")
    command.add_argument("name", nargs="?")
    command.add_argument("rest", nargs=argparse.REMAINDER, help="passed to the benchmark")
    command.set_defaults(action=lambda o: bench.run_benchmarks(o.name, o.rest))
    return parser


def main(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in _FORWARDING:
        options = argparse.Namespace(action=_FORWARDING[arguments[0]][0], rest=list(arguments[1:]))
    else:
        options = _parser().parse_args(arguments or ["--help"])
    try:
        return int(options.action(options))
    except StepError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
