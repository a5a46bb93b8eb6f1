"""bubblewrap: the hook gets an empty filesystem with only the grants mounted in it."""

import os
import re
import shutil
from itertools import chain
from pathlib import Path

from crewd.files import paths
from crewd.messages import text
from crewd.processes import process
from crewd.processes.process import SHELL, Launch
from crewd.runners import grants, known_paths, tool_config
from crewd.runners.request import Request
from crewd.system import confine

LEAVES_NETWORK_OPEN = False
_ISOLATE = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
_PRIVATE_MOUNTS = (("--proc", "/proc"), ("--dev", "/dev"), ("--tmpfs", "/tmp"))
_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_FIX = (
    "as root, write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` "
    "to /etc/apparmor.d/bwrap and run `systemctl reload apparmor`"
)
_DESKTOP_SOCKET = re.compile(rb" @\S*(dbus|\.X11-unix)")


def obstacle() -> str | None:
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed (`apt install bubblewrap`, or `dnf install bubblewrap`)"
    said = bytearray()
    argv = [program, *_ISOLATE, "--ro-bind", "/", "/", *chain(*_PRIVATE_MOUNTS), *SHELL, ":"]
    probe = Launch(argv, {}, "/", _confinement(network=True))
    if process.supervise(probe, 20, said.extend) is None:
        return None
    if os.path.exists(_APPARMOR_SWITCH) and Path(_APPARMOR_SWITCH).read_text().strip() == "1":
        return f"AppArmor blocks bubblewrap ({_APPARMOR_FIX})"
    reason = " ".join(text.output_lines(bytes(said))[-1:])
    return f"bubblewrap cannot start ({reason}); it needs unprivileged user namespaces"


def _confinement(*, network: bool) -> tuple[int, list[str], list[str], bool, bool] | None:
    """Abstract sockets belong to the network, so sharing it shares them: the session bus may be one."""
    if not network:
        return None
    if (abi := confine.abi()) >= confine.SCOPE_ABI:
        return abi, [], [], True, True
    return (0, [], [], False, True) if _DESKTOP_SOCKET.search(Path("/proc/net/unix").read_bytes()) else None


def _read_only(path: str) -> tuple[str, ...]:
    if path in known_paths.SYSTEM and os.path.islink(path):  # `/bin` and the like; a link costs less than a mount
        return "--symlink", os.path.realpath(path), path
    return "--ro-bind-try", path, path


def _mounts(request: Request, granted: grants.Grants) -> list[tuple[str, ...]]:
    """Each is an option and its arguments, the last of which is the place in the sandbox."""
    writable, mounted = grants.prefixes(granted.write), grants.prefixes(granted.read + granted.write)

    def mountable(path: str) -> bool:
        # A link inside another mount is already there, and its target is granted by name.
        return not path.startswith(mounted) or os.path.realpath(path) == path

    read = [path for path in granted.read if not f"{path}/".startswith(writable)]
    mounts = [*_PRIVATE_MOUNTS, ("--dir", paths.home()), *map(_read_only, filter(mountable, read))]
    mounts += [("--bind-try", path, path) for path in filter(mountable, granted.write)]
    git = [*grants.outermost([request.common, request.admin]), f"{request.tree}/.git"]
    mounts += [("--ro-bind", path, path) for path in git]
    for number, file in enumerate(
        tool_config.withheld(request, tool_config.of_git(request) + tool_config.in_place(request))
    ):
        if mountable(file):
            mounts.append(("--ro-bind", tool_config.copy(request, file, f"in-place-{number}"), file))
    # A read-only mount does not stop a connection, so no grant may show crewd's socket.
    runtime = {paths.runtime(), os.path.realpath(paths.runtime())}
    mounts += [("--tmpfs", path) for path in filter(mountable, runtime) if f"{path}/".startswith(mounted)]
    # Parents first, so that a narrower mount lies on top of a wider one.
    return sorted(mounts, key=lambda mount: mount[-1].rstrip("/").count("/"))


def launch(request: Request) -> Launch:
    granted = grants.grants(request)
    network = bool(request.settings.sandbox.network)
    argv = [process.program("bwrap"), *_ISOLATE, *["--share-net"] * network, *chain(*_mounts(request, granted))]
    argv += ["--chdir", request.cwd, "--", *SHELL, request.command]
    return Launch(argv, granted.env, "/", _confinement(network=network))
