"""`conditional-hooks`: show those in force."""

from argparse import Namespace

from crewd.ctl import client, naming, table, terminal


def conditional_hooks(arguments: Namespace) -> None:
    result = client.call("conditional_hooks", path=naming.absolute(arguments.path))
    rows = [[source["label"], source["status"], terminal.short(source["path"])] for source in result["sources"]]
    lines = table.lines(("SOURCE", "STATUS", "FILE"), rows)
    lines += terminal.paragraph(", ".join(result["active"]) or "none", "active    ")
    lines += terminal.paragraph(", ".join(result["disabled"]) or "none", "disabled  ")
    for warning in result["warnings"]:
        lines += terminal.paragraph(f"warning: {warning}", indent=2)
    terminal.report(arguments, result, *lines)
