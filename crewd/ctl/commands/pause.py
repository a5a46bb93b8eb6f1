"""`pause` and `resume`."""

from argparse import Namespace

from crewd.ctl import client, terminal


def pause(arguments: Namespace) -> None:
    result = client.call("pause", paused=arguments.name == "pause")
    words = (
        "Paused: nothing is prepared, fetched or collected until `crewctl resume`." if result["paused"] else "Resumed."
    )
    terminal.report(arguments, result, words)
