"""bubblewrap: the hook gets an empty filesystem with only the grants mounted in it."""

import os
import re
import shutil
from itertools import chain
from pathlib import Path
from typing import Final

from crewd.files import folders, paths
from crewd.messages import text
from crewd.processes import process
from crewd.processes.process import SHELL, Confinement, Launch
from crewd.runners import git_view, grants, known_paths, network, tool_config
from crewd.runners.request import Request
from crewd.system import confine

FILES: Final = "grants"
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
    probe = Launch(argv, {}, "/", _confinement())
    if process.supervise(probe, 20, said.extend) is None:
        return None
    if os.path.exists(_APPARMOR_SWITCH) and Path(_APPARMOR_SWITCH).read_text().strip() == "1":
        return f"AppArmor blocks bubblewrap ({_APPARMOR_FIX})"
    reason = " ".join(text.output_lines(bytes(said))[-1:])
    return f"bubblewrap cannot start ({reason}); it needs unprivileged user namespaces"


def _confinement() -> Confinement | None:
    """Abstract sockets belong to the network, so sharing it shares them: the session bus may be one."""
    if (abi := confine.abi()) >= confine.SCOPE_ABI:
        return Confinement(abi)
    return Confinement(0, unix_sockets=False) if _DESKTOP_SOCKET.search(Path("/proc/net/unix").read_bytes()) else None


def _read_only(path: str) -> tuple[str, ...]:
    if path in known_paths.SYSTEM and os.path.islink(path):  # `/bin` and the like; a link costs less than a mount
        return "--symlink", os.path.realpath(path), path
    return "--ro-bind-try", path, path


def _git_mounts(request: Request) -> list[tuple[str, ...]]:
    mounts: list[tuple[str, ...]] = []
    # `git submodule update` writes each submodule's config, even when it has nothing to do.
    viewed = [request.common, *folders.submodule_repos(request.admin)]
    for git_dir in viewed:
        view, shared = git_view.make(request, git_dir)
        mounts.append(("--bind", view, git_dir))
        mounts += [("--ro-bind-try", f"{git_dir}/{name}", f"{git_dir}/{name}") for name in shared]
    return mounts + [("--ro-bind", path, path) for path in (request.admin, f"{request.tree}/.git")]


def _mounts(request: Request, granted: grants.Grants) -> list[tuple[str, ...]]:
    """Each is an option and its arguments, the last of which is the place in the sandbox."""
    writable, mounted = grants.prefixes(granted.write), grants.prefixes(granted.read + granted.write)

    def mountable(path: str) -> bool:
        # A link inside another mount is already there, and its target is granted by name.
        return not path.startswith(mounted) or os.path.realpath(path) == path

    read = [path for path in granted.read if not f"{path}/".startswith(writable)]
    mounts: list[tuple[str, ...]] = [*_PRIVATE_MOUNTS]
    if not f"{paths.home()}/".startswith(mounted):
        mounts.append(("--bind", paths.make_private(request.throwaway_home), paths.home()))
    mounts += [*map(_read_only, filter(mountable, read))]
    mounts += [("--bind-try", path, path) for path in filter(mountable, granted.write)]
    mounts += _git_mounts(request)
    settings = [file for file in tool_config.of_git(request) if os.path.dirname(file) != request.common]
    for number, file in enumerate(tool_config.withheld(request, settings + tool_config.in_place(request.env))):
        if mountable(file):
            mounts.append(("--ro-bind", tool_config.copy(request, file, f"in-place-{number}"), file))
    # A read-only mount does not stop a connection, so no grant may show crewd's socket.
    runtime = {paths.runtime(), os.path.realpath(paths.runtime())}
    mounts += [("--tmpfs", path) for path in filter(mountable, runtime) if f"{path}/".startswith(mounted)]
    # Parents first, so that a narrower mount lies on top of a wider one.
    return sorted(mounts, key=lambda mount: mount[-1].rstrip("/").count("/"))


def _linkable(request: Request, mounts: list[tuple[str, ...]]) -> list[str]:
    """The writable folders, but for any in which another mount hides or protects something."""
    writable = [mount[-1] for mount in mounts if mount[0] == "--bind-try" and os.path.isdir(mount[-1])]
    covered = [os.path.realpath(mount[-1]) for mount in mounts if mount[0] != "--bind-try"]
    covered.remove(os.path.realpath(f"{request.tree}/.git"))  # the linker refuses that name itself
    mixed = folders.ancestors(f"{path}/" for path in covered)
    return [folder for folder in writable if os.path.realpath(folder).rstrip("/") not in mixed]


def launch(request: Request) -> Launch:
    granted = grants.grants(request)
    env, mounts = grants.variables(request, granted), _mounts(request, granted)
    fence = None
    if request.fenced:
        fence, hosts_file = network.in_a_namespace(request)
        env |= network.variables(request, fence)
        if os.path.isfile("/etc/hosts"):
            mounts.append(("--ro-bind", hosts_file, os.path.realpath("/etc/hosts")))
    is_open = request.settings.sandbox.network is True
    argv = [process.program("bwrap"), *_ISOLATE, *(["--share-net"] if is_open else []), *chain(*mounts)]
    argv += ["--chdir", request.cwd, "--", *SHELL, request.command]
    confinement = _confinement() if is_open else None
    return Launch(argv, env, "/", confinement, linkable=_linkable(request, mounts), fence=fence)
