"""./run fuzz: libFuzzer on each target of tests/fuzz, under ASan and UBSan, or through atheris."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import build, environment
from tools.sanitizers import ADDRESS
from tools.shell import CACHE, CORES, ROOT, StepError, call, say

_FOLDER = ROOT / "tests" / "fuzz"
_LIMITS = ("-max_len=8192", "-timeout=25", "-rss_limit_mb=3072", "-malloc_limit_mb=512")
_LAST_LINE = re.compile(r"^#(\d+)\s+DONE\s+cov: (\d+)", re.MULTILINE)


def targets() -> list[str]:
    return sorted(path.stem.removesuffix("_fuzz") for kind in ("cc", "py") for path in _FOLDER.glob(f"*_fuzz.{kind}"))


def _commands(names: Sequence[str]) -> dict[str, list[Path]]:
    """Builds or installs what the targets need."""
    scripts = {name: script for name in names if (script := _FOLDER / f"{name}_fuzz.py").exists()}
    commands = {name: [environment.ensure("fuzz").program("python"), script] for name, script in scripts.items()}
    if compiled := [name for name in names if name not in scripts]:
        programs = build.build_programs([f"//tests/fuzz:{name}_fuzz" for name in compiled], ADDRESS)
        commands |= {name: [programs / f"{name}_fuzz"] for name in compiled}
    return commands


def _variables(scratch: str) -> dict[str, str]:
    return {**os.environ, **ADDRESS.variables(), "TMPDIR": scratch, "PYTHONPATH": str(ROOT / "client/python/src")}


def _fuzz(name: str, command: Sequence[Path], seconds: int, scratch: str) -> bool:
    """The corpus is kept, so each run goes on from the last."""
    folder = CACHE / "fuzz" / name
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        status = subprocess.call(
            [*command, corpus, f"-max_total_time={seconds}", f"-artifact_prefix={folder}/", *_LIMITS],
            env={**_variables(scratch), "OUTFEED_FUZZ_SEEDS": str(corpus)},
            stdout=output,
            stderr=output,
        )
    text = log.read_text(encoding="utf-8", errors="replace")
    if status == 0 and (done := _LAST_LINE.search(text)):
        print(f"{name}: clean after {int(done[1]):,} inputs, which took {int(done[2]):,} branches", flush=True)
        return True
    findings = [
        line for line in text.splitlines() if re.search(r"SUMMARY|does not hold|Test unit written|^\w+Error", line)
    ]
    print(f"{name}: FAILED; see {log}", *findings, sep="\n  ", flush=True)
    return False


def run_fuzzers(names: Sequence[str], seconds: int, replay: Path | None) -> int:
    if unknown := set(names) - set(targets()):
        raise StepError(f"There is no fuzz target {min(unknown)!r}; there are {', '.join(targets())}.")
    if seconds < 1:
        raise StepError("--seconds must be 1 or more.")
    if replay and len(names) != 1:
        raise StepError("--replay needs the name of one target.")
    names = names or targets()
    commands = _commands(names)
    with tempfile.TemporaryDirectory(prefix="outfeed-fuzz-") as scratch:
        if replay:
            return call([*commands[names[0]], replay.resolve(), *_LIMITS], _variables(scratch))
        say(f"Fuzzing {', '.join(names)}, for {seconds} s each")
        with ThreadPoolExecutor(CORES) as pool:
            clean = list(pool.map(lambda name: _fuzz(name, commands[name], seconds, scratch), names))
    return 0 if all(clean) else 1
