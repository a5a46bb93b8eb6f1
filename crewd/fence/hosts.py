"""Entries such as `example.com`, `*.example.com` and `localhost:5432`, and what each allows."""

import re
from collections.abc import Iterable
from typing import NamedTuple

LOCALHOST = "localhost"
_ENTRY = re.compile(r"(?P<name>\[[^\]]+\]|[^:]+)(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_LONGEST = 260


class Host(NamedTuple):
    name: str
    port: int | None = None
    """None in an entry that allows every port."""

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def parse(text: str) -> Host:
    """Raises ValueError."""
    entry = _ENTRY.fullmatch(text.strip()) if len(text) <= _LONGEST else None
    name = _canonical(entry["name"]) if entry else None
    port = int(entry["port"]) if entry and entry["port"] else None
    if not name or (port is not None and not 0 < port < 1 << 16):
        raise ValueError(f'{text[:80]!r} is not a host; write "example.com", "*.example.com" or "localhost:5432"')
    return Host(LOCALHOST if name in ("127.0.0.1", "::1") else name, port)


def _canonical(name: str) -> str | None:
    try:
        if name.startswith("[") and name.endswith("]") and "%" not in name:
            import ipaddress

            return str(ipaddress.IPv6Address(name[1:-1]))
        if not name.isascii():
            name = name.encode("idna").decode()
    except ValueError:
        return None
    name = name.lower().removesuffix(".")
    return name if _NAME.fullmatch(name) else None


def destination(text: str, default_port: int | None = None) -> Host:
    """One place to connect to. Raises ValueError."""
    name, port = parse(text)
    if name.startswith("*") or not (port or default_port):
        raise ValueError(f"{text[:80]!r} is not a host with a port")
    return Host(name, port or default_port)


def allows(entries: Iterable[Host], wanted: Host) -> bool:
    return any(_covers(name, wanted.name) and port in (None, wanted.port) for name, port in entries)


def _covers(pattern: str, name: str) -> bool:
    return name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern
