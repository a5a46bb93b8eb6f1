"""`trust` and `untrust`: whether a repo's own conditional hooks may run."""

import os
from argparse import Namespace

from crewd.conditional_hooks import format
from crewd.config import added, load
from crewd.config.trust import digest
from crewd.ctl import repos, terminal
from crewd.ctl.terminal import short
from crewd.files import documents
from crewd.messages.errors import CrewdError


def trust(arguments: Namespace) -> None:
    entry = added.find(repos.named(arguments.path or "."))
    file = os.path.join(entry.path, load.load().settings.conditional_hooks.project_file)
    if arguments.name == "trust":
        content = documents.read_bytes(file)
        if content is None:
            raise CrewdError(f"there is no {file} to trust")
        entry.trusted_hooks, lines = digest(content), _describe(content, file)
    else:
        entry.trusted_hooks, lines = "", [f"No longer trusting {short(file)}."]
    added.save(entry)
    repos.tell_daemon()
    terminal.report(arguments, {"repo": entry.path, "file": file, "trusted": bool(entry.trusted_hooks)}, *lines)


def _describe(content: bytes, file: str) -> list[str]:
    hooks, warnings = format.parse(content, file)
    lines = [f"Trusting {short(file)} as it is now. These run on the host:"]
    for name, hook in hooks.items():
        lines.append(f"  {name}: {hook.definition.run.command if hook.definition.enabled else 'disabled'}")
    return lines + [f"warning: {warning}" for warning in warnings]
