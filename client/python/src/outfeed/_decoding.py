"""The decoding half of `Client`."""

from __future__ import annotations

from outfeed._connection import Connection


class DecodingClient:
    _connection: Connection
