"""Where crewd keeps things. On the client's hot path, so it imports next to nothing."""

import os
import sys


def insist_on_utf8() -> None:
    """Start again in UTF-8 mode under any other locale: the daemon, its clients and its files must agree on names."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def settle_in() -> None:
    """For the daemon, before it has threads. It must not keep the worktree that it was started in busy."""
    if os.environ.get("CREWD_HOME"):
        os.environ["CREWD_HOME"] = os.path.dirname(runtime())  # it may be relative
    os.chdir("/")
    try:
        os.chmod(make_private(state()), os.stat(state()).st_mode & 0o700)
    except OSError:
        return  # whatever needs the folder reports that


def home() -> str:
    return os.path.expanduser("~")


def xdg(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.join(home(), default)


def _crewd_home(*parts: str) -> str:
    value = os.environ.get("CREWD_HOME")
    return os.path.join(os.path.abspath(os.path.expanduser(value)), *parts) if value else ""


def config(*parts: str) -> str:
    return os.path.join(_crewd_home() or os.path.join(xdg("XDG_CONFIG_HOME", ".config"), "crewd"), *parts)


def state(*parts: str) -> str:
    return os.path.join(_crewd_home("state") or os.path.join(xdg("XDG_STATE_HOME", ".local/state"), "crewd"), *parts)


def runtime(*parts: str) -> str:
    # No XDG variable counts here: shells, cron and service managers disagree about them.
    return os.path.join(_crewd_home("run") or os.path.join(home(), ".local/state/crewd/run"), *parts)


def claude(*parts: str) -> str:
    return os.path.join(xdg("CLAUDE_CONFIG_DIR", ".claude"), *parts)


def event_log() -> str:
    return state("logs", "crewd.log")


def hook_log(worktree_path: str) -> str:
    return state("logs", "hooks", f"{slug(worktree_path)}.log")


def digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def slug(path: str) -> str:
    """A file name for `path` that people can recognise and that no other path gets."""
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in os.path.basename(path))
    return f"{name.strip('-')[:40] or 'repo'}-{digest(path)}"


def real(path: str) -> str:
    """`os.path.realpath`, with each name spelt as it is on the disk.

    macOS takes `~/Dev` for `~/dev`, and an accent in either Unicode form, but crewd compares paths as text.
    """
    found = "/"
    for name in os.path.realpath(path).split("/")[1:]:
        found = os.path.join(found, _spelling(found, name))
    return found


def _spelling(folder: str, name: str) -> str:
    if name.isascii() and (name == name.swapcase() or not os.path.lexists(os.path.join(folder, name.swapcase()))):
        return name  # no other spelling leads to it
    try:
        os.lstat(os.path.join(folder, name))
        names = os.listdir(folder)
    except OSError:
        return name
    if name in names:
        return name
    import unicodedata

    wanted = unicodedata.normalize("NFD", name).casefold()
    return next((other for other in names if unicodedata.normalize("NFD", other).casefold() == wanted), name)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def make_private(folder: str) -> str:
    """Create `folder` and any missing parents, readable by this user alone."""
    if not os.path.isdir(folder):
        make_private(os.path.dirname(folder))
        os.makedirs(folder, 0o700, exist_ok=True)
    return folder
