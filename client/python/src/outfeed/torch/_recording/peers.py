"""What the watchers of one model on different ranks tell each other: that they exist, and the job's step numbers.

They leave notes in the key-value store through which the process group met. That is no collective: no rank waits for
another, and any of them may be missing.
"""

from __future__ import annotations

import collections
import contextlib
import json
import time
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from torch import distributed

from outfeed._base.threads import start_thread
from outfeed.torch._model.layouts import Ranks, is_distributed, own_rank, world_size
from outfeed.torch._recording.numbering import Place

_T = TypeVar("_T")
_TIMEOUT_SECONDS = 10
_REREAD_SECONDS = 5
_PLACES_KEPT = 128

_watched: collections.Counter[str] = collections.Counter()


class Peers:
    """`place_of` may be called from any thread."""

    def __init__(self, run: str, modules: Iterable[str], is_apart: Callable[[], bool]) -> None:
        """While `is_apart`, step numbers are shared with other models too, which may be the stages of a pipeline."""
        model = f"{run}/{zlib.crc32(' '.join(modules).encode(errors='replace'))}"
        _watched.update((run, model))
        self.name = f"outfeed/{model}/{_watched[model]}"  # The same on every rank.
        self.are_there = False
        self._leader_of_all = f"outfeed/{run}/leader/{_watched[run]}"
        self._is_apart = is_apart
        self.rank = 0  # It is kept, since the last step may be sent when the process group is gone.
        self._broken = False
        self._speaks: dict[Ranks, bool] = {}
        self._all_watch: dict[Ranks, bool] = {}
        self._leads: bool | None = None
        # By the count of steps before it: each place that does not follow from the one before.
        self._places: dict[int, Place] = {}
        self._next_read = 0.0

    def join(self) -> None:
        """Call it before a step's collectives, so that a rank which is past them knows of this one."""
        if not self.are_there and world_size() > 1:
            self.are_there, self.rank = True, own_rank()
            key = self._key(self.rank)
            self._ask(lambda store: store.set(key, "[]") or store.check([key]), None)

    def look_again(self) -> None:
        """For ranks that were missing. With a GPU, a rank's Python may run ahead of the collectives."""
        self._speaks = {ranks: speaks for ranks, speaks in self._speaks.items() if not speaks}
        self._all_watch = {ranks: found for ranks, found in self._all_watch.items() if found}

    def leaves_to_another(self, replicas: Ranks) -> bool:
        """As far as `speaks_for` has found out."""
        return len(replicas) > 1 and self._speaks.get(replicas) is False

    def speaks_for(self, replicas: Ranks) -> bool:
        """Whether this is the lowest of these ranks that watches."""
        if len(replicas) < 2:
            return True
        if replicas not in self._speaks:
            keys = [self._key(rank) for rank in sorted(replicas) if rank < self.rank]
            is_beaten = bool(keys) and self._ask(lambda store: any(store.check([key]) for key in keys), True)
            self._speaks[replicas] = not is_beaten
        return self._speaks[replicas]

    def all_watch(self, ranks: Ranks) -> bool:
        if len(ranks) > 1 and ranks not in self._all_watch:
            self._all_watch[ranks] = self._ask(lambda store: bool(store.check(list(map(self._key, ranks)))), True)
        return self._all_watch.get(ranks, True)

    def tell(self, index: int, place: Place) -> None:
        """Of the ranks that know the job's numbers, the first to do so tells those that log nothing."""
        if self._leads is None:
            own = self._key(self.rank)
            self._leads = self._ask(lambda store: store.compare_set(self._leader(), "", own) == own.encode(), False)
            self._places = {} if self._leads else self._places
        if self._leads and not self._broken and self.known_place(index) != place:
            self._places = dict(list({**self._places, index: place}.items())[-_PLACES_KEPT:])
            with contextlib.suppress(Exception):  # It waits for no answer.
                _store().set(self._key(self.rank), json.dumps(list(self._places.items())))

    def place_of(self, index: int, *, fresh: bool) -> Place | None:
        """Where a rank that logs has put this step."""
        if not self._leads and (fresh or time.monotonic() >= self._next_read):
            self._next_read = time.monotonic() + _REREAD_SECONDS
            if told := self._ask(self._read_places, None):
                self._places = {at: Place._make([*fields, tuple(given_up)]) for at, (*fields, given_up) in told}
        return self.known_place(index)

    def _read_places(self, store: Any) -> Any:
        if store.check([leader := self._leader()]) and store.check([key := store.get(leader).decode()]):
            return json.loads(store.get(key))
        return None

    def known_place(self, index: int) -> Place | None:
        places = self._places
        if (at := next((at for at in reversed(places) if at <= index), None)) is None:
            return None
        return places[at] if at == index else Place(places[at].number + index - at, 0, places[at].epoch)

    def _leader(self) -> str:
        """The key that holds the key of the leader's note."""
        return self._leader_of_all if self._is_apart() else self._key("leader")

    def _key(self, of: int | str) -> str:
        return f"{self.name}/{of}"

    def _ask(self, question: Callable[[Any], _T], default: _T) -> _T:
        """On a thread of its own, since a store whose host has died may not answer for half an hour."""
        answers: list[_T] = []

        def ask() -> None:
            with contextlib.suppress(Exception):
                answers.append(question(_store()))

        if not self._broken and is_distributed():
            with contextlib.suppress(RuntimeError):  # No thread can start while the interpreter exits.
                start_thread("peers", ask).join(_TIMEOUT_SECONDS)
            self._broken = not answers
        return answers[0] if answers else default


def _store() -> Any:
    """It is not kept, since that would keep it from closing with its process group."""
    return distributed.distributed_c10d._get_default_store()
