"""The grants, as rules in the language of macOS's sandbox. Both macOS runners use them.

Of the rules with a filter, the last that matches wins. A rule with no filter is only the default for its operation.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from crewd.processes.process import Fence
from crewd.runners import git_view, grants, known_paths, network, tool_config
from crewd.runners.request import Request

# A rule for one operation can outrank a later rule for its whole family, so both are named.
READ = "file-read* file-read-data"
_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/private/var/select"),
    *("/private/var/db/timezone", "/private/var/db/dyld", "/private/var/db/xcode_select_link"),
    *(f"/Library/{name}" for name in ("Apple", "Developer", "Fonts", "Frameworks", "Java", "Perl", "Python", "Ruby")),
    *(f"/Library/Preferences/{name}" for name in ("Logging", ".GlobalPreferences.plist", "com.apple.dt.Xcode.plist")),
    *("/dev/random", "/dev/urandom", "/dev/autofs_nowait"),
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/fd", "/dev/dtracehelper")
_TOOLCHAINS = ("Library/Application Support/fnm", ".CFUserTextEncoding")
_XCODE_LINKS = ("/private/var/select/developer_dir", "/private/var/db/xcode_select_link", "/Applications/Xcode.app")
_USERS_TEMP = "^/private/var/folders/[^/]+/[^/]+/T"
_XCRUN_CACHE = f'(regex #"{_USERS_TEMP}/xcrun_db$")'
# `mktemp` and the shell's here-documents may ignore TMPDIR. Their folders cannot be listed, nor such names guessed.
_TEMPORARY = f'(regex #"{_USERS_TEMP}/tmp\\.[A-Za-z0-9]+(/|$)") (regex #"^/private/(var/)?tmp/sh-thd[^/]*$")'
RESOLVER_SOCKET = '(literal "/private/var/run/mDNSResponder")'
# None of these starts a program, opens the keychain or looks up a name.
_SERVICES = (
    *("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "system.notification_center", "logd"),
    *("system.logger", "bsd.dirhelper", "trustd.agent", "SystemConfiguration.configd"),
    "SystemConfiguration.DNSConfiguration",
)


def _filter(kind: str, path: str) -> str:
    escaped = os.path.realpath(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'({kind} "{escaped}")'


def _rule(verdict: str, named: Iterable[str], kind: str = "subpath") -> str:
    filters = " ".join(dict.fromkeys(_filter(kind, path) for path in named))
    return f"({verdict} {filters})\n" if filters else ""  # with no filter, a rule covers everything


def _service(name: str) -> str:
    return f'(allow mach-lookup (global-name "com.apple.{name}"))'


def _xcode(request: Request) -> list[str]:
    """/usr/bin/git, make and clang load the selected Xcode, and frameworks beside its developer folder."""
    selected = filter(os.path.exists, [request.env.get("DEVELOPER_DIR", ""), *_XCODE_LINKS])
    return [os.path.realpath(folder).removesuffix("/Contents/Developer") for folder in selected]


def _files(request: Request, granted: grants.Grants) -> str:
    caches = [place for used in known_paths.CACHES.values() for place in used if place.startswith("{cache}/")]
    mac_caches = [place.replace("{cache}", "Library/Caches") for place in (*caches, "{cache}/Yarn")]
    read = [*_SYSTEM, *_xcode(request), *map(known_paths.at_home, _TOOLCHAINS), *granted.read]
    read += [request.common, request.admin, *grants.files_above(request)]
    withheld = tool_config.withheld(request, tool_config.of_git(request) + tool_config.in_place(request.env))
    return (
        '(allow file-read-metadata (subpath "/"))\n'
        + _rule(f"allow {READ}", map(str, Path(request.tree).parents), "literal")
        + _rule(f"allow {READ}", read)
        + f"(allow {READ} {_XCRUN_CACHE})\n(allow {READ} file-write* {_TEMPORARY})\n"
        + _rule(f"allow {READ} file-write* file-ioctl", _DEVICES)
        + _rule(f"allow {READ} file-write*", [*granted.write, *map(known_paths.at_home, mac_caches)])
        + _rule("deny file-write*", [request.common, request.admin])
        # A bare repo can have its worktrees inside it.
        + _rule("allow file-write*", [request.tree])
        + _rule("deny file-write*", [f"{request.tree}/.git"])
        # Moved into a cache, the worktree would take its `.git` out from under that rule.
        + _rule("deny file-write-unlink", [request.tree], "literal")
        + _rule("deny file-read-data", withheld)
    )


def _network(request: Request, fence: Fence | None) -> str:
    own = [_filter("subpath", path) for path in (request.scratch, request.tree)]
    rules = [f"(allow network-bind network-inbound (local unix-socket {place}))" for place in own]
    rules += [f"(allow network-outbound (remote unix-socket {place}))" for place in own]
    if fence:
        rules += [f'(allow network-outbound (remote tcp "localhost:{p}"))' for p in (fence.port, *fence.direct_ports)]
    elif request.settings.sandbox.network is True:
        rules += ["(allow network-bind network-inbound (local ip))", "(allow network-outbound (remote ip))"]
        rules += [f"(allow network-outbound {RESOLVER_SOCKET})", _service("dnssd.service")]
    return "".join(f"{rule}\n" for rule in rules)


def prepare(request: Request, first_rules: str) -> tuple[str, dict[str, str], Fence | None]:
    """Returns the profile's file, the hook's environment and its fence."""
    granted = grants.grants(request)
    env = grants.variables(request, granted) | git_view.through_wrapper(request)
    env["XDG_STATE_HOME"] = f"{request.scratch}/state"
    fence = network.on_the_loopback(request) if request.fenced else None
    if fence:
        env |= network.variables(request, fence)
    # Through that sysctl a process reads the environment of the user's other processes.
    rules = first_rules + '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))\n'
    rules += "".join(f"{_service(name)}\n" for name in _SERVICES)
    rules += _files(request, granted) + _network(request, fence)
    Path(file := f"{request.private}/crewd.sb").write_bytes(os.fsencode(rules))
    return file, env, fence
