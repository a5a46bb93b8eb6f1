"""`install` and `uninstall`."""

from argparse import Namespace

from crewd.ctl import terminal
from crewd.ctl.install import agents, service


def install(arguments: Namespace) -> None:
    installing = arguments.name == "install"
    if arguments.what == "service":
        file, message = service.install() if installing else service.uninstall()
    else:
        agent = agents.AGENTS[arguments.what]
        file, message = agent.hooks.file(), agent.install() if installing else agent.uninstall()
    terminal.report(arguments, {"what": arguments.what, "installed": installing, "file": file}, message)
