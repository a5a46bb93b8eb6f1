import json
import shutil
import sys

import pytest

from tests.agents import mock_api
from tests.lab import read, write

URL = f"http://127.0.0.1:{mock_api.PORT}"
OFFLINE = "bwrap", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"


@pytest.fixture
def converse(lab, need):
    """Run a real client where it can reach nothing but the mock. Returns the requests that the mock received."""
    need(shutil.which("bwrap"), "bubblewrap, for a network namespace")
    write(lab.home / ".pi/agent/models.json", json.dumps({"providers": {"anthropic": {"baseUrl": URL}}}))
    env = {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "PI_OFFLINE": "1",
        "GOOGLE_GEMINI_BASE_URL": URL,
        "GEMINI_API_KEY": "made-up",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
        "COPILOT_MODEL": "mock",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "npm_config_offline": "true",  # or OpenCode retries a download for over a minute
    }

    def run(*command, turns, cwd=None, watch=f"{lab.repo}/.claude/worktrees/*/prepared.out", meanwhile=()):
        script = write(lab.top / "script.json", json.dumps({"turns": turns, "watch": watch, "meanwhile": meanwhile}))
        log = write(lab.top / "requests.jsonl", "")
        # Without CREWD_HOME, since what `crewctl install` wrote must find the daemon by itself.
        client = ["env", "-u", "CREWD_HOME", *command]
        done = lab.run(*OFFLINE, sys.executable, mock_api.__file__, script, log, *client, env=env, cwd=cwd)
        print(done.stdout, done.stderr)
        return [json.loads(line) for line in read(log).splitlines()]

    return run
