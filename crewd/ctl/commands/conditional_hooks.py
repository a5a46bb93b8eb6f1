"""`conditional-hooks`: show those in force."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import short


def conditional_hooks(arguments: Namespace) -> None:
    result = client.call("conditional_hooks", path=naming.absolute(arguments.path))
    terminal.report(
        arguments,
        result,
        *(f"{source['label']:<9} {source['status']:<10} {short(source['path'])}" for source in result["sources"]),
        *(f"{kind:<9} {', '.join(result[kind]) or 'none'}" for kind in ("active", "disabled")),
        *(f"warning: {warning}" for warning in result["warnings"]),
    )
