"""Histories and worktrees to measure on."""

import os
import random
import re
import time

from tests.lab import IGNORED, write

NAMES_A_REQUEST = re.compile(r"\(#(\d+)\)$|^Merge pull request #(\d+)")


def generate(lab, *, files, commits, branches, merged=0.5, spread=None, how="squash"):
    """Fill the lab's repo by fast-import. Branches fork across the last `spread` commits. Returns the merged ones."""
    rng, out, marks = random.Random(0), [], iter(range(1, 10**9))
    paths = [f"src/p{n // 100}/m{n // 10 % 10}/f{n}.py" for n in range(files)]
    texts = {path: [f"line {line} of {path}: {rng.random()}\n" for line in range(40)] for path in paths}

    def commit(ref, parents, changed):
        mark = next(marks)
        out.append(f"commit {ref}\nmark :{mark}\ncommitter D <d@example.invalid> {1_700_000_000 + mark * 60} +0000\n")
        out.append(f"data {len(str(mark))}\n{mark}\n")
        out.extend(f"{word} {parent}\n" for word, parent in zip(("from", "merge"), parents, strict=False))
        out.extend(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in changed.items())
        return f":{mark}"

    def edit(lines, low, high):
        lines[rng.randrange(low, high)] = f"edited {rng.random()}\n"
        return "".join(lines)

    tip = commit("refs/heads/main", ["refs/heads/main^0"], {path: "".join(lines) for path, lines in texts.items()})
    spread = spread or commits
    forks = {}
    for number in range(branches):
        forks.setdefault(commits - 1 - rng.randrange(spread), []).append(f"b{number}")
    landed = set()
    for step in range(commits):
        for name in forks.get(step, []):
            own = {path: list(texts[path]) for path in rng.sample(paths, 4)}
            head = tip
            for path in [*own, *rng.sample(list(own), 2)]:
                head = commit(f"refs/heads/{name}", [head], {path: edit(own[path], 0, 15)})
            busy = next(iter(own))  # the base edits one of the branch's files meanwhile
            tip = commit("refs/heads/main", [tip], {busy: edit(texts[busy], 25, 40)})
            if rng.random() < merged:
                for path, lines in own.items():
                    texts[path][:15] = lines[:15]
                parents = [tip] if how == "squash" else [tip, head]
                tip = commit("refs/heads/main", parents, {path: "".join(texts[path]) for path in own})
                landed.add(name)
        tip = commit("refs/heads/main", [tip], {path: edit(texts[path], 0, 40) for path in rng.sample(paths, 2)})
    lab.git("fast-import", "--quiet", stdin="".join(out), timeout=900)
    lab.git("reset", "-q", "--hard")
    lab.git("push", "-q", "origin", "main", timeout=900)
    return [f"b{number}" for number in range(branches)], landed


def borrow(lab, mirror, count):
    """Make the lab's repo a clone of a real one. Returns branches for its newest merged pull requests."""
    lab.repo = lab.home / "dev/real"
    lab.git("config", "--global", "safe.directory", "*", cwd=lab.top)
    lab.git("clone", "-q", "--shared", "--single-branch", "--no-tags", mirror, lab.repo, cwd=lab.top)
    write(lab.repo / ".git/info/exclude", IGNORED)
    listing = lab.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/pull", cwd=mirror)
    heads = dict(line.split() for line in listing.splitlines())
    found = {}
    for subject in lab.git("log", "--first-parent", "--format=%s").split("\n"):
        named = NAMES_A_REQUEST.search(subject)
        if named and len(found) < count and (head := heads.get(f"refs/pull/{named[1] or named[2]}/head")):
            found[f"pr-{named[1] or named[2]}"] = head
    lab.git(
        "update-ref", "--stdin", stdin="".join(f"create refs/heads/{name} {head}\n" for name, head in found.items())
    )
    return list(found)


def check_out(lab, branches):
    trees = [lab.repo / ".claude/worktrees" / name for name in branches]
    for tree in trees:
        lab.git("worktree", "add", "-q", tree, tree.name)
    return trees


def backdate_index(lab, tree, seconds):
    then = time.time() - seconds
    os.utime(lab.git("rev-parse", "--path-format=absolute", "--git-path", "index", cwd=tree), (then, then))


def name_of(mirror):
    return (mirror.parent if mirror.name in ("repo", ".git") else mirror).name
