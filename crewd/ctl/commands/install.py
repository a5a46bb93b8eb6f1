"""`install` and `uninstall`."""

from argparse import Namespace

from crewd.ctl import terminal
from crewd.ctl.install import claude, pi, service


def install(arguments: Namespace) -> None:
    installers = {"service": service.install, "claude": claude.install, "pi": pi.install}
    uninstallers = {"service": service.uninstall, "claude": claude.uninstall, "pi": pi.uninstall}
    installing = arguments.name == "install"
    file, message = (installers if installing else uninstallers)[arguments.what]()
    terminal.report(arguments, {"what": arguments.what, "installed": installing, "file": file}, message)
