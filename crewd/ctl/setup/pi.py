"""The extension that forwards Pi's tool events to `crewctl emit`."""

import contextlib
import json
import os

from crewd import documents, paths
from crewd.ctl.setup import shipped
from crewd.ctl.terminal import short


def file() -> str:
    agent = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or f"{paths.home()}/.pi/agent")
    return os.path.join(agent, "extensions", "crewd.ts")


def install() -> tuple[str, str]:
    source = shipped.template("ctl/setup/pi-extension.ts").decode()
    documents.write_whole(
        file(), source.replace('["crewctl"]', json.dumps(shipped.command("crewctl"))).encode(), mode=0o644
    )
    return file(), f"Pi now sends its tool events to crewd. The extension is {short(file())}."


def uninstall() -> tuple[str, str]:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(file())
    return file(), f"Removed {short(file())}."
