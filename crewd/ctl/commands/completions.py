"""`completions`: print a shell's completion script."""

from argparse import Namespace

import shtab

from crewd.ctl.arguments import parser


def completions(arguments: Namespace) -> None:
    print(shtab.complete(parser(), arguments.shell))
