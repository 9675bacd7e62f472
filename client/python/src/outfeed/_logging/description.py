"""A run's config, tags and rules, kept so that they can be sent again."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from outfeed._logging.entries import ConfigEntry
from outfeed._reading.watchdog import RulesEntry

_LARGE_VALUE = 1 << 16


@dataclass
class Description:
    """Each method that changes it returns the entries that tell the server of the change."""

    config: dict[str, tuple[str, int]] = field(default_factory=dict)  # Each key's JSON, and when it was set.
    tags: list[str] = field(default_factory=list)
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
