"""The dashboard's toolchain: installs its npm packages, bundles it for Bazel, and lints and tests it."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from tools import environment
from tools.cache import locked, made_once
from tools.shell import CACHE, ROOT, call, quiet_step

FOLDER = ROOT / "server" / "web"
_GENERATED = FOLDER / "generated"
_PROGRAMS = FOLDER / "node_modules" / ".bin"
_MANIFESTS = (FOLDER / "package.json", FOLDER / "package-lock.json")


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        if file.is_file():
            digest.update(f"{file.relative_to(ROOT)}\0".encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _install(linters: bool = False) -> dict[str, str]:
    """Links node_modules to a copy that all checkouts share, and returns the variables to run its programs with."""
    node = environment.ensure("web")
    whole = CACHE / "npm" / _digest(_MANIFESTS)
    linters = linters or whole.exists()

    def install(staged: Path) -> None:
        staged.mkdir()
        for manifest in _MANIFESTS:
            shutil.copy(manifest, staged)
        flags = ["--include=dev" if linters else "--omit=dev", "--ignore-scripts", "--no-audit", "--no-update-notifier"]
        command: list[str | Path] = [node.program("npm"), "ci", "--prefix", staged, *flags]
        quiet_step("Installing the dashboard's npm packages (once)", command, node.variables())

    shared = made_once(whole if linters else whole.with_suffix(".bundler"), install) / "node_modules"
    link = FOLDER / "node_modules"
    with locked(whole):
        if link.resolve() != shared:
            shutil.rmtree(link, ignore_errors=True)  # What `npm install` left.
            link.unlink(missing_ok=True)
            link.symlink_to(shared)
    return node.variables()


def _step(name: str, what: str, inputs: Iterable[Path], command: Sequence[str | Path]) -> None:
    """Runs the command unless it last ran on these very inputs."""
    stamp, digest = _GENERATED / f"{name}.stamp", _digest([*_MANIFESTS, *inputs])
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != digest:
        stamp.unlink(missing_ok=True)
        quiet_step(what, command, _install())
        stamp.write_text(digest, encoding="utf-8")


def bundle() -> None:
    """Brings generated/bundle.cc up to date."""
    _GENERATED.mkdir(exist_ok=True)
    template, script = FOLDER / "buf.gen.yaml", FOLDER / "bundle.ts"
    api = [template, *(ROOT / "proto").rglob("*.proto")]
    buf = environment.ensure("build").program("buf")
    with locked(_GENERATED / "bundle"):
        _step("api", "Generating the dashboard's API types", api, [buf, "generate", "--template", template, "proto"])
        sources = [*api, script, FOLDER / "tsconfig.json", *(FOLDER / "src").rglob("*")]
        _step("bundle", "Bundling the dashboard", sources, ["node", script])


def checks(files: Sequence[str], fix: bool, log: IO[str]) -> Iterator[tuple[str, bool]]:
    """Lints these files of the dashboard, and yields the name of each check and whether it passed."""
    if not files:
        return
    bundle()
    variables = _install(linters=True)
    mode = "--write" if fix else "--check"
    yield "prettier", call([_PROGRAMS / "prettier", mode, "--log-level=warn", *files], variables, log) == 0
    if scripts := [name for name in files if name.endswith((".ts", ".tsx"))]:
        yield "tsc", call([_PROGRAMS / "tsc", "--project", FOLDER], variables, log) == 0
        yield "eslint", call([_PROGRAMS / "eslint", *(["--fix"] if fix else []), *scripts], variables, log) == 0


def run_tests(report: Path) -> int:
    """Node's runner takes each src/**/*.test.ts, once esbuild has resolved its JSX, its enums and @proto."""
    bundle()
    variables, folder = _install(), report.with_suffix("")
    flags = ["--bundle", "--splitting", "--sourcemap", "--format=esm", "--platform=node", "--out-extension:.js=.mjs"]
    command: list[str | Path] = [_PROGRAMS / "esbuild", *FOLDER.glob("src/**/*.test.ts"), *flags, f"--outdir={folder}"]
    quiet_step("Running the dashboard's unit tests", command, variables)
    reporters = ["--test-reporter=dot", "--test-reporter-destination=stdout"]
    reporters += ["--test-reporter=junit", f"--test-reporter-destination={report}"]
    node = ["node", "--enable-source-maps", "--test", "--test-isolation=none", *reporters]
    return call([*node, *folder.rglob("*.test.mjs")], variables)
