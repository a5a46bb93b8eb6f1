"""What the sandbox kept from a hook, each with the command that grants it.

No runner reports the files that it denies, so those are read from the hook's error messages and checked on the disk.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator

from crewd.fence import hosts
from crewd.fence.hosts import Host
from crewd.files import folders, paths
from crewd.messages import text
from crewd.runners import git_view, grants, known_paths, network, tool_config
from crewd.runners.request import Request

_MOST_NOTES = 5
_WORTH_KEEPING = 100_000
"""Tools leave smaller things in the home directory all the time, such as the date of their last update check."""
_DENIED = re.compile(r"EACCES|EPERM|EROFS|permission denied|operation not permitted|read-only file system", re.I)
_ABSENT = re.compile(r"ENOENT|no such file|not found|nonexistent|not exist|can(no|')t (open|cd|find)", re.I)
_WRITING = re.compile(r"EROFS|read-only|\b(mkdir|create|touch|write|writing|remove|unlink|rename|lock)\b", re.I)
_OF_A_FOLDER = re.compile(r"mkdir|create dir", re.I)
_START = r"(?:/|\.\./|~/)"
_PATH = re.compile(rf"""['"`\u2018]({_START}[^'"`\u2019]+)|(?<![^\s=(])({_START}[^:'"()]+)""")
_SPEAKER = re.compile(r"^\S+: (?=.*: )")
"""The program that complains, as in `/bin/sh: 1: cannot open x: No such file`."""
_PATH_IN_COMMAND = re.compile(rf"(?<![^\s=<\"']){_START}[^\s;&|)\"']+")
_NO_NETWORK = re.compile(
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|connect EPERM|resolve host|translate host|name resolution|dns error|"
    r"connection refused|network is unreachable|failed to connect|can't (reach|connect)",
    re.I,
)
_HOST_IN_LINE = (
    re.compile(r"(?:ENOTFOUND|EAI_AGAIN|resolve host(?:name)?:?|host name) \"?([\w.-]+)"),
    re.compile(r"(?:to|at) \"?([\w.-]+)\"?(?: \(\S+\))?,? port (\d+)"),
    re.compile(r"\b(localhost|\d+\.\d+\.\d+\.\d+|[a-z][\w-]*(?:\.[\w-]+)+)`?:`?(\d{2,5})\b(?!:\d)"),
)
_SHARED_FOLDERS = (".", ".local", ".local/state", "{cache}", "{config}", "{data}", "Library", "Library/Caches")
_HOST_HOOK = "run that step in a host hook (unsandboxed_hooks)"


def _grant(request: Request, *options: str) -> str:
    return shlex.join(["crewctl", "add", request.settings.path, *options])


def explain(request: Request, output: list[str], *, failed: bool) -> list[str]:
    """`output` is the hook's last lines."""
    notes = _denied_hosts(request, output, failed=failed)
    if failed:
        notes += _denied_files(request, output)
    with contextlib.suppress(OSError):  # the hook chose those files' names and modes
        notes += list(_discarded(request))[:_MOST_NOTES]
    if git_view.set_up_missing_hooks(request):
        notes.append("this clone lacks the git hooks that the hook set up; run their installer in the main checkout")
    return notes


def _denied_hosts(request: Request, output: list[str], *, failed: bool) -> list[str]:
    if failed and request.settings.sandbox.network is False and any(map(_NO_NETWORK.search, output)):
        return ["the sandbox has no network; to allow the registries, remove sandbox.network = false from the settings"]
    if not request.fenced:
        return []
    # A client that goes round the proxy finds no route, and the fence never hears of it.
    # After a success, a refusal on the loopback is more likely the hook waiting for a server of its own.
    unreached = [host for host in _unreached(output) if failed or host.name != hosts.LOCALHOST]
    denied = network.refused(request) + network.unlisted(request, unreached)
    names = [*dict.fromkeys(str(host if _needs_port(host) else Host(host.name)) for host in denied)]
    if not names:
        return []
    options = [word for name in names[:_MOST_NOTES] for word in ("--host", name)]
    return [f"the sandbox refused {text.some(names, _MOST_NOTES)}; to allow that: `{_grant(request, *options)}`"]


def _needs_port(host: Host) -> bool:
    return host.name == hosts.LOCALHOST or host.port not in (80, 443)


def _unreached(output: list[str]) -> Iterator[Host]:
    for line in dict.fromkeys(line[:1000] for line in output):
        if _NO_NETWORK.search(line) and (found := next(filter(None, (p.search(line) for p in _HOST_IN_LINE)), None)):
            with contextlib.suppress(ValueError):
                yield hosts.destination(":".join(found.groups()), 443)


