"""Agent Safehouse, on macOS. Its own policy suits an agent; a last profile takes that back and adds the grants."""

import os
import shlex
import shutil
from typing import Final

from crewd.files import documents
from crewd.processes import process
from crewd.processes.process import SHELL, Launch
from crewd.runners import seatbelt_rules
from crewd.runners.request import Request
from crewd.runners.seatbelt_rules import READ, RESOLVER_SOCKET

FILES: Final = "grants"
LEAVES_NETWORK_OPEN = False
# Each has a filter, since a rule with none does not override Safehouse's own. An app that `open` starts is unconfined.
_TAKE_BACK = f"""(deny {READ} file-write* (subpath "/"))
(deny network-outbound (remote ip) {RESOLVER_SOCKET})
(deny network-bind network-inbound (local ip))
(deny mach-lookup (global-name-regex #"."))
(deny lsopen)
"""
_LOAD_VARIABLES = '. "$0" && /bin/rm "$0" && exec "$@"'


def obstacle() -> str | None:
    if shutil.which("safehouse"):
        return None
    return "Safehouse is not installed (`brew install eugene1g/safehouse/agent-safehouse`)"


def launch(request: Request) -> Launch:
    profile, env, fence = seatbelt_rules.prepare(request, _TAKE_BACK)
    # Safehouse puts the variables that it passes on the command line of `env -i`, so they go by file instead.
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items() if name.isidentifier())
    documents.write_whole(variables := f"{request.scratch}/variables", os.fsencode(exports), durable=False)
    argv = [
        process.program("safehouse"),
        # With a workdir it would grant the other worktrees, and obey a `.safehouse` file that the user once trusted.
        "--workdir=",
        f"--append-profile={profile}",
        "--",
        *(*SHELL, _LOAD_VARIABLES, variables),
        *(*SHELL, request.command),
    ]
    # Safehouse itself runs unconfined, so it gets none of the folders that the hook can write.
    own = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | {"TMPDIR": request.private}
    return Launch(argv, own, request.cwd, mend=request.admin, fence=fence)
