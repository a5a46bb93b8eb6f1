"""`trust` and `untrust`: whether a repo's own conditional hooks may run."""

import os
from argparse import Namespace

from crewd.config import added, load
from crewd.config import trust as trusting
from crewd.ctl import repos, terminal
from crewd.ctl.terminal import short
from crewd.files import documents
from crewd.messages.errors import CrewdError


def trust(arguments: Namespace) -> None:
    entry = added.find(repos.named(arguments.path or "."))
    file = os.path.join(entry.path, load.load().settings.conditional_hooks.project_file)
    entry.trusted_hooks, lines = "", [f"No longer trusting {short(file)}."]
    if arguments.name == "trust":
        from crewd.conditional_hooks import format

        if (content := documents.read_bytes(file)) is None:
            raise CrewdError(f"there is no {file} to trust")
        hooks, warnings = format.parse(content, file)
        entry.trusted_hooks = trusting.digest(content)
        lines = [f"Trusting {short(file)} as it is now. These run on the host:"]
        lines += (
            f"  {name}: {hook.definition.run.command if hook.definition.enabled else 'disabled'}"
            for name, hook in hooks.items()
        )
        lines += (f"warning: {warning}" for warning in warnings)
    added.save(entry)
    repos.tell_daemon()
    terminal.report(arguments, {"repo": entry.path, "file": file, "trusted": bool(entry.trusted_hooks)}, *lines)
