"""Connecting to an allowed host: directly, or through the user's own proxy."""

import asyncio
import base64
import struct
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from crewd.fence.hosts import LOCALHOST, Host

CHUNK = 1 << 18
_LONGEST_HEAD = 1 << 16
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_SOCKS_ADDRESS_SIZES = {1: 4, 4: 16}


class Peer:
    """One end of a connection, and the state of its HTTP."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, is_client: bool = False) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(h11.SERVER if is_client else h11.CLIENT, _LONGEST_HEAD)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(CHUNK))
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


def proxy_for(proxies: Mapping[str, str], host: Host, scheme: str) -> SplitResult | None:
    """`proxies` has the keys `http`, `https` and `no`, as urllib's does."""
    if host.name == LOCALHOST or not (url := proxies.get(scheme)) or _bypasses(proxies.get("no", ""), host):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme not in _DEFAULT_PORTS or not proxy.hostname:
        raise ConnectionError("your proxy's address must start with http://, https:// or socks5://")
    return proxy


def _bypasses(no_proxy: str, host: Host) -> bool:
    entries = [entry.lstrip("*.") for entry in no_proxy.lower().replace(",", " ").split()]
    names = f".{host.name}", f".{host}"
    return any(not entry or name.endswith(f".{entry}") for entry in entries for name in names)


def login_headers(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    if proxy.username is None:
        return []
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]


async def _open(name: str | None, port: int | None, *, tls: bool = False) -> Peer:
    return Peer(*await asyncio.open_connection(name, port, ssl=tls or None, limit=CHUNK, happy_eyeballs_delay=0.25))


async def to_proxy(proxy: SplitResult) -> Peer:
    return await _open(proxy.hostname, proxy.port or _DEFAULT_PORTS[proxy.scheme], tls=proxy.scheme == "https")


async def to_host(host: Host, proxy: SplitResult | None) -> Peer:
    if proxy is None:
        return await _open(*host)
    peer = await to_proxy(proxy)
    try:
        await (_ask_http if proxy.scheme.startswith("http") else _ask_socks)(peer, host, proxy)
    except BaseException:
        peer.writer.close()
        raise
    return peer


async def _ask_http(peer: Peer, host: Host, proxy: SplitResult) -> None:
    headers = [(b"Host", str(host).encode()), *login_headers(proxy)]
    await peer.send(h11.Request(method="CONNECT", target=str(host), headers=headers))
    await peer.send(h11.EndOfMessage())
    # No further than the head: what follows it is the host's.
    peer.http.receive_data(await peer.reader.readuntil(b"\r\n\r\n"))
    answer = peer.http.next_event()
    status = answer.status_code if isinstance(answer, h11.Response) else 0
    if status // 100 != 2:
        raise ConnectionError(f"your proxy answered with status {status}")


async def _ask_socks(peer: Peer, host: Host, proxy: SplitResult) -> None:
    """RFC 1928, with the login of RFC 1929."""

    def counted(text: str) -> bytes:
        return bytes([len(text.encode())]) + text.encode()

    async def ask(message: bytes, answer_size: int) -> bytes:
        peer.writer.write(message)
        answer = await peer.reader.readexactly(answer_size)
        if answer[1] not in (0, 2) or (answer[1] and len(answer) > 2):
            raise ConnectionError(f"your SOCKS proxy answered with status {answer[1]}")
        return answer

    if (await ask(b"\5\2\0\2" if proxy.username else b"\5\1\0", 2))[1]:
        await ask(b"\1" + counted(unquote(proxy.username or "")) + counted(unquote(proxy.password or "")), 2)
    kind = (await ask(b"\5\1\0\3" + counted(host.name) + struct.pack("!H", host.port), 4))[3]
    size = _SOCKS_ADDRESS_SIZES.get(kind) or (await peer.reader.readexactly(1))[0]
    await peer.reader.readexactly(size + 2)
