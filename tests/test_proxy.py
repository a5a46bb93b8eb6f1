"""The fence's proxy and its parsers, in process. Every host is a mock on the loopback."""

import asyncio
import contextlib
import socket
import socketserver
import string

import h11
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crewd.fence import hosts, proxy, upstream
from crewd.fence.hosts import Host
from crewd.runners import known_hosts
from tests.mock_hosts import Handler, mock_hosts  # noqa: F401

FUZZ = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
PIECES = st.sampled_from(
    ["good.invalid", "evil.invalid", "localhost", "::1", "80", "443", "%2e", "\u3002", "\u212a", *".:@/\\#?[]*% \t\n\0"]
)
AUTHORITIES = st.lists(PIECES, max_size=6).map("".join) | st.text(max_size=20)


def exchange(sent, allowed, tmp_path, *, proxies=None):
    """What a client gets for `sent`."""
    errors = []

    async def talk():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        entries = [*map(hosts.parse, allowed)]
        async with await proxy.Proxy(entries, proxies or {}, port, {}, str(tmp_path / "refused")).listen(listener):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(writer), contextlib.suppress(ConnectionResetError):
                writer.write(sent)
                writer.write_eof()
                return await asyncio.wait_for(reader.read(), 20)
        return b""

    answer = asyncio.run(talk())
    assert [error for error in errors if not isinstance(error.get("exception"), asyncio.CancelledError)] == []
    return answer


def get(url, *headers):
    return "\r\n".join([f"GET {url} HTTP/1.1", "Host: forged.invalid", *headers, "", ""]).encode()


@pytest.mark.parametrize(
    ("entry", "wanted", "allowed"),
    [
        ("Example.COM.", "example.com:8443", True),
        ("example.com", "www.example.com:443", False),
        ("example.com:443", "example.com:80", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "badexample.com:443", False),
        ("127.0.0.1:5432", "[0:0::1]:5432", True),
        ("localhost:5432", "127.0.0.2:5432", False),
        ("b\u00fccher.example", "xn--bcher-kva.example:443", True),
    ],
)
def test_what_an_entry_allows(entry, wanted, allowed):
    assert hosts.allows([hosts.parse(entry)], hosts.destination(wanted)) == allowed


@pytest.mark.parametrize("entry", ["", "*", "a.*.b", "https://a.b", "a.b/c", "a:0", "a:65536", "me@a.b", "a b", "::1"])
def test_a_bad_entry(entry):
    with pytest.raises(ValueError, match="is not a host"):
        hosts.parse(entry)


def test_no_built_in_host_is_for_uploads():
    built_in = [*map(hosts.parse, known_hosts.REGISTRIES + known_hosts.DOWNLOADS)]
    for name in known_hosts.REGISTRIES + known_hosts.DOWNLOADS:
        assert hosts.allows(built_in, Host(name, 443))
        assert not any(
            hosts.allows(built_in, Host(f"{part}.{name}", 443)) for part in ("api", "gist", "upload", "uploads")
        )


@settings(FUZZ, max_examples=500)
@given(AUTHORITIES)
def test_a_parsed_host_is_plain_and_means_itself(text):
    try:
        host = hosts.parse(text)
    except ValueError:
        return
    assert set(host.name) <= set(string.ascii_lowercase + string.digits + "*._-:")
    assert hosts.parse(str(host)) == host


def test_whatever_is_sent_the_next_proxy_hears_only_of_allowed_hosts(mock_host, tmp_path):
    next_proxy = mock_host()
    authorities = st.just("good.invalid") | AUTHORITIES
    headers = st.sampled_from(["Content-Length: 9", "Transfer-Encoding: chunked", "Host: evil.invalid", "Upgrade: x"])
    requests = st.builds(lambda a, more: get(f"http://{a}/", *more), authorities, st.lists(headers, max_size=2))
    connects = authorities.map(lambda authority: f"CONNECT {authority} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    streams = st.lists(requests | connects | st.just(b"0\r\n\r\n") | st.binary(max_size=12), max_size=3)

    @settings(FUZZ, max_examples=150)
    @given(streams)
    def check(parts):
        exchange(b"".join(parts), ["good.invalid:80"], tmp_path, proxies={"http": next_proxy.address, "https": "x://"})
        assert all(path.startswith("http://good.invalid/") for path in next_proxy.paths())
        assert all(headers["Host"] == "good.invalid" for _, _, headers in next_proxy.seen)

    check()
    assert next_proxy.seen


def test_each_request_on_a_connection_is_checked(mock_host, tmp_path):
    listed, other = mock_host(), mock_host()
    post = get(f"http://{listed.address}/2", "Content-Length: 4", "Expect: 100-continue").replace(b"GET", b"POST")
    sent = get(f"http://{listed.address}?1") + post + b"body" + get(f"http://{other.address}/3")
    answer = exchange(sent, [listed.address], tmp_path)
    assert answer.count(b"200 OK") == 2 and b"body" in answer and b" 403 " in answer
    assert listed.paths() == ["/?1", "/2"] and other.seen == []
    assert listed.seen[0][2] == {"Host": listed.address}
    assert (tmp_path / "refused").read_text() == f"localhost:{other.server_port}\n"


def test_a_head_is_bounded(tmp_path):
    assert exchange(b"GET /" + b"a" * 70_000, [], tmp_path).startswith(b"HTTP/1.1 431")


def test_a_request_with_two_lengths_is_declined():
    headers = [("Host", "a"), ("Content-Length", "1"), ("Transfer-Encoding", "chunked")]
    with pytest.raises(ValueError, match="two lengths"):
        proxy.target_of(h11.Request(method="POST", target="http://a/", headers=headers))


def test_a_socks_proxy_is_used(mock_host, tmp_path):
    class Socks(socketserver.StreamRequestHandler):
        def handle(self):
            steps = {b"\5\2\0\2": b"\5\2", b"\1\2me\2p@": b"\1\0", b"\5\1\0\3\x09a.invalid\0P": b"\5\0\0\1" + bytes(6)}
            for expected, answer in steps.items():
                assert self.rfile.read(len(expected)) == expected
                self.wfile.write(answer)
            Handler(self.request, self.client_address, self.server)

    socks = mock_host(Socks)
    proxies = {"http": f"socks5h://me:p%40@{socks.address}"}
    assert exchange(get("http://a.invalid/"), ["a.invalid"], tmp_path, proxies=proxies).endswith(b"hello")


@pytest.mark.parametrize(
    ("no_proxy", "bypassed"),
    [("", False), ("*", True), ("x, .corp.invalid", True), ("orp.invalid", False), ("a.corp.invalid:443", True)],
)
def test_no_proxy_is_obeyed(no_proxy, bypassed):
    chosen = upstream.proxy_for({"https": "proxy.invalid:3128", "no": no_proxy}, Host("a.corp.invalid", 443), "https")
    assert (chosen is None) == bypassed
