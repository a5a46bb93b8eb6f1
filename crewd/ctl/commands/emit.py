"""`emit`."""

from argparse import Namespace

from crewd.ctl import agent_events


def emit(arguments: Namespace) -> int:
    return agent_events.emit(arguments.json)
