"""Which hosts a fenced hook may reach, and how its tools are sent to the fence. Nothing here is read from the repo."""

import contextlib
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from crewd.fence import hosts
from crewd.fence.hosts import LOCALHOST, Host
from crewd.messages import text
from crewd.processes.process import Fence
from crewd.runners import known_hosts, known_paths, tokens, tool_config
from crewd.runners.request import Request

_WEB_PORTS = (443, 80)
_FIRST_PROXY_PORT = 3128
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_URL = re.compile(r"(https?)://([^/\s\"',|?#]+)", re.I)
_NPM_LOGIN = re.compile(r"""\s*["']?//([^/\s"']+?)(?:/|["']?:\s*$)""")
# A proxy's address above all: a hook that could reach it could reach anything. `http: URL` is conda's way to name one.
_NOT_A_REGISTRY = re.compile(
    r"""^\s*([#;]|https?:\s|publish-url|init[.-])|(?<!go)proxy["']?\s*[=: ]\s*["']?\w+://""", re.I
)
_PROXY_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy", "npm_config_proxy"),
    *("npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "PIP_PROXY", "CARGO_HTTP_PROXY"),
    "GLOBAL_AGENT_HTTP_PROXY",
)
_NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy", "GLOBAL_AGENT_NO_PROXY")


def _users_registries(request: Request, settings: list[str]) -> Iterator[Host]:
    values = [value for name, value in request.env.items() if known_paths.REGISTRY_VARIABLE.search(name)]
    for line in values + [line for line in settings if not _NOT_A_REGISTRY.search(line)]:
        found = _URL.findall(text.without_logins(line))
        # A token for a registry counts too: the project's own settings usually say which packages come from it.
        if login := _NPM_LOGIN.match(line):
            found.append(("https", login[1]))
        for scheme, authority in found:
            with contextlib.suppress(ValueError):
                yield hosts.destination(authority, 443 if scheme.lower() == "https" else 80)


def _users_proxies(request: Request, settings: list[str]) -> dict[str, str]:
    """The environment's, or failing that the one in a tool's settings."""
    found: dict[str, str] = {}
    for setting in filter(None, map(tool_config.PROXY_SETTING.match, settings)):
        for kind in ["no"] if setting["no"] else ["http", "https"]:
            found.setdefault(kind, setting["value"].strip())
    found = {kind: value for kind, value in found.items() if value not in ("", "null", "false")}
    for prefix in "ALL", "all", "HTTP", "http", "HTTPS", "https", "NO", "no":
        if value := request.env.get(prefix + ("_PROXY" if prefix.isupper() else "_proxy")):
            found |= dict.fromkeys(["http", "https"] if prefix.lower() == "all" else [prefix.lower()], value)
    return found


def _report(request: Request) -> str:
    return f"{request.private}/refused"


def _fence(request: Request) -> Fence:
    def lines(files: list[str]) -> list[str]:
        return [line[:4000] for file in files for line in tokens.read(file).splitlines()]

    settings = lines(tool_config.of_package_managers(request.env))
    public = [Host(name, port) for name in known_hosts.REGISTRIES + known_hosts.DOWNLOADS for port in _WEB_PORTS]
    allowed = [*public, *_users_registries(request, settings), *map(hosts.parse, request.settings.sandbox.hosts)]
    proxies = _users_proxies(request, settings + lines(tool_config.of_users_git()))
    return Fence(list(dict.fromkeys(allowed)), proxies, _report(request))


def in_a_namespace(request: Request) -> tuple[Fence, str]:
    """For a sandbox with a loopback of its own. Also returns a file to put in the place of /etc/hosts.

    That file gives each allowed name a loopback address, so that clients which ignore proxies work too.
    """
    fence = _fence(request)
    ports = sorted({port for _, port in fence.allowed if port})
    plain = dict.fromkeys(name for name, _ in fence.allowed if name != LOCALHOST and re.fullmatch(r"[^*:]*[a-z]", name))
    names = {f"127.77.{number // 250}.{number % 250 + 1}": name for number, name in enumerate(plain)}
    lines = "".join(f"{address} {name}\n" for address, name in names.items())
    Path(file := f"{request.private}/hosts").write_bytes(os.fsencode(lines + tokens.read("/etc/hosts")))
    port = next(port for port in range(_FIRST_PROXY_PORT, 1 << 16) if port not in ports)
    return structs.replace(fence, port=port, direct_ports=ports, names=names), file


def on_the_loopback(request: Request) -> Fence:
    """For a sandbox that shares this machine's loopback, and can be limited to some of its ports."""
    listener = request.afterwards.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    fence = _fence(request)
    local = [port for name, port in fence.allowed if name == LOCALHOST and port]
    return structs.replace(fence, port=listener.getsockname()[1], direct_ports=local, listener=listener.fileno())


def _direct_registries(fence: Fence) -> list[str]:
    """Through a proxy, pnpm opens a connection for each package, which makes a cold install half as long again."""
    if fence.proxies.keys() - {"no"}:
        return []
    # An entry also exempts its subdomains and other ports, and only the proxy can serve those.
    need_proxy = [name for name, port in fence.allowed if port is None or name.startswith("*")]
    registries = (name for name in fence.names.values() if name not in known_hosts.DOWNLOADS)
    return [name for name in registries if not any(other.endswith(name) for other in need_proxy)]


def variables(request: Request, fence: Fence) -> dict[str, str]:
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={fence.port}" for scheme in ("http", "https")]
    return {
        **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{fence.port}"),
        **dict.fromkeys(_NO_PROXY_VARIABLES, ",".join(_LOOPBACK)),
        "npm_config_noproxy": ",".join([*_LOOPBACK, *_direct_registries(fence)]),
        "JAVA_TOOL_OPTIONS": " ".join([request.env.get("JAVA_TOOL_OPTIONS", ""), *java]).strip(),
        "NODE_USE_ENV_PROXY": "1",
        "ELECTRON_GET_USE_PROXY": "1",
    }


def refused(request: Request) -> list[Host]:
    return [hosts.parse(line) for line in tokens.read(_report(request)).split()]


def unlisted(request: Request, wanted: list[Host]) -> list[Host]:
    allowed = _fence(request).allowed if wanted else []
    return [host for host in wanted if not hosts.allows(allowed, host)]
