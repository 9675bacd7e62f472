"""A user's text, made fit for a terminal, a message or the wire."""

from __future__ import annotations


def printable(text: object) -> str:
    """Spells out control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def quote(name: object) -> str:
    """Short enough for a message."""
    text = repr(name)
    return text if len(text) <= 100 else f"{text[:100]}..."


def valid_text(text: str, max_bytes: int | None = None) -> str:
    """Spells out lone surrogates, such as those of an undecodable file name, which protobuf refuses."""
    return text.encode(errors="backslashreplace")[:max_bytes].decode(errors="ignore")
