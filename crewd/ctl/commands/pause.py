"""`pause` and `resume`."""

from argparse import Namespace

from crewd.ctl import client, terminal


def pause(arguments: Namespace) -> None:
    result = client.call("pause", paused=arguments.name == "pause")
    paused = "Paused: nothing is prepared, fetched or collected until `crewctl resume`."
    terminal.report(arguments, result, paused if result["paused"] else "Resumed.")
