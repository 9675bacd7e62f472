"""The watchdog's rules, as a job and a `Client` are given them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from outfeed._base.arguments import listed

Rules = Iterable[Mapping[str, Any]] | Mapping[str, Any]


def rules_json(rules: Rules, loss_names: str | Iterable[str]) -> str:
    """A RuleSet. One rule may stand for a list of them, and one pattern too."""

    def plain(key: str, value: Any) -> Any:
        return [value] if key in ("names", "exclude") and isinstance(value, str) else value

    given = [rules] if isinstance(rules, Mapping) else list(rules)
    if not all(isinstance(rule, Mapping) for rule in given):
        raise TypeError('each rule must be a dict, such as {"rule": "loss_spike", "action": "stop"}')
    return json.dumps(
        {
            "rules": [{key: plain(key, value) for key, value in rule.items()} for rule in given],
            "loss_names": listed(loss_names),
        },
        default=lambda number: number.item() if hasattr(number, "item") else str(number),
        allow_nan=False,
    )
