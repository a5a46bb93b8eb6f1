"""Merge verdicts on hard histories, with no daemon."""

import time

import pytest
from msgspec import structs

from crewd.git import base, content, history, locate, registry
from crewd.git.reader import reading
from crewd.git.verdicts import Verdicts

# `w` runs a command in the worktree and commits; `m` does so on the base.
PRELUDE = """
W=.claude/worktrees/w
save() { git add -A; git commit -q --allow-empty -m "${2:-$1 $(git rev-parse HEAD)}"; }
w() { (cd $W; eval "$1"; save work "$2"); }
m() { eval "$1"; save trunk "$2"; }
inw() { git -C $W "$@"; }
squash() { git merge -q --squash "${1:-w}"; save squash "$2"; }
sub() { sed "s/^$1\\$/$2/" "${3:-lines}" > edited; mv edited "${3:-lines}"; }
later() { export GIT_COMMITTER_DATE="$(($(date +%s) + $1)) +0000"; }
anew() { git worktree remove $W; git worktree add -q "$@"; }
"""
PARENT = "git switch -qc p; m 'echo 1 >a'; git switch -q main"
REQUEST = f"{PARENT}; git push -q origin p:refs/pull/1/head; git branch -qD p; git fetch -q origin pull/1/head:pr"
MERGED = {
    "one commit": ("w 'echo 1 >a'; squash", "squash"),
    "several commits": ("w 'echo 1 >a'; w 'echo 2 >>a; echo 1 >b'; squash", "squash"),
    "merge commit": ("w 'echo 1 >a'; git merge -q --no-ff w", "merge"),
    "fast-forward": ("w 'echo 1 >a'; git merge -q --ff-only w; m 'echo 1 >z'", "fast-forward"),
    "rebase": ("w 'echo 1 >a'; w 'echo 1 >b'; m 'echo 1 >z'; git cherry-pick main..w", "rebase"),
    "rebased, then fast-forward": ("w 'echo 1 >a'; m 'echo 1 >z'; inw rebase -q main; git merge -q w", "fast-forward"),
    "lines rewritten since": ("w 'sub 10 ten'; w 'echo 1 >a'; m 'sub 8 eight'; squash; m 'sub ten TEN'", "squash"),
    "reverted on the base": ("w 'echo 1 >a'; squash; git revert HEAD", "squash"),
    "picked with edits between": (
        "w 'sub 5 five'; w 'sub 20 twenty'; m :; git cherry-pick w^; m 'sub five V'; git cherry-pick w",
        "rebase",
    ),
    "through another branch": (
        "w 'echo 1 >a'; w 'echo 2 >a'; git switch -qc rc; squash; m 'echo 3 >a'; git switch -q main; "
        "git merge --no-ff rc",
        "squash",
    ),
    "binary, mode and link": (
        r"""w 'printf "\0\1" >bin; chmod +x lines; ln -s a l'; m 'sub 2 two'; squash""",
        "squash",
    ),
    "renamed here, edited there": ("w 'git mv lines moved; sub 3 three moved'; m 'sub 20 twenty'; squash", "squash"),
    "edited here, renamed there": ("w 'sub 3 three'; m 'git mv lines moved; sub 20 twenty moved'; squash", "squash"),
    "added to a folder that moved": (
        "m 'mkdir d; seq 9 >d/f'; inw merge -q main; w 'echo 1 >d/new'; m 'git mv d e'; "
        "git -c merge.directoryRenames=true merge --squash w; save squash",
        "squash",
    ),
    "deletion": ("w 'rm lines'; m 'echo 1 >z'; squash", "squash"),
    "scaffolding dropped before the merge": ("w 'echo 1 >a; echo 1 >debug'; w 'rm debug'; squash", "squash"),
    "a dropped change made anew later": (
        "w 'echo 1 >a; sub 3 three'; w 'sub three 3'; later 10; squash; later 20; m 'sub 3 three'",
        "squash",
    ),
    "base merged in before": ("w 'sub 3 three'; m 'sub 20 twenty'; inw merge -q main; w 'echo 1 >a'; squash", "squash"),
    "base merged in after": ("w 'echo 1 >a'; w 'echo 1 >b'; squash; m 'echo 1 >z'; inw merge -q main", "squash"),
    "rebased onto its own squash": ("w 'echo 1 >a'; squash; m 'echo 1 >z'; inw rebase -q main", "squash"),
    "squashed twice": ("w 'echo 1 >a'; squash; m 'echo 2 >a'; w 'echo 1 >b'; m 'echo 1 >b'", "rebase"),
    "an empty squash": ("w 'echo 1 >a' 'Try a'; w 'rm a'; later 5; m : 'Try `a` (#7)'", "squash"),
    "detached": ("inw switch -q --detach; w 'echo 1 >a'; git merge -q --ff-only $(inw rev-parse HEAD)", "fast-forward"),
    "made on the base first, and still there": ("m 'sub 3 three'; m 'sub 20 X'; later 9; w 'sub 3 three'", "squash"),
    "tried, reverted, landed and rewritten": (
        "m 'sub 3 A'; m 'sub A 3'; later 9; w 'sub 3 A'; later 20; m 'sub 3 A; echo 1 >z'; m 'sub A B'",
        "squash",
    ),
    "partly on the base before, and rewritten after landing": (
        "m 'sub 3 A'; later 9; w 'sub 3 A; echo 1 >a'; later 20; squash; m 'sub A B'",
        "rebase",
    ),
    "reviewed from the remote": (f"{PARENT}; git push -q origin p; anew -b r $W origin/p; squash p", "squash"),
    "reviewed as a request": (f"{REQUEST}; anew $W pr; squash pr", "squash"),
    "reviewed on a branch from a request": (f"{REQUEST}; anew -b r $W pr; squash pr", "squash"),
    "reviewed detached": (f"{REQUEST}; anew --detach $W pr; squash pr", "squash"),
    "given a second name": ("w 'echo 1 >a'; inw switch -qc better; squash", "squash"),
    "work on top of a parent": (f"{PARENT}; anew -b c $W p; w 'echo 1 >b'; squash c", "squash"),
    "no final newline": ("w 'printf end >>lines'; m 'sub 2 two'; squash", "squash"),
}
UNMERGED = {
    "plain": "w 'echo 1 >a'",
    "a commit after the merge": "w 'echo 1 >a'; squash; w 'echo 2 >>a'",
    "a file deleted after the merge": "w 'echo 1 >a'; w 'echo 1 >b'; squash; w 'rm b'",
    "a line undone after the merge": "w 'sub 3 three; sub 20 twenty'; squash; w 'sub twenty 20'",
    "everything undone after the merge": "w 'echo 1 >a'; squash; w 'rm a'",
    "an undo that was never pushed": "w 'echo 1 >a'; w 'echo 1 >b'; w 'rm b'; later 10; git cherry-pick w~2 w^",
    "a return to an earlier pick": "w 'sub 3 A'; w 'sub 20 B'; m :; git cherry-pick w^ w; w 'sub B 20'",
    "an undo between two picks": "w 'sub 3 A; sub 12 B'; squash; w 'sub B 12'; w 'sub 25 C'; git cherry-pick w",
    "only some commits picked": "w 'echo 1 >a'; w 'echo 1 >b'; git cherry-pick w",
    "indentation": "w 'echo \"  x\" >>lines'; m 'echo x >>lines'",
    "the same line elsewhere": "w 'sub 3 same'; m 'sub 20 same'",
    "a mode": "w 'sub 3 three; chmod +x lines'; m 'sub 3 three'",
    "a final newline": "w 'printf end >>lines'; m 'echo end >>lines; sub 2 two'",
    "a binary": r"""w 'printf "\0\1" >bin'; m 'printf "\0\2" >bin'""",
    "an edit inside a merge": (
        "w 'echo 1 >a'; m 'echo 1 >z'; inw merge -q --no-commit main; w 'echo 1 >b'; git cherry-pick w^"
    ),
    "deleted here, renamed there": "w 'rm lines'; m 'git mv lines moved'",
    "edited here, deleted there": "w 'sub 3 three'; m 'rm lines'",
    "a commit and its revert": "w 'echo 1 >a'; w 'rm a'; m :",
    "a revert of the base": "m 'sub 3 three'; inw merge -q main; w 'sub three 3'; m 'sub 20 twenty'",
    "a merge driver that discards it": (
        "m 'echo lines merge=ours >.gitattributes'; git config merge.ours.driver true; w 'sub 3 three'; "
        "m 'sub 3 III'; squash"
    ),
    "reapplied after a revert": "w 'echo 1 >a'; squash; git revert HEAD; inw reset -q --hard main; w 'echo 1 >a'",
    "written after the base tried and reverted it": "m 'sub 3 A'; m 'sub A 3'; later 9; w 'sub 3 A'",
    "the same, with the rest landed": "m 'sub 3 A'; m 'sub A 3'; later 9; w 'sub 3 A; echo 1 >a'; m 'echo 1 >a'",
    "the same, on a local base that lags": (
        "m 'sub 3 A'; m 'sub A 3'; git push -q origin main; git reset -q --hard HEAD^; later 9; w 'sub 3 A'"
    ),
    "deleted after the base deleted and restored it": "m 'rm lines'; git revert HEAD; later 9; w 'rm lines'",
    "the last branch to have a parent's commits": f"{PARENT}; anew -b c $W p; git branch c2 p; git branch -qD p",
    "an upstream that was deleted": "w 'echo 1 >a'; inw push -qu origin w; git push -q origin :w",
}
EMPTY = {
    "fresh": "m 'echo 1 >z'",
    "a child of unmerged work": f"{PARENT}; anew -b c $W p",
    "a child whose parent was squashed and deleted": f"{PARENT}; anew -b c $W p; squash p; git branch -qD p",
    "a child whose parent was merged": f"{PARENT}; anew -b c $W p; git merge -q --no-ff p",
    "a child of the checkout's branch": f"{PARENT}; git switch -q p; anew -b c $W; git switch -q main; squash p",
    "a child with no reflog": f"{PARENT}; git config core.logAllRefUpdates false; anew -b c $W p; squash p",
    "a detached child": f"{PARENT}; anew --detach $W p; squash p",
    "a child that caught up": f"{PARENT}; inw merge -q p; squash p",
    "a child that merged the base in": f"{PARENT}; anew -b c $W p; m 'echo 1 >z'; inw merge -q main; squash p",
    "from a tag": f"{PARENT}; git tag -am v v1 p; git branch -qD p; anew -b c $W v1; squash v1",
    "detached at a tag": f"{PARENT}; git tag -am v v1 p; git branch -qD p; anew --detach $W v1",
    "only pulled": "m 'echo 1 >z'; inw merge -q --ff-only main",
    "only rebased": "m 'echo 1 >z'; inw rebase -q main",
    "only merged the base in": "m 'echo 1 >z'; inw merge -q --no-ff main",
    "work thrown away": "w 'echo 1 >a'; inw reset -q --hard main",
    "a reused name": "w 'echo 1 >a'; git merge -q w; m :; git worktree remove $W; git worktree add -q -B w $W main",
    "off the first-parent line": (
        "m 'echo 1 >z'; inw merge -q main; git switch -qc x HEAD^; m 'echo 1 >y'; git merge -q w; "
        "git switch -q main; git merge -q x"
    ),
}


