"""The real Codex, Gemini CLI, Copilot CLI and OpenCode."""

import json
import re
import shutil
import subprocess

import pytest

from tests.agents.conftest import OFFLINE, URL
from tests.lab import eventually, read, write

pytestmark = pytest.mark.agents
COPIED = "crewd: copied .env from the main checkout."
PROVIDER = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{URL}/v1"}, "models": {"mock": {}}}
SETTINGS = {
    "codex": (
        ".codex/config.toml",
        f'model = "mock"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\nbase_url = "{URL}/v1"\n',
    ),
    "gemini": (
        ".gemini/settings.json",
        '{"security": {"auth": {"selectedType": "gemini-api-key"}}, /* ! */ "experimental": {"worktrees": true}}',
    ),
    "copilot": (".copilot/settings.json", "{}"),
    "opencode": (".config/opencode/opencode.json", json.dumps({"model": "mock/mock", "provider": {"mock": PROVIDER}})),
}


@pytest.fixture
def agent(lab, need, converse):
    """Installs crewd in an agent. Its preparation lasts until well after the agent has called its hook."""

    def install(name):
        need(shutil.which(name), f"{name} on PATH")
        write(lab.home / SETTINGS[name][0], SETTINGS[name][1])
        write(lab.repo / ".env")
        lab.repo_hook(f"until grep -qsa 'hoo[k].{name}' /proc/*/cmdline; do sleep .1; done; sleep 2; touch ready.out")
        lab.start('manage = "agents"')
        said = lab.ctl("install", name).stdout

        def run(*arguments, **options):
            return converse(name, *arguments, turns={"the-task": []}, **options)[0]

        return run, said

    return install


def trust_codex_hook(lab):
    """What Codex's own /hooks screen does, with the key and digest that Codex itself gives."""
    server = lab.spawn(*OFFLINE, "codex", "app-server", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}
    for message in hello, {"method": "initialized"}, {"id": 2, "method": "hooks/list", "params": {}}:
        print(json.dumps(message), file=server.stdin, flush=True)
    listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    server.communicate()
    [hook] = listed["result"]["data"][0]["hooks"]
    assert hook["trustStatus"] == "untrusted"
    file = lab.home / ".codex/config.toml"
    write(file, read(file) + f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


def why(pattern):
    return ["sh", "-c", f"crewctl why --json {pattern}"]


def holders(request):
    return [reason["detail"] for reason in json.loads(request["meanwhile"])["gc"]["reasons"]]


def test_codex_waits_once_trusted_and_keeps_its_worktree(lab, agent):
    codex, said = agent("codex")
    assert "until you trust it" in said
    trust_codex_hook(lab)
    assert "Codex now waits" in lab.ctl("install", "codex").stdout
    trees = f"{lab.home}/.codex/worktrees/*/repo"
    request = codex("exec", "--worktree", "the-task", watch=f"{trees}/ready.out", meanwhile=why(trees))
    assert request["files"] and COPIED in json.dumps(request["messages"])
    assert any(holder.startswith("a Codex session") for holder in holders(request))


def test_copilot_waits_and_keeps_its_worktree(lab, agent):
    copilot, _ = agent("copilot")
    tree = lab.home / "dev/repo.worktrees/w"
    request = copilot("-p", "the-task", "--worktree", "w", watch=f"{tree}/ready.out", meanwhile=why(tree))
    assert request["files"] and COPIED in json.dumps(request["messages"])
    assert any(holder.startswith("a Copilot session") for holder in holders(request))


def test_gemini_waits(lab, agent):
    gemini, _ = agent("gemini")
    ready = f"{lab.repo}/.gemini/worktrees/w/ready.out"
    request = gemini("-m", "gemini-2.5-flash", "-p", "the-task", "--worktree", "w", watch=ready)
    assert request["files"] and COPIED in json.dumps(request["messages"])


def test_opencode_waits(lab, agent):
    opencode, _ = agent("opencode")
    tree = lab.create(root=lab.home / ".local/share/opencode/worktree/id")
    request = opencode("run", "the-task", cwd=tree, watch=f"{tree}/ready.out")
    assert request["files"] and COPIED in json.dumps(request["messages"])


def collected(lab, tree):
    lab.ctl("done", tree)
    assert not tree.exists()


def test_a_resumed_codex_thread_gets_its_worktree_back(lab, agent):
    codex, _ = agent("codex")
    trust_codex_hook(lab)
    codex("exec", "--worktree", "the-task")
    [tree] = lab.home.glob(".codex/worktrees/*/repo")
    collected(lab, tree)
    codex("exec", "resume", "--last", "--all", "the-task")
    assert eventually(lambda: (tree / "lines").exists())


def test_a_resumed_copilot_session_is_told_how_to_get_its_worktree_back(lab, agent):
    copilot, _ = agent("copilot")
    copilot("-p", "the-task", "--worktree", "w")
    collected(lab, tree := lab.home / "dev/repo.worktrees/w")
    [session] = lab.home.glob(".copilot/session-state/*/workspace.yaml")
    request = copilot("-p", "the-task", f"--resume={session.parent.name}")
    assert f"`crewctl restore {tree}` brings it back" in json.dumps(request["messages"])


def test_a_resumed_opencode_session_gets_its_worktree_back(lab, agent, converse):
    opencode, _ = agent("opencode")
    tree = lab.create(root=lab.home / ".local/share/opencode/worktree/id")
    opencode("run", "the-task", cwd=tree)
    session = re.search(
        r"ses_\w+", lab.run(*OFFLINE, "opencode", "session", "list", env={"npm_config_offline": "true"}).stdout
    )[0]
    collected(lab, tree)
    # From another folder, `opencode run` never notices the reply, so it is ended once it has asked.
    asked = f"test -s {lab.top}/requests.jsonl"
    script = f"opencode run -s {session} the-task & until {asked} || ! kill -0 $!; do sleep .1; done; kill $!"
    [request] = converse("sh", "-c", script, turns={"the-task": []}, watch=f"{tree}/lines")
    assert request["files"] and "had been collected, and is restored" in json.dumps(request["messages"])
