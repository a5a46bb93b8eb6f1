"""The base is what is true now, and fetching it never nags."""

import os
import threading
import time

import pytest

from crewd.git import base, fetch, locate, verdicts
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from tests.lab import read, write

SQUASH = "git merge -q --squash origin/w; git commit -qm squash; git push -q origin HEAD :w"
REWIND = "git push -qf origin HEAD^:main"


class Clone:
    def __init__(self, lab):
        self.repo = locate.repo_at(str(lab.repo))
        lab.commit(lab.create(), {"a": "1\n"})
        lab.git("push", "-q", "origin", "w")
        self.tip = lab.git("rev-parse", "w")

    def base(self):
        with reading(self.repo) as reader:
            return base.find(self.repo, reader, "")

    def fetch(self, timeout=30, **options):
        return fetch.refresh(self.repo, self.base(), timeout, threading.Event(), **options)

    def landed(self, since=None):
        return not verdicts.unlanded(self.repo, "", {self.tip}, since)


@pytest.fixture
def clone(lab, monkeypatch):
    for name in "HOME", "CREWD_HOME":
        monkeypatch.setenv(name, lab.env[name])
    return Clone(lab)


@pytest.mark.parametrize("learner", ["crewd", "the main checkout", "a worktree"])
def test_a_copy_does_not_outlive_a_force_push(lab, clone, learner):
    lab.elsewhere(SQUASH)
    assert clone.fetch() == fetch.Outcome([], [], clone.base()) and clone.landed()
    lab.elsewhere(REWIND)
    if learner == "crewd":
        clone.fetch()
    else:
        lab.git("fetch", "-q", cwd=lab.repo / ".claude/worktrees/w" if learner == "a worktree" else None)
    assert not clone.landed()


def test_nor_does_the_remote_tracking_branch(lab, clone):
    lab.elsewhere(SQUASH)
    lab.git("fetch", "-q")
    lab.elsewhere(REWIND)
    assert clone.landed()
    clone.fetch()
    assert not clone.landed() and clone.base().tracked


def test_a_users_fetch_from_before_the_clock_was_set_back_is_not_newer(lab, clone):
    lab.git("fetch", "-q")
    os.utime(lab.repo / ".git/FETCH_HEAD", (time.time() + 86400,) * 2)
    lab.elsewhere(SQUASH)
    clone.fetch()
    assert clone.landed()
    lab.elsewhere(REWIND)
    lab.git("fetch", "-q")
    assert not clone.landed()


def test_a_fetch_of_another_branch_is_no_news_of_the_base(lab, clone):
    lab.git("push", "-q", "origin", "main:other")
    lab.elsewhere(SQUASH)
    clone.fetch()
    lab.git("fetch", "-q", "origin", "other")
    assert clone.landed()


def test_a_new_default_branch_is_followed_and_the_users_choice_is_kept(lab, clone):
    lab.git("push", "-q", "origin", "main:develop", "main:mine")
    clone.fetch()
    lab.git("symbolic-ref", "HEAD", "refs/heads/develop", cwd=lab.origin)
    lab.elsewhere(SQUASH)
    for _ in range(2):
        clone.fetch()
        assert clone.base().branches == {"develop"} and clone.landed()
    lab.git("remote", "set-head", "origin", "mine")
    assert clone.base().label == "origin/mine"
    clone.fetch()
    assert clone.base().label == "origin/mine" and clone.base().branches == {"mine", "develop"}


def test_a_copy_from_the_first_release_counts_only_once_it_is_fetched_again(lab, clone):
    lab.git("update-ref", f"{base.COPIES}/origin/main", "w")
    lab.git("symbolic-ref", f"{base.COPIES}/origin/HEAD", f"{base.COPIES}/origin/main")
    assert not clone.landed()
    lab.elsewhere(SQUASH)
    clone.fetch()
    assert clone.landed()


@pytest.mark.parametrize("name", ["develop", "release/2", "3.x"])
def test_the_checkouts_branch_is_no_base_beside_a_long_lived_one(lab, clone, name):
    lab.sh(f"git remote remove origin; git branch -m {name}; git switch -qc release-validation")
    assert clone.base().label == name
    lab.git("branch", "-D", name)
    assert clone.base().label == "release-validation"


def test_what_cannot_be_undone_needs_fresh_evidence(lab, clone):
    lab.elsewhere(SQUASH)
    clone.fetch()
    for confirm in clone.fetch, lambda: lab.git("fetch", "-q"):
        removed_at = time.time()
        with pytest.raises(CrewdError, match="waits for a fetch"):
            clone.landed(removed_at)
        confirm()
        assert clone.landed(removed_at)
    lab.git("merge", "-q", "origin/main")
    assert clone.landed(time.time())


def test_a_peek_moves_no_ref_and_is_not_remembered(lab, clone):
    lab.elsewhere(SQUASH)
    refs, before = lab.git("for-each-ref"), clone.base()
    peeked = fetch.peek(clone.repo, before, 30, threading.Event())
    assert lab.git("rev-parse", "main", cwd=lab.origin) in peeked.commits
    assert lab.git("rev-list", *peeked.commits)
    assert (lab.git("for-each-ref"), clone.base()) == (refs, before)


@pytest.fixture
def ssh(lab, clone):
    """Puts a script in ssh's place. It connects to nothing, and returns how often it has been run."""
    lab.git("remote", "set-url", "origin", f"git@forge.invalid:{lab.origin}")
    lab.git("config", "core.sshCommand", lab.top / "ssh")

    def behave(script='for last; do :; done; exec sh -c "$last"'):
        write(lab.top / "ssh", f"#!/bin/sh\necho >>{lab.top}/calls\n{script}\n").chmod(0o755)
        return len(read(lab.top / "calls"))

    return behave


@pytest.mark.parametrize(
    "agent", ["echo 'sign_and_send_pubkey: signing failed: agent refused operation' >&2; exit 255", "exec sleep 60"]
)
def test_an_unwilling_ssh_agent_is_asked_again_only_on_request(lab, clone, ssh, agent):
    ssh(agent)
    outcome = clone.fetch(timeout=2)
    assert not outcome.failures and "SSH agent" in outcome.notes[0]
    calls = ssh()
    lab.elsewhere(SQUASH)
    assert clone.fetch() == outcome and ssh() == calls and not clone.landed()
    assert clone.fetch(asked=True) == fetch.Outcome([], [], clone.base()) and clone.landed()


def test_a_long_download_is_not_blamed_on_the_agent(lab, clone, ssh):
    lab.elsewhere(SQUASH)
    lab.git("config", "--global", "uploadpack.packObjectsHook", "sleep 60;")
    ssh()
    outcome = clone.fetch(timeout=2)
    [failure] = outcome.failures  # git may add its own last words
    assert failure.startswith("origin: git fetch timed out after 2s") and not outcome.notes


def test_a_routine_fetch_connects_once(lab, clone, ssh):
    lab.git("config", "ssh.variant", "ssh")
    ssh()
    clone.fetch()
    calls = ssh()
    lab.elsewhere(SQUASH)
    clone.fetch()
    assert clone.landed() and ssh() == calls + 1


def test_a_dead_network_is_not_blamed_on_the_agent(clone, ssh):
    ssh("echo 'ssh: connect to host forge.invalid port 22: Operation timed out' >&2; exec sleep 60")
    outcome = clone.fetch(timeout=1)
    assert outcome.failures and not outcome.notes
