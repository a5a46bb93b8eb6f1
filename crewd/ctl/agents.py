"""`hook` and `emit`, as reached through the argument parser."""

from argparse import Namespace

from crewd.ctl import agent_events


def hook(arguments: Namespace) -> int:
    return agent_events.claude() if arguments.timeout is None else agent_events.claude(arguments.timeout)


def emit(arguments: Namespace) -> int:
    return agent_events.emit(arguments.json)