@pytest.fixture
def verdict(lab, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.home))
    monkeypatch.setenv("CREWD_HOME", str(lab.crewd_home))
    lab.create()
    repo = locate.repo_at(str(lab.repo))
    verdicts = Verdicts(repo)

    def after(script):
        lab.sh(PRELUDE + script)
        with reading(repo) as reader:
            [merge] = verdicts.of(reader, base.find(repo, reader, ""), registry.worktrees(repo, reader)).values()
        return merge

    return after


@pytest.mark.parametrize("case", MERGED)
def test_merged(verdict, case):
    merge = verdict(MERGED[case][0])
    assert (merge.state, merge.method) == ("merged", MERGED[case][1]), merge


@pytest.mark.parametrize("case", UNMERGED)
def test_unmerged(verdict, case):
    assert verdict(UNMERGED[case]).state == "unmerged"


@pytest.mark.parametrize("case", EMPTY)
def test_empty(verdict, case):
    assert verdict(EMPTY[case]).state == "empty"


def test_the_landing_commit_is_named_however_old(lab, verdict):
    verdict("w 'echo 1 >a'; w 'echo 2 >>a'; m 'echo 1 >z'")
    landing = lab.sh(PRELUDE + "squash >/dev/null 2>&1; git rev-parse HEAD")
    stream = "".join(
        f"commit refs/heads/main\ncommitter D <d@example.invalid> {2 * 10**9 + n} +0000\ndata 0\n"
        f"{'from refs/heads/main^0' + chr(10) if n == 0 else ''}M 644 inline a\ndata 6\n{n:05}\n\n"
        for n in range(800)
    )
    lab.git("fast-import", "--quiet", stdin=stream)
    assert verdict(":").commit == landing


