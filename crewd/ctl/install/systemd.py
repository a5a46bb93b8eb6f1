"""The service as a systemd user unit."""

import os
import shutil
import string

from crewd.ctl.install import shipped
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.processes import process

UNIT = "crewd.service"


def _systemctl(*args: str, check: bool = True) -> str:
    done = process.run([process.program("systemctl"), "--user", *args], timeout=120)
    if check and done.returncode:
        hint = "see `journalctl --user -u crewd`; where there is no systemd user session, run `crewd` yourself"
        raise CrewdError(f"systemctl --user {args[0]} failed: {' '.join(text.output_lines(done.stderr))}", hint)
    return os.fsdecode(done.stdout).strip()


def _show(name: str) -> str:
    """One of the unit's properties; empty where there is no manager to ask."""
    return _systemctl("show", f"--property={name}", "--value", UNIT, check=False) if shutil.which("systemctl") else ""


def file() -> str:
    """Where the unit already is, since the shell that installed it may have had another XDG_CONFIG_HOME."""
    loaded = os.path.realpath(_show("FragmentPath"))
    if os.path.isfile(loaded) and os.stat(loaded).st_uid == os.getuid():
        return loaded
    return os.path.join(paths.xdg("XDG_CONFIG_HOME", ".config"), "systemd/user", UNIT)


def pid() -> int | None:
    shown = _show("MainPID")
    return int(shown) or None if shown.isdigit() else None


def _quote(word: str) -> str:
    """One word of a unit file, with nothing in it for systemd to expand."""
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return '"' + "".join(plain).replace("%", "%%") + '"'


def render(command: list[str], env: dict[str, str]) -> str:
    # Through the shell's exec, because systemd refuses a program whose own path has quotes or backslashes.
    words = ["/bin/sh", "-c", 'exec "$@"', "crewd", *command]
    return string.Template(shipped.template(f"systemd/{UNIT}").decode()).substitute(
        command=" ".join(_quote(word).replace("$", "$$") for word in words),
        environment="\n".join(f"Environment={_quote(f'{name}={value}')}" for name, value in sorted(env.items())),
    )


def install(command: list[str], env: dict[str, str]) -> None:
    _systemctl("show", "--property=Version")  # with no manager to talk to, leave nothing behind
    unit = file()
    # Spelt out even when they are the defaults, since the manager's own environment may say otherwise.
    homes = {"XDG_CONFIG_HOME": ".config", "XDG_STATE_HOME": ".local/state"}
    env = env | {name: paths.xdg(name, default) for name, default in homes.items()}
    documents.write_whole(unit, render(command, env).encode(), mode=0o644)
    # By path: the manager may not share the shell's XDG_CONFIG_HOME, and then links the unit in.
    _systemctl("enable", unit)
    _systemctl("daemon-reload")
    _systemctl("reset-failed", UNIT, check=False)
    _systemctl("restart", UNIT)


def uninstall() -> None:
    unit = file()  # before `disable` removes the link to it
    _systemctl("stop", UNIT, check=False)
    _systemctl("disable", UNIT)
    os.unlink(unit)
    _systemctl("daemon-reload")
