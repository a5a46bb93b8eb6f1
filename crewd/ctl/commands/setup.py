"""`setup`: one plan for the whole machine, and one yes."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from crewd.config import setup_file
from crewd.ctl import arguments as command_line
from crewd.ctl import confirm, repos, selftest, terminal
from crewd.ctl.install import service
from crewd.ctl.install.agents import AGENTS
from crewd.ctl.setup import plan as planning
from crewd.ctl.setup import view
from crewd.ctl.setup.plan import SERVICE, Plan
from crewd.messages import text
from crewd.messages.errors import CrewdError, UsageError


def setup(arguments: Namespace) -> int:
    if arguments.undo:
        return _undo(arguments)
    may_go_ahead = not arguments.dry_run and (arguments.yes or confirm.can_ask())
    if sys.stderr.isatty():
        print("Looking at your repos and their worktrees…", file=sys.stderr)
    plan = planning.make(arguments.dirs, with_service=not arguments.no_service, peek=may_go_ahead)
    if not _agreed(arguments, "Set up this machine?", view.as_json(plan), view.lines(plan)):
        return 0
    _require_self_test()
    setup_file.write(plan.setup)  # first, so that an undo knows of every install, however this ends
    said, failures = _install(plan.installs, installing=True)
    said.insert(0, "The self-test passed.")
    running = repos.tell_daemon() is not None
    if not running:
        said.append("crewd is not running. Start it with `crewctl install`, or run `crewd`.")
    said.append("`crewctl status` shows every worktree, and `crewctl setup --undo` reverses this.")
    _report(arguments, view.as_json(plan) | {"running": running}, said, failures)
    if not arguments.json:
        _offer_clean(plan, ask=running and not arguments.yes)
    return 1 if failures else 0


def _agreed(arguments: Namespace, question: str, as_json: dict[str, object], lines: list[str]) -> bool:
    """Show the plan. False for a dry run; raises if the user does not agree."""
    if not (arguments.json and arguments.yes and not arguments.dry_run):  # then it comes with the result
        terminal.report(arguments, as_json, *lines)
    if not arguments.dry_run:
        confirm.require(question, yes=arguments.yes)
    return not arguments.dry_run


def _require_self_test() -> None:
    for check in selftest.run():
        if not check.ok:
            cause = f"nothing was changed, because the self-test failed at its step `{check.name}`: {check.detail}"
            raise CrewdError(cause, "see `crewctl doctor` and `crewctl doctor --self-test`")


def _install(names: Iterable[str], *, installing: bool) -> tuple[list[str], dict[str, str]]:
    """Returns what to say, and why each failure failed. One does not stop the rest."""
    messages, failures = [], {}
    for name in names:
        try:
            if name == SERVICE:
                messages.append((service.install() if installing else service.uninstall())[1])
            else:
                messages.append(AGENTS[name].install() if installing else AGENTS[name].uninstall())
        except (CrewdError, OSError) as error:
            failures[name] = str(error)
    return messages, failures


def _report(arguments: Namespace, as_json: dict[str, object], said: list[str], failures: dict[str, str]) -> None:
    lines = [line for sentence in said for line in terminal.paragraph(sentence, indent=2)]
    terminal.report(arguments, as_json | {"messages": said, "failures": failures}, "", *lines)
    for name, cause in failures.items():
        terminal.warn(f"{view.title(name)}: {cause}")


def _offer_clean(plan: Plan, *, ask: bool) -> None:
    pile = sum(tree.cleanable for repo in plan.repos for tree in repo.worktrees)
    if not pile:
        return
    offer = f"`crewctl clean` could also clear {text.count(pile, 'worktree')}, finished or long idle, with undo."
    terminal.say("", *terminal.paragraph(offer))
    if ask and confirm.offer("See which?"):
        try:
            command_line.run(["clean"])
        except CrewdError as error:  # a no to `clean` is no failure of the setup
            terminal.warn(f"clean: {error}")


def _undo(arguments: Namespace) -> int:
    if arguments.dirs:
        raise UsageError("--undo takes no folder", "`crewctl remove PATH` stops watching one repo")
    if not setup_file.exists():
        terminal.report(arguments, {"uninstalls": []}, "This machine has not been set up, so there is nothing to undo.")
        return 0
    installed = setup_file.read().installed
    names = [name for name in installed if name in AGENTS or (name == SERVICE and not arguments.no_service)]
    changes = [f"delete {terminal.short(setup_file.file())}", *(f"uninstall {view.title(name)}" for name in names)]
    lines = ["The undo will", *(f"  - {change}" for change in changes), "Worktrees, the trash and added repos stay."]
    if not _agreed(arguments, "Undo the setup?", {"uninstalls": names}, lines):
        return 0
    messages, failures = _install(names, installing=False)
    if failures:  # everything is turned off, but the next undo must still know of these
        setup_file.write(setup_file.Setup(installed=tuple(failures)))
    else:
        setup_file.delete()
    repos.tell_daemon()
    _report(arguments, {"uninstalls": names}, [*messages, "What setup turned on is off."], failures)
    return 1 if failures else 0
