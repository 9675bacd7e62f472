"""Completion in real shells, and the help and version of every program."""

import os
import pty
import re
import select
import subprocess

import pytest

import outfeed
from tests.support.harness import BIN, cli
from tests.support.jobs import no_server
from tools import environment

PROGRAMS = ("outfeed", "outfeed-server", "ctc_model_validate")


def help_of(*words):
    return subprocess.check_output([BIN / words[0], *words[1:], "--help"], text=True)


def subcommands(*words):
    listing = re.search(r"^(?:SUB)?COMMANDS:\n(.*?)(?:\n\n|\Z)", help_of(*words), re.MULTILINE | re.DOTALL)
    return re.findall(r"^  (\w[\w-]*)", listing[1], re.MULTILINE) if listing else []


def offered(*words):
    kind, *lines = cli(None, "__complete", *words).stdout.splitlines()
    return [line.split("\t")[0] for line in lines] if kind == "words" else kind


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_program_has_the_one_version_and_examples_for_every_command(program):
    assert subprocess.check_output([BIN / program, "--version"], text=True) == f"{program} {outfeed.__version__}\n"
    pending = [[program]]
    while pending:
        words = pending.pop()
        examples = re.split(r"(?i)\bexamples?:", help_of(*words))[1:]
        assert examples and re.search(rf"{program}\b.*{words[-1] if len(words) > 1 else ''}", examples[-1]), words
        pending += [[*words, command] for command in subcommands(*words)]


def test_every_command_and_option_in_the_help_is_offered():
    commands = subcommands("outfeed")
    assert offered("") == commands and "import" in commands
    for command in commands:
        options = re.findall(
            r"^ {2,12}(?:-\w, +)?(--[\w-]+)",
            help_of("outfeed", command).split("OPTIONS:")[1].split("\n\n")[0],
            re.MULTILINE,
        )
        assert sorted(offered(command, "--")) == sorted(options), command


@pytest.fixture(scope="module")
def run(server, tmp_path_factory):
    name = "completed/a b:c"
    with outfeed.Run(name, server=server.address, spool_dir=tmp_path_factory.mktemp("spool")) as job:
        job.log({"loss": 1, "lo\x1b[2J": 1, "q$(echo)": 1})
    return name


def test_values_are_offered_by_their_kind(server, run):
    assert offered("export", "a/b", "--format", "") == ["csv", "jsonl", "tfevents"]
    assert offered("import", "--run", "a/b", "") == "files" and offered("sync", "") == "folders"
    assert offered("--server", server.address, "history", "--rank", "0", "completed/") == [run]
    assert offered("plot", f"--server={server.address}", run, "lo") == ["loss"]
    with no_server() as address:
        assert offered("show", "--server", address, "") == []


LINES = {
    "outfeed imp": ["import"],
    "outfeed export a/b --format=js": ["export", "a/b", "--format=jsonl"],
    "outfeed import met": ["import", "metrics 1.csv"],
    "outfeed show --server SERVER completed/": ["show", "--server", "SERVER", "completed/a b:c"],
    r"outfeed plot --server SERVER completed/a\ b:c q": ["plot", "--server", "SERVER", "completed/a b:c", "q$(echo)"],
}
# Each loads the script, and then has the command print its words rather than run.
SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(outfeed completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(outfeed completion zsh)"'),
    "fish": (["--no-config", "-i", "--features", "no-query-term"], "outfeed completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_pressing_tab_completes_the_line(server, run, tmp_path, shell):
    (tmp_path / "metrics 1.csv").touch()
    (tmp_path / "outfeed").write_text(
        f'#!/bin/sh\ncase $1 in __complete|completion) exec "{BIN}/outfeed" "$@";; esac\n'
        'printf "<%s>" "$@"; echo "!$?!"\n'
    )
    (tmp_path / "outfeed").chmod(0o755)
    program = "bash" if shell == "bash" else environment.ensure("shells").program(shell)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "vt100", "LANG": "C.UTF-8"}
    flags, setup = SHELLS[shell]
    terminal, its_end = pty.openpty()

    def enter(keys):
        os.write(terminal, keys.replace("SERVER", server.address).encode() + b"\n")
        shown = b""
        while b"!0!" not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)
        return re.findall(r"<([^<>]*)>", shown.decode().replace(server.address, "SERVER"))

    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    with subprocess.Popen(["setsid", "-c", program, *flags], cwd=tmp_path, env=variables, **streams) as process:
        try:
            enter(f"{setup}; outfeed ready")
            for line, words in LINES.items():
                assert enter(line + "\t")[-len(words) :] == words
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)