def test_a_reviewers_commits_on_top_count(verdict):
    script = "w 'echo 1 >a'; inw push -qu origin w; git switch -qc r w; m 'echo 2 >a'; git push -q origin r:w; "
    assert verdict(script + "git switch -q main").state == "unmerged"
    assert verdict("squash r").method == "upstream"


def test_a_rewound_base_takes_its_proof_with_it(verdict):
    assert verdict("w 'echo 1 >a'; squash").state == "merged"
    assert verdict("git reset -q --hard HEAD^").state == "unmerged"


def test_an_early_witness_stops_counting_when_the_base_takes_it_back(verdict):
    assert verdict("m 'sub 3 A'; git push -q origin main; later 9; w 'sub 3 A'").state == "merged"
    assert verdict("later 20; m 'sub A 3'; git push -q origin main").state == "unmerged"


def test_a_child_is_unmerged_once_nothing_else_has_its_commits(verdict):
    assert verdict(f"{PARENT}; anew -b c $W p").detail == "it has only the commits of p"
    assert verdict("git branch -qD p").state == "unmerged"


@pytest.mark.parametrize("landing", ["git merge -q --no-ff w", "git merge -q w", "squash"])
def test_a_landing_is_dated_while_only_the_local_base_has_it(verdict, landing):
    merge = verdict(f"later -900; w 'echo 1 >a'; later -600; {landing}; later -300; m 'echo 1 >z'")
    assert merge.landed_locally_at == pytest.approx(time.time() - 600, abs=100)
    assert verdict("git push -q origin main; m 'echo 2 >z'") == structs.replace(merge, landed_locally_at=0)
    assert verdict("git push -qf origin main~3:main").landed_locally_at == merge.landed_locally_at


