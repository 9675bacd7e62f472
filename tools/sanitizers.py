"""The two instrumented builds. Each has its own output folder, so neither disturbs the ordinary one."""

from __future__ import annotations

from dataclasses import dataclass

from tools import clang, environment, precompiled
from tools.shell import ROOT

# The libraries are prebuilt, so their types must keep the layout that they have without a sanitizer.
_SHARED = (
    "-O1",
    "-gline-tables-only",
    "-fno-sanitize-recover=all",
    "-D_GLIBCXX_ASSERTIONS",
    "-DNDEBUG_SANITIZER",
    "-U_FORTIFY_SOURCE",
)


@dataclass(frozen=True)
class Sanitizer:
    name: str
    checks: tuple[str, ...]
    run_time_options: dict[str, str]
    options: tuple[str, ...] = ()

    def variables(self, more: str = "") -> dict[str, str]:
        """For the environment of a program that was built so."""
        symbolizer = environment.ensure("sanitizers").program("llvm-symbolizer")
        shared = f"external_symbolizer_path='{symbolizer}':halt_on_error=1:{more}"
        return {name: f"{options}:{shared}" for name, options in self.run_time_options.items()}

    def bazel_options(self) -> list[str]:
        checks = [f"-fsanitize={check}" for check in self.checks]
        flags = [*checks, *_SHARED]
        return [
            f"--platform_suffix={self.name}",
            f"--symlink_prefix=dist/{self.name}-",
            "--strip=never",
            # Unlike --copt, this comes after the options that a BUILD file gives.
            f"--per_file_copt=.*@{','.join(flags)}",
            *precompiled.clang_options(str(clang.compiler()), flags),
            *(f"--linkopt={check}" for check in checks),
            "--linkopt=-fsanitize-link-c++-runtime",
            "--linkopt=-fuse-ld=lld",
            f"--linkopt=-L{environment.ensure('build').prefix / 'lib'}",
            *(f"--test_env={name}={value}" for name, value in self.variables().items()),
            *self.options,
        ]


# It also counts the branches taken, which is what guides the fuzzer.
ADDRESS = Sanitizer(
    "address",
    ("address", "undefined", "float-cast-overflow", "fuzzer-no-link"),
    {
        # Abseil's and protobuf's headers would mark the spare room of containers, which their prebuilt halves then use.
        "ASAN_OPTIONS": "allow_user_poisoning=0:detect_container_overflow=0",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    },
)
THREAD = Sanitizer(
    "thread",
    ("thread",),
    {"TSAN_OPTIONS": f"suppressions='{ROOT / 'tests' / 'sanitizers' / 'thread_suppressions.txt'}'"},
    # The first has clang check each ABSL_GUARDED_BY. The second links a library into every program.
    ("--copt=-Werror=thread-safety", "--custom_malloc=//tests/sanitizers:annotations"),
)
