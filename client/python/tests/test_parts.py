"""The package's parts, and which may import which."""

import ast
import collections
from pathlib import Path

import outfeed

PACKAGE = Path(outfeed.__file__).parent
# From the bottom up. A module belongs to the longest name that it begins with, and to "" if there is none.
LAYERS = [
    ["_base", "_version"],
    ["_spool"],
    ["_transport"],
    ["_decoding"],
    ["_reading", "_logging"],
    ["_run"],
    ["_callbacks", "_log_buffer", "_outfeed", "_padding"],
    ["_adapters", "torch._model"],
    ["torch._recording"],
    ["torch"],
    [""],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def part_of(module):
    return max((part for part in LEVELS if f"{module}.".startswith(f"{part}.")), key=len, default="")


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.partition(".")[0] == "outfeed":
                    yield name.partition(".")[2]


def test_a_part_imports_only_itself_and_the_layers_below():
    edges = {
        (part_of(".".join(path.relative_to(PACKAGE).with_suffix("").parts)), part_of(module))
        for path in PACKAGE.rglob("*.py")
        for module in imported_by(path)
    }
    assert ("_transport", "_spool") in edges
    assert {(user, used) for user, used in edges if user != used and LEVELS[used] >= LEVELS[user]} == set()


def test_each_folder_is_a_package_of_at_most_twenty_modules():
    for folder, modules in collections.Counter(path.parent for path in PACKAGE.rglob("*.py")).items():
        assert modules <= 20 and (folder / "__init__.py").exists(), folder