def _denied_files(request: Request, output: list[str]) -> list[str]:
    granted = grants.grants(request)
    complaints = list(_complaints(request, output))
    notes = [_explain(request, granted, path, line) for path, line in complaints]
    if not complaints:
        # A test such as `[ -e ~/file ]` fails in silence.
        command = re.sub(r"\$\{?HOME\b\}?", "~", request.command)
        named = (_resolve(request, path) for path in _PATH_IN_COMMAND.findall(command))
        notes = [_explain(request, granted, path, "") for path in named if os.path.exists(path)]
    return list(dict.fromkeys(filter(None, notes)))[:_MOST_NOTES]


def _resolve(request: Request, path: str) -> str:
    return os.path.normpath(os.path.join(request.cwd, os.path.expanduser(path.strip())))


def _complaints(request: Request, output: list[str]) -> Iterator[tuple[str, str]]:
    for line in dict.fromkeys(line[:1000] for line in output):
        if _DENIED.search(line) or _ABSENT.search(line):
            for quoted, bare in _PATH.findall(_SPEAKER.sub("", line)):
                path = _resolve(request, quoted or bare)
                yield path, line.replace(quoted or bare, "")


def _explain(request: Request, granted: grants.Grants, path: str, line: str) -> str | None:
    real, writing = os.path.realpath(path), bool(_WRITING.search(line))
    if f"{real}/".startswith(grants.prefixes([*granted.write, "/proc", "/dev"])):
        return None
    if real in tool_config.withheld(request, tool_config.of_git(request) + tool_config.in_place(request.env)):
        return f"{path} holds a token, so the sandbox hides it; to allow it: `{_grant(request, '--read', path)}`"
    if paths.within(real, request.common) or paths.within(real, request.admin):
        return f"the sandbox keeps the git directory read-only; {_HOST_HOOK}" if _DENIED.search(line) else None
    if f"{real}/".startswith(grants.prefixes(grants.secret_places())):
        return f"the sandbox hides {path}, which may hold credentials; {_HOST_HOOK}"
    if os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real)):
        return f"the sandbox keeps sockets such as {path} out of reach; {_HOST_HOOK}"
    readable = f"{real}/".startswith(grants.prefixes(granted.read))
    if not writing and not readable and os.access(real, os.R_OK):
        if any(paths.within(place, real) for place in (paths.home(), request.tree)):
            return None  # a tool's search of the parent folders; granting one would show far too much
        return f"the sandbox hides {path}; to allow it: `{_grant(request, '--read', path)}`"
    if (writing or _DENIED.search(line)) and (advice := _to_write(request, path, bool(_OF_A_FOLDER.search(line)))):
        return f"the sandbox does not let the hook write {path}; to allow it: {advice}"
    return None


def _to_write(request: Request, path: str, is_folder: bool) -> str | None:
    """The commands that make `path` writable. None if the user could not write it either."""
    existing, missing = path, path
    while not os.path.exists(existing):
        existing, missing = os.path.dirname(existing), existing
    if not os.access(existing, os.W_OK) or known_paths.is_system(f"{existing}/"):
        return None
    too_wide = existing in map(known_paths.at_home, _SHARED_FOLDERS) or paths.within(request.tree, existing)
    if not too_wide and existing != "/tmp":
        return f"`{_grant(request, '--write', existing)}`"
    if missing == existing:
        return None
    make = "mkdir" if is_folder or missing != path else "touch"
    return f"`{make} {shlex.quote(missing)} && {_grant(request, '--write', missing)}`"


def _discarded(request: Request) -> Iterator[str]:
    """What the hook put in a throwaway home directory, and the worktree may now lack."""
    throwaway = request.throwaway_home
    shared = set(map(known_paths.at_home, _SHARED_FOLDERS))
    sizes: dict[str, int] = {}
    for folder, names in folders.walk(throwaway, unreadable=[]):
        place = os.path.normpath(paths.home() + folder.removeprefix(throwaway))
        while place not in shared and os.path.dirname(place) not in shared:
            place = os.path.dirname(place)
        files = (entry for entry in names.values() if entry.is_file(follow_symlinks=False))
        sizes[place] = sizes.get(place, 0) + sum(entry.stat().st_size for entry in files)
    for place, size in sizes.items():
        if size >= _WORTH_KEEPING and (advice := _to_write(request, place, is_folder=True)):
            yield f"the sandbox discarded {text.size(size)} that the hook wrote in {place}; to keep it: {advice}"
