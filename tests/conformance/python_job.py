"""Obeys the commands of tests/e2e/programs/cpp_job.cc with the Python client, by its public API alone."""

import codecs
import itertools
import json
import os
import signal
import sys
import threading
import time

import numpy as np

import outfeed

_NUMBERS = ("rank", "world_size", "resume_step", "max_memory_bytes", "max_spool_bytes")


class Arguments(dict):
    def __init__(self, words):
        def unescaped(text):
            return codecs.escape_decode(text)[0].decode(errors="surrogateescape")

        super().__init__(map(unescaped, word.split("=", 1)) for word in words)

    def number(self, key, usual=None):
        return int(self[key]) if key in self else usual

    def texts(self, key):
        return [text for text in self.get(key, "").split(",") if text]

    def numbers(self, key, kind=int):
        return list(map(kind, self.texts(key))) or None

    def marked(self, mark):
        return {key[1:]: value for key, value in self.items() if key.startswith(mark)}

    def array(self):
        return np.fromfile(self["file"], "f4").reshape(self.numbers("shape") or ())

    def seconds(self):
        return self.number("ms", 60_000) / 1000


def say(line):
    """In one call, so that no signal cuts it."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode(errors="backslashreplace"))


def open_run(name, given):
    return outfeed.Run(
        name,
        given.get("server"),
        json.loads(given.get("config", "null")),
        tags=given.texts("tags"),
        side_job="side_job" in given,
        system_interval=given.number("system_ms", 0) / 1000 or None,
        **{key: given.get(key) for key in ("attempt_id", "token", "spool_dir")},
        **{key: given.number(key) for key in _NUMBERS},
    )


def install_handler(then):
    def handle(number, frame):
        if then == "chain" and callable(displaced):
            displaced(number, frame)
        say("handled")
        if then == "exit":
            sys.exit(128 + number)
        if then == "_exit":
            os._exit(128 + number)
        if then == "raise":
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    displaced = signal.signal(signal.SIGTERM, signal.SIG_IGN if then == "ignore" else handle)


class Commands:
    """Each public method is a command. One that returns nothing is answered with OK."""

    def __init__(self, run):
        self._run = run
        self._variables = {}

    def open(self, given):
        self._run.close(60)
        for name in self._variables:
            del os.environ[name]
        self._variables = given.marked("$")
        os.environ.update(self._variables)
        try:
            self._run = open_run(given["run"], given)
        except ValueError as error:
            return f"INVALID_ARGUMENT: {error}"
        return None

    def scope(self, given):
        open_run(given["run"], given).log({"scoped": 1})

    def log(self, given):
        values = {name: float(value) for name, value in given.marked(":").items()}
        self._run.log(values, given.number("step"), given.number("epoch"), given.number("count", 1))

    def rows(self, given, name=None):
        name, first, pause = name or given["name"], given.number("first", 0), given.number("pause_us", 0) / 1e6
        names = [name, *(f"{name}/{index}" for index in range(1, given.number("width", 1)))]
        elements = given.number("elements")
        for step in range(first, first + given.number("rows")):
            self._run.log(dict.fromkeys(names, step), step)
            if elements:
                self._run.log_tensor(f"{name}/tensor", np.full(elements, step, "f8"), step)
            if pause:
                time.sleep(pause)

    def threads(self, given):
        threads = [
            threading.Thread(target=self.rows, args=(given, f"thread{index}"))
            for index in range(given.number("threads"))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def tensor(self, given):
        array, first = given.array(), given.number("step", 0)
        padding = {"valid_rows": given.number("valid_rows"), "mask": given.numbers("mask")}
        for step in range(first, first + given.number("repeat", 1)):
            self._run.log_tensor(given["name"], array, step, epoch=given.number("epoch"), role="gradient", **padding)
        array.fill(1e30)  # What was logged must not change.

    def ctc(self, given):
        self._run.log_ctc(
            given["name"],
            given.array(),
            given.texts("references"),
            given.number("step"),
            lengths=given.numbers("lengths"),
            valid_rows=given.number("valid_rows"),
            kind="probs",
            blank=0,
            vocabulary=given.texts("vocabulary"),
        )

    def predictions(self, given):
        samples = given.numbers("scores", float), given.numbers("labels")
        self._run.log_predictions(given["name"], *samples, given.number("step"), valid_rows=given.number("valid_rows"))

    def config(self, given):
        self._run.update_config(json.loads(given["json"]))

    def rule(self, given):
        self._run.set_rules([json.loads(given["json"])])

    def flush(self, given):
        return None if self._run.flush(given.seconds()) else "False"

    def close(self, given):
        return None if self._run.close(given.seconds()) else "False"

    def fail(self, given):
        return None if self._run.close(given.seconds(), error=given["message"]) else "False"

    def stop_reason(self, _):
        return self._run.stop_reason or ""

    def rank(self, _):
        return f"{self._run.rank}/{self._run.world_size or 0}"

    def exit(self, given):
        sys.exit(given.number("status"))

    def throw(self, given):
        raise RuntimeError(given["message"])

    def handler(self, given):
        install_handler(given["then"])

    def count(self, _):
        for step in itertools.count():
            self._run.log({"x": step}, step)
            say(step)
            time.sleep(0.0002)

    def spin(self, _):
        say("spinning")
        while True:
            self._run.log({"spin": 1})

    def hang(self, _):
        say("hanging")
        time.sleep(600)

    def fork(self, given):
        busy_rows, forked, children = 0, threading.Event(), []

        def keep_busy():
            nonlocal busy_rows
            while not forked.is_set():
                self._run.log({"busy": busy_rows}, busy_rows)
                busy_rows += 1
                time.sleep(0.0001)

        (busy := threading.Thread(target=keep_busy)).start()
        while not busy_rows:
            time.sleep(0.001)
        for index in range(given.number("children")):
            children.append(os.fork() or self._be_child(index, given))
        forked.set()
        busy.join()
        if given["ending"] != "linger":
            children = [os.waitpid(child, 0)[1] for child in children]
        return " ".join(map(str, [busy_rows, *children]))

    def _be_child(self, index, given):
        self.rows(given, f"child{index}")
        ending = given["ending"]
        if ending == "close":
            os._exit(not self._run.close(60))
        if ending == "exit":
            sys.exit(0)
        while ending == "stop" and not self._run.should_stop:
            time.sleep(0.005)
        if ending == "sigterm":
            signal.raise_signal(signal.SIGTERM)
        if ending == "linger":
            time.sleep(60)
        if ending == "query":
            try:
                outfeed.Client().runs()
            except outfeed.Error as error:
                os._exit("does not survive a fork" not in str(error))
        os._exit(ending == "query")


def main(name, *words):
    given = Arguments(words)
    if "handler" in given:
        install_handler(given["handler"])
    commands = Commands(open_run(name, given))
    say("OK")
    for line in sys.stdin:
        command, *rest = line.rstrip("\n").split("\t")
        if command == "return":
            return Arguments(rest).number("status")
        answer = getattr(commands, command)(Arguments(rest))
        say("OK" if answer is None else answer)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
