"""A client's server may be several addresses with commas between them, all of servers that share one store."""

from __future__ import annotations

import ipaddress
import socket


def split_addresses(server: str) -> list[str]:
    return [address.strip() for address in server.split(",") if address.strip()] or [server]


def lead_to_one_store(server: str, other: str) -> bool:
    """Whether they have an address in common. So a cluster's spools stay its own when servers come and go."""
    return not set(split_addresses(server)).isdisjoint(split_addresses(other))


def is_name(address: str) -> bool:
    """Whether DNS may give several servers for it."""
    return _ip_of(address) is None


def is_loopback(address: str) -> bool:
    ip = _ip_of(address)
    return f".{_host_of(address)}".endswith(".localhost") if ip is None else ip.is_loopback or ip.is_unspecified


def _host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]").lower()


def _ip_of(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(_host_of(address))
    except ValueError:
        return None


def host_name() -> str:
    return socket.gethostname().encode(errors="replace").decode()
