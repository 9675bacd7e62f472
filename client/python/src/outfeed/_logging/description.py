"""A run's config, tags and rules, kept so that they can be sent again."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from outfeed._base.text import quote, valid_text
from outfeed._base.warner import Tally, Warner
from outfeed._logging.entries import ConfigEntry, RulesEntry

_LARGE_VALUE = 1 << 16
_MAX_DEPTH = 32


@dataclasses.dataclass
class Description:
    """Each method that changes it returns the entries that tell the server of the change."""

    config: dict[str, tuple[str, int]] = dataclasses.field(
        default_factory=dict
    )  # Each key's JSON, and when it was set.
    tags: list[str] = dataclasses.field(default_factory=list)
    rules: str = ""

    def update_config(self, values: Mapping[str, str], time_ns: int) -> list[ConfigEntry]:
        update = {key: (value, time_ns) for key, value in values.items()}
        self.config.update(update)
        return list(_config_entries(update))

    def add_tags(self, tags: list[str]) -> list[ConfigEntry]:
        self.tags += tags
        return [ConfigEntry("", tags, 0)] if tags else []

    def set_rules(self, rules: str) -> list[ConfigEntry]:
        self.rules = rules
        return [RulesEntry(rules, [], 0)]

    def entries(self) -> list[ConfigEntry]:
        tags = [ConfigEntry("", self.tags.copy(), 0)] if self.tags else []
        return [*tags, *_config_entries(self.config.copy()), *([RulesEntry(self.rules, [], 0)] if self.rules else [])]


def _config_entries(config: Mapping[str, tuple[str, int]]) -> Iterator[ConfigEntry]:
    """A large value has an entry of its own and comes last, so that no other shares its fate at any limit."""
    groups: dict[tuple[int, str, int], list[str]] = {}
    for key, (value, time_ns) in config.items():
        group = (len(value), key, time_ns) if len(value) > _LARGE_VALUE else (0, "", time_ns)
        groups.setdefault(group, []).append(f"{json.dumps(key, ensure_ascii=False)}:{value}")
    for (_, _, time_ns), members in sorted(groups.items()):
        yield ConfigEntry(f"{{{','.join(members)}}}", [], time_ns)


def config_values(config: Any, warner: Warner) -> dict[str, str]:
    """The JSON of each key of a dict, dataclass or argparse.Namespace. What JSON cannot hold becomes text."""
    fields = _fields(config)
    if fields is None:
        raise TypeError(f"it is a {type(config).__name__}, not a dict, dataclass or Namespace")
    kept = {}
    for key, value in list(fields.items()):
        try:
            text = json.dumps(_to_json(value, (id(config),)), ensure_ascii=False, separators=(",", ":"))
            kept[valid_text(str(key))] = text
        except Exception as error:
            warner.refused(("config", quote(key)), f"the config's {quote(key)} was not logged: {error}", Tally())
    return kept


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if isinstance(value, argparse.Namespace) else None


def _to_json(value: Any, parents: tuple[int, ...]) -> Any:
    if id(value) in parents or len(parents) > _MAX_DEPTH:
        raise ValueError(f"it contains itself, or is nested more than {_MAX_DEPTH} deep")
    parents = (*parents, id(value))
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(float(value))
    if (fields := _fields(value)) is not None:
        return {valid_text(str(key)): _to_json(item, parents) for key, item in fields.items()}
    if isinstance(value, set | frozenset):
        return [_to_json(item, parents) for item in sorted(value, key=str)]
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_to_json(item, parents) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return _to_json(value.tolist(), parents)
    return valid_text(str(value))
