"""What a fenced hook can reach, through a real daemon and bubblewrap. Every host is a mock on the loopback."""

import shlex
import shutil
import signal

import psutil
import pytest

from crewd.runners import choice, known_hosts
from tests.lab import eventually, is_running, read, write
from tests.mock_hosts import mock_hosts  # noqa: F401
from tests.sandboxes import detail, passed, ready, setting, start, trials

DIRECT, PROXIED = "curl -fsSm9 --noproxy '*'", "curl -fsSm9 --noproxy ''"


@pytest.fixture(autouse=True)
def tools(need):
    if "bubblewrap" not in choice.AUTO:
        pytest.skip("bubblewrap is for Linux")
    need(not choice.obstacle("bubblewrap") and shutil.which("curl"), "bubblewrap and curl")


def ways_to(server):
    return {
        "direct": f"{DIRECT} http://{server.address}/direct",
        "by-name": f"{DIRECT} http://localhost:{server.server_port}/by-name",
        "proxied": f"{PROXIED} http://{server.address}/proxied",
        "tunnelled": f"{PROXIED} --proxytunnel http://{server.address}/tunnelled",
    }


@pytest.mark.parametrize("way", ["direct", "proxied"])
def test_a_refused_host_is_named_with_a_command_that_allows_it(lab, mock_host, way):
    server = mock_host()
    start(lab, "bubblewrap", ways_to(server)[way])
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and server.seen == []
    advice = f"crewctl add {lab.repo} --host localhost:{server.server_port}"
    assert advice in detail(lab, tree) and advice in lab.ctl("logs", tree).stdout
    lab.run(*shlex.split(advice))
    ready(lab, "allowed")
    assert server.paths() == [f"/{way}"]


def test_a_listed_port_works_for_any_client_and_opens_no_other(lab, mock_host):
    listed, other = mock_host(), mock_host()
    commands = ways_to(listed) | {f"other-{name}": command for name, command in ways_to(other).items()}
    start(lab, "bubblewrap", trials(commands), setting("sandbox.hosts", [listed.address]))
    assert passed(ready(lab)) == set(ways_to(listed)) and other.seen == []


def test_the_users_settings_add_hosts_and_the_repos_do_not(lab, mock_host):
    names = "npm", "token", "uv", "variable", "comment", "publish", "conda-proxy", "gem-proxy", "repo", "env-file"
    servers = {name: mock_host() for name in names}
    url = {name: f"http://{server.address}/" for name, server in servers.items()}
    npmrc = f"\ufeff@org:registry = {url['npm']}\r\n; registry={url['comment']}\r\n"
    write(lab.home / ".npmrc", npmrc + f"//{servers['token'].address}/:_authToken=${{NPM_TOKEN}}\r\n")
    write(lab.home / ".config/uv/uv.toml", f'publish-url = "{url["publish"]}"\n[[index]]\nurl = "{url["uv"]}simple"\n')
    write(lab.home / ".condarc", f"proxy_servers:\n  http: {url['conda-proxy']}\n")
    write(lab.home / ".gemrc", f"gem: --http-proxy {url['gem-proxy']}\n")
    lab.env["GOPROXY"] = f"{url['variable']},direct"
    lab.publish({".npmrc": f"registry={url['repo']}\n", ".env": f"PIP_INDEX_URL={url['env-file']}\n"})
    start(lab, "bubblewrap", trials({name: f"{PROXIED} {url[name]}" for name in names}))
    assert passed(ready(lab)) == {"npm", "token", "uv", "variable"}


@pytest.mark.parametrize("place", ["variable", "npmrc"])
def test_the_users_own_proxy_is_used_and_never_hears_of_a_refused_host(lab, mock_host, place):
    proxy = mock_host()
    address = f"http://me:hunter2@{proxy.address}"
    if place == "variable":
        lab.env |= {"http_proxy": address, "HTTPS_PROXY": address}
    else:
        write(lab.home / ".npmrc", f"\ufeffhttps-proxy = {address}\r\n")
    commands = {
        "plain": f"{PROXIED} http://npm.corp.invalid/a",
        "tunnelled": f"{PROXIED} --proxytunnel http://npm.corp.invalid:443/b",
        "lookalike": f"{PROXIED} http://evilcorp.invalid/",
        "the-proxy": f"{PROXIED} -x {proxy.address} http://elsewhere.invalid/",
        "its-login": f"env | cat - ${{NPM_CONFIG_USERCONFIG:-}} | grep -e hunter2 -e {proxy.address}",
    }
    start(lab, "bubblewrap", trials(commands), 'sandbox.hosts = ["*.corp.invalid"]')
    assert passed(ready(lab)) == {"plain", "tunnelled"}
    assert proxy.paths() == ["http://npm.corp.invalid/a", "npm.corp.invalid:443", "/b"]
    assert proxy.seen[1][2]["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="


def test_only_allowed_names_resolve(lab):
    names = known_hosts.REGISTRIES[0], "db.corp.invalid", "unlisted.invalid"
    commands = {name: f"getent hosts {name} | grep ^127" for name in names}
    start(lab, "bubblewrap", trials(commands), 'sandbox.hosts = ["db.corp.invalid:5432"]')
    assert passed(ready(lab)) == set(names[:2])


@pytest.mark.parametrize("how", ["ends", "is killed"])
def test_nothing_is_left_of_the_fence(lab, mock_host, how):
    server = mock_host()
    command = f"{ways_to(server)['proxied']} >got.out; until test -e go.out; do sleep 0.02; done"
    start(lab, "bubblewrap", command, setting("sandbox.hosts", [server.address]))
    tree = lab.create()
    eventually(lambda: read(tree / "got.out"))
    family = psutil.Process(lab.daemon.pid).children(recursive=True)
    write(tree / "go.out") if how == "ends" else lab.stop(signal.SIGKILL)
    eventually(lambda: not any(is_running(member.pid) for member in family))


def test_a_bad_host_in_the_settings_is_an_error(lab):
    lab.configure('sandbox.hosts = ["https://example.invalid/path"]')
    done = lab.run("crewd", check=False, timeout=30)
    assert done.returncode == 2 and "is not a host" in done.stderr


@pytest.mark.parametrize("users_proxy", ["", "http://proxy.invalid:3128"])
def test_npm_goes_to_its_registry_without_the_proxy_unless_the_user_has_one(lab, users_proxy):
    lab.env["HTTPS_PROXY"] = users_proxy
    start(lab, "bubblewrap", "printenv npm_config_noproxy >seen.out", 'sandbox.hosts = ["any-port.invalid"]')
    names = read(ready(lab) / "seen.out").strip().split(",")
    assert (known_hosts.REGISTRIES[0] in names) == (not users_proxy) and "any-port.invalid" not in names
