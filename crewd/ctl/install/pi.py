"""The extension that forwards Pi's tool events to `crewctl emit`."""

import json
import os

from crewd.ctl.install import shipped
from crewd.ctl.terminal import short
from crewd.files import documents, paths

_PLACEHOLDER = b'{ argv: ["crewctl"], env: {} }'


def file() -> str:
    agent = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or f"{paths.home()}/.pi/agent")
    return os.path.join(agent, "extensions", "crewd.ts")


def install() -> tuple[str, str]:
    crewctl = json.dumps({"argv": shipped.command("crewctl"), "env": shipped.whereabouts()})
    source = shipped.template("ctl/install/pi-extension.ts").replace(_PLACEHOLDER, crewctl.encode())
    documents.write_whole(file(), source, mode=0o644)
    return file(), f"Pi now sends its tool events to crewd. The extension is {short(file())}."


def uninstall() -> tuple[str, str]:
    if not os.path.lexists(file()):
        return file(), "The Pi extension is not installed."
    os.unlink(file())
    return file(), f"Removed {short(file())}."
