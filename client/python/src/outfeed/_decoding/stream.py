"""Decoding of frames that arrive in pieces."""

from __future__ import annotations

import queue
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from outfeed._base.api import messages
from outfeed._base.arrays import Array
from outfeed._base.errors import FailedPreconditionError, InvalidArgumentError
from outfeed._decoding import results
from outfeed._decoding.requests import emissions_array, sliced
from outfeed._decoding.results import Hypothesis, PartialResult
from outfeed._transport import grpc_core
from outfeed._transport.connection import Connection

if TYPE_CHECKING:
    from typing_extensions import Self

_PIECE_BYTES = 4 * 2**20


def _requests(emissions: Array, answered: bool) -> Iterator[Any]:
    """Frames in pieces that each fit a message. If `answered`, the last piece asks for a partial result."""
    frames = emissions.shape[0]
    step = max(1, _PIECE_BYTES * frames // max(1, emissions.nbytes))
    for start in range(0, max(1, frames), step):
        piece = sliced(emissions, slice(start, start + step)).to_message()
        yield messages.DecodeStreamRequest(emissions=piece, skip_partial=not answered or start + step < frames)


def _check_shape(emissions: Array) -> None:
    if len(emissions.shape) != 2:
        raise InvalidArgumentError(f"emissions have shape {list(emissions.shape)}, but must be [frames, classes]")


def decode_in_pieces(
    connection: Connection, emissions: Array, fields: dict[str, Any], timeout: float | None
) -> list[Hypothesis]:
    """What Decode would answer, for emissions too large for one message."""
    _check_shape(emissions)

    def requests() -> Iterator[Any]:
        yield messages.DecodeStreamRequest(skip_partial=True, **fields)
        yield from _requests(emissions, answered=False)

    call = connection.stream("DecodeStream", requests(), connection.timeout if timeout is None else timeout)
    try:
        with connection.translating_errors():
            (final,) = call
    finally:
        call.cancel()
    return results.hypotheses(final)


def _end(call: Any, outbox: queue.SimpleQueue[Iterator[Any] | None]) -> None:
    if grpc_core.is_usable():
        call.cancel()
    outbox.put(None)


class StreamingDecoder:
    """Decodes frames as they arrive; `Client.decode_stream` makes one. For one thread at a time.

        with client.decode_stream(model="english") as stream:
            for frames in chunks:
                print(stream.feed(frames).stable_text)
            best = stream.finish()[0]

    An error from the server ends the stream. Leaving the block without `finish` cancels it.
    """

    def __init__(self, connection: Connection, fields: dict[str, Any], timeout: float | None) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[Iterator[Any] | None] = queue.SimpleQueue()
        requests = (request for piece in iter(self._outbox.get, None) for request in piece)
        self._call = connection.stream("DecodeStream", requests, timeout)
        self._end = weakref.finalize(self, _end, self._call, self._outbox)
        # Waiting for this answer makes bad settings fail here, and not with the first frames.
        self._exchange(iter([messages.DecodeStreamRequest(**fields)]))

    def feed(self, emissions: Any) -> PartialResult:
        """Adds frames, as [frames, classes], and waits for the best hypothesis so far."""
        array = emissions_array(emissions)
        _check_shape(array)
        return results.partial_result(self._exchange(_requests(array, answered=True)))

    def finish(self) -> list[Hypothesis]:
        """Ends the stream, and returns just what `Client.decode` would for all its frames."""
        final = self._exchange(None)
        self.close()
        return results.hypotheses(final)

    def close(self) -> None:
        """Cancels the stream, unless it has ended."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _exchange(self, requests: Iterator[Any] | None) -> Any:
        if not self._end.alive:
            raise FailedPreconditionError("the stream has ended; start another with decode_stream")
        self._outbox.put(requests)
        try:
            with self._connection.translating_errors():
                return next(self._call)
        except BaseException:  # After an interrupt too, answers would no longer match their requests.
            self.close()
            raise
