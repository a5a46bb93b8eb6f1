"""`hook`, as reached through the argument parser."""

from argparse import Namespace

from crewd.ctl import agent_events


def hook(arguments: Namespace) -> int:
    if arguments.timeout is None:
        return agent_events.hook(arguments.agent)
    return agent_events.hook(arguments.agent, arguments.timeout)
