"""Serving a hook's connections. Whatever a hook sends here is untrusted."""

import asyncio
import contextlib
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn
from urllib.parse import SplitResult

import h11

from crewd.fence import hosts, upstream
from crewd.fence.hosts import Host
from crewd.fence.upstream import Peer

MOST_CONNECTIONS = 1024
_MOST_REPORTS = 50
_TIME_FOR_A_HEAD, _TIME_TO_CONNECT = 60, 30
_URL = re.compile(rb"http://([^/?#]*)(.*)", re.I)
_NOT_PASSED_ON = (b"host", b"expect", b"upgrade", b"proxy-connection", b"proxy-authorization")
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError, h11.ProtocolError)


class _Declined(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


def target_of(request: h11.Request) -> tuple[Host, bytes]:
    """Where a request is for, and its path there. Raises ValueError."""
    if request.method == b"CONNECT":
        return hosts.destination(request.target.decode()), b""
    if not (url := _URL.fullmatch(request.target)):
        raise ValueError("a proxy takes CONNECT, or a whole http:// URL")
    if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
        raise ValueError("the request has two lengths")  # the next proxy might find a second request in it
    return hosts.destination(url[1].decode(), 80), url[2] if url[2].startswith(b"/") else b"/" + url[2]


class Proxy:
    def __init__(
        self, allowed: Sequence[Host], proxies: Mapping[str, str], port: int, names: Mapping[str, str], report: str
    ) -> None:
        """The arguments are those of `crewd.processes.process.Fence`."""
        self._allowed, self._proxies, self._port, self._names, self._report = allowed, proxies, port, names, report
        self._reported: set[str] = set()
        self._clients: set[Peer] = set()

    async def listen(self, listener: socket.socket) -> asyncio.Server:
        return await asyncio.start_server(self._serve, sock=listener, limit=upstream.CHUNK, backlog=MOST_CONNECTIONS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(client := Peer(reader, writer, is_client=True))
        with contextlib.suppress(_Declined, *_BROKEN), contextlib.ExitStack() as opened:
            opened.callback(self._clients.remove, client)
            opened.callback(writer.close)
            if len(self._clients) > MOST_CONNECTIONS:
                return
            address, port = writer.get_extra_info("sockname")[:2]
            # asyncio sets this only on the sockets that it made itself.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if port == self._port:
                await self._serve_http(client, opened)
                return
            # A client that knows nothing of proxies. The address that it dialled stands for a name.
            address = address.removeprefix("::ffff:")
            host = hosts.destination(str(Host(self._names.get(address, address), port)))
            self._check(host)
            await _join(client, await self._connect(host, None, opened))

    async def _serve_http(self, client: Peer, opened: contextlib.ExitStack) -> None:
        try:
            await self._serve_requests(client, opened)
        except h11.RemoteProtocolError as error:
            await _decline(client, _Declined(error.error_status_hint, "the request is not valid HTTP"))
        except _Declined as declined:
            await _decline(client, declined)

    async def _serve_requests(self, client: Peer, opened: contextlib.ExitStack) -> None:
        server, last_host = None, None
        while isinstance(request := await asyncio.wait_for(client.receive(), _TIME_FOR_A_HEAD), h11.Request):
            try:
                host, path = target_of(request)
            except ValueError as error:
                raise _Declined(400, str(error)) from None
            self._check(host)
            if request.method == b"CONNECT":
                await self._tunnel(client, host, opened)
                return
            proxy = self._proxy_for(host, "http")
            takes_urls = proxy if proxy and proxy.scheme.startswith("http") else None
            if server and host == last_host and _can_go_on(server) and not server.reader.at_eof():
                server.http.start_next_cycle()
            else:
                if server:
                    server.writer.close()
                server, last_host = await self._connect(host, proxy, opened, to_proxy=bool(takes_urls)), host
            await _exchange(client, server, _onward(request, host, path, takes_urls))
            if not _can_go_on(client):
                return
            client.http.start_next_cycle()

    async def _tunnel(self, client: Peer, host: Host, opened: contextlib.ExitStack) -> None:
        if not isinstance(await asyncio.wait_for(client.receive(), _TIME_FOR_A_HEAD), h11.EndOfMessage):
            raise _Declined(400, "CONNECT takes no body")
        server = await self._connect(host, self._proxy_for(host, "https"), opened)
        await client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
        server.writer.write(client.http.trailing_data[0])
        await _join(client, server)

    def _check(self, host: Host) -> None:
        if hosts.allows(self._allowed, host):
            return
        if self._is_news(str(host)):
            with contextlib.suppress(OSError), open(self._report, "a") as report:
                print(host, file=report)
        raise _Declined(403, f"{host} is not in sandbox.hosts")

    def _is_news(self, message: str) -> bool:
        if message in self._reported or len(self._reported) >= _MOST_REPORTS:
            return False
        self._reported.add(message)
        return True

    def _proxy_for(self, host: Host, scheme: str) -> SplitResult | None:
        try:
            return upstream.proxy_for(self._proxies, host, scheme)
        except _BROKEN as error:
            self._unreachable(host, error)

    async def _connect(
        self, host: Host, proxy: SplitResult | None, opened: contextlib.ExitStack, *, to_proxy: bool = False
    ) -> Peer:
        try:
            async with asyncio.timeout(_TIME_TO_CONNECT):
                server = await (upstream.to_proxy(proxy) if proxy and to_proxy else upstream.to_host(host, proxy))
        except _BROKEN as error:
            self._unreachable(host, error)
        opened.callback(server.writer.close)
        return server

    def _unreachable(self, host: Host, error: Exception) -> NoReturn:
        reason = f"cannot reach {host}: {str(error) or 'it timed out'}"
        if self._is_news(reason):
            print(f"crewd: {reason}", file=sys.stderr, flush=True)
        raise _Declined(502, reason)


def _can_go_on(peer: Peer) -> bool:
    return peer.http.our_state is h11.DONE and peer.http.their_state is h11.DONE


def _onward(request: h11.Request, host: Host, path: bytes, proxy: SplitResult | None) -> h11.Request:
    """Built from the host that was checked, so that no later reader can take it to mean another."""
    authority = str(host).removesuffix(":80").encode()
    if host.name == hosts.LOCALHOST and (url := _URL.fullmatch(request.target)):
        authority = url[1]  # as it was spelt, since a registry puts this in the URLs that it hands out
    headers = [(b"Host", authority)]
    headers += [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _NOT_PASSED_ON]
    if proxy:
        path, headers = b"http://" + authority + path, headers + upstream.login_headers(proxy)
    return h11.Request(method=request.method, target=path, headers=headers)


async def _exchange(client: Peer, server: Peer, request: h11.Request) -> None:
    if client.http.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    await server.send(request)
    await _pass_message(client, server)
    try:
        await _pass_message(server, client)
    except h11.RemoteProtocolError as error:
        raise ConnectionError from error  # the client learns of it as it would with no proxy


async def _pass_message(source: Peer, sink: Peer) -> None:
    event = None
    while not isinstance(event, h11.EndOfMessage):
        event = await source.receive()
        if isinstance(event, h11.Response):  # h11 sends no version but its own
            await sink.send(h11.Response(status_code=event.status_code, reason=event.reason, headers=event.headers))
        elif isinstance(event, h11.Data | h11.EndOfMessage):
            await sink.send(event)
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionError


async def _decline(client: Peer, declined: _Declined) -> None:
    reason = f"crewd: {declined.reason}".encode("ascii", "backslashreplace")
    headers = [("Content-Length", str(len(reason) + 1)), ("Content-Type", "text/plain"), ("Connection", "close")]
    phrase = reason if declined.status == 403 else b""  # many tools show this and not the body
    await client.send(h11.Response(status_code=declined.status, reason=phrase, headers=headers))
    await client.send(h11.Data(reason + b"\n"))


async def _join(one: Peer, other: Peer) -> None:
    await asyncio.gather(_pour(one, other), _pour(other, one))


async def _pour(source: Peer, sink: Peer) -> None:
    try:
        while data := await source.reader.read(upstream.CHUNK):
            sink.writer.write(data)
            await sink.writer.drain()
        if sink.writer.can_write_eof():
            sink.writer.write_eof()
    except OSError:
        source.writer.close()
        sink.writer.close()
