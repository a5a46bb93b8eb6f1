"""What an installed crewd consists of: its templates, and the commands that start it."""

import os
import sys
from pathlib import Path

import crewd
from crewd.files import paths

_PACKAGE = Path(crewd.__file__).parent


def template(relative: str) -> bytes:
    """A wheel has the templates inside the package, and a checkout has them beside it."""
    return ((_PACKAGE if (_PACKAGE / relative).exists() else _PACKAGE.parent) / relative).read_bytes()


def command(name: str) -> list[str]:
    """By absolute path, since neither a service nor an agent has the user's PATH."""
    script = os.path.join(os.path.dirname(sys.executable), name)
    if os.access(script, os.X_OK):
        return [script]
    # -P: an agent's working directory must not supply modules.
    return [sys.executable, "-P", "-m", "crewd" if name == "crewd" else "crewd.ctl"]


def whereabouts() -> dict[str, str]:
    """The environment in which those commands find the same socket as this one does."""
    return {"CREWD_HOME": os.path.dirname(paths.runtime())} if os.environ.get("CREWD_HOME") else {}
