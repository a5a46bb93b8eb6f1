"""`reload`: read the settings again."""

from argparse import Namespace

from crewd.ctl import client, terminal
from crewd.messages import text


def reload(arguments: Namespace) -> None:
    result = client.call("reload")
    terminal.report(arguments, result, f"Settings reloaded: {text.count(len(result['repos']), 'repo')}.")