def test_too_large_a_branch_is_unknown_and_a_busy_base_is_no_obstacle(verdict, monkeypatch):
    monkeypatch.setattr(history, "_BUDGET", 50_000)
    monkeypatch.setattr(history, "_WHOLE_DIFF", 20)
    many = "for n in $(seq 300); do echo $n >$n.x; done"
    assert verdict(f"w 'sub 3 A'; m '{many}; sub 20 B'; git merge -q --squash w; m 'rm 1?*'").state == "merged"
    merge = verdict(f"w '{many}'")
    assert merge.state == "unknown" and "too many" in merge.detail


def test_many_branches_of_one_file(lab, monkeypatch):
    monkeypatch.setattr(content, "_WORTH_AN_INDEX", 1)
    landed = {f"b{line}": line % 3 for line in range(2, 30, 2)}
    script = [PRELUDE]
    for name in landed:
        script.append(f"W=.claude/worktrees/{name}; git worktree add -q $W; w 'sub {name[1:]} {name}'")
    for name, how in landed.items():
        script.append([":", f"squash {name}", f"git merge -q --squash {name}; m 'echo 1 >{name}'"][how])
    lab.sh("\n".join([*script, "git push -q origin main"]))
    repo = locate.repo_at(str(lab.repo))
    with reading(repo) as reader:
        trees = registry.worktrees(repo, reader)
        merges = Verdicts(repo).of(reader, base.find(repo, reader, ""), trees)
    assert {tree.branch for tree in trees if merges[tree.id].state == "merged"} == set(filter(landed.get, landed))
