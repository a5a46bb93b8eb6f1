"""Random histories against a model that knows what has landed."""

import random

import pytest

from crewd.git import base, locate, registry
from crewd.git.reader import reading
from crewd.git.verdicts import Verdicts

FILES, SLOTS = ("one", "two", "three"), 12


class World:
    """Each file has well-spaced slots. A branch owns the slots that it edits until it lands, so nothing conflicts."""

    def __init__(self, lab, rng):
        self.lab, self.rng, self.clock = lab, rng, 2 * 10**9
        self.free = [(file, slot) for file in FILES for slot in range(SLOTS)]
        rng.shuffle(self.free)
        self.settled, self.trees, self.unlanded, self.edits, self.landed = [], {}, {}, {}, set()
        lab.publish({file: "".join(f"{file} {line}\n" for line in range(SLOTS * 5)) for file in FILES})

    def tick(self):
        self.clock += self.rng.choice([0, 1, 60])
        self.lab.env["GIT_COMMITTER_DATE"] = f"{self.clock} +0000"

    def edit(self, tree, place, value=None):
        lines = (tree / place[0]).read_text().splitlines(True)
        before, lines[place[1] * 5] = lines[place[1] * 5], value or f"{self.rng.random()}\n"
        self.lab.commit(tree, {place[0]: "".join(lines)})
        return before

    def start(self, _):
        name = f"w{len(self.trees)}"
        self.trees[name], self.unlanded[name], self.edits[name] = self.lab.create(name), [], []
        self.work(name)

    def work(self, name):
        if name not in self.landed and self.free:
            again = self.edits[name] and self.rng.random() < 0.3
            place = self.rng.choice(self.edits[name])[0] if again else self.free.pop()
            self.edits[name].append((place, self.edit(self.trees[name], place)))
            self.unlanded[name].append(self.lab.git("rev-parse", name))

    def follow_up(self, name):
        """After the merge: new work, or the undoing of what landed. Neither ever lands."""
        if name in self.landed and not self.unlanded[name] and self.free:
            place, original = self.edits[name][0]
            if self.rng.random() < 0.5 and place in self.settled:
                self.settled.remove(place)
                self.edit(self.trees[name], place, original)
            else:
                self.edit(self.trees[name], self.free.pop())
            self.unlanded[name].append("follow-up")

    def catch_up(self, name):
        if name not in self.landed:
            self.lab.git(self.rng.choice(["merge", "rebase"]), "-q", "main", cwd=self.trees[name])
            self.unlanded[name] = self.lab.git("rev-list", "--reverse", "--no-merges", f"main..{name}").split()

    def land(self, name):
        if name in self.landed or not self.unlanded[name]:
            return
        how = self.rng.choice(["squash", "squash", "merge", "merge --no-ff", "pick"])
        if how == "squash":
            self.lab.squash(name)
        elif how == "pick":
            for commit in self.unlanded[name]:
                self.lab.git("cherry-pick", commit)
                self.trunk(name)
        else:
            self.lab.git(*how.split(), "-q", name)
        self.landed.add(name)
        self.unlanded[name] = []
        self.settled += {place for place, _ in self.edits[name]}

    def trunk(self, _):
        """A later edit to landed lines, or a revert of them."""
        if self.settled:
            place = self.rng.choice(self.settled)
            reverts = self.rng.random() < 0.3
            if reverts:
                self.settled.remove(place)  # or a follow-up's undo would have landed after all
            self.edit(self.lab.repo, place, f"{place[0]} {place[1] * 5}\n" if reverts else None)


@pytest.mark.parametrize("seed", range(12))
def test_unlanded_work_is_never_merged_and_landed_work_always_is(lab, monkeypatch, seed):
    monkeypatch.setenv("HOME", str(lab.home))
    rng = random.Random(seed)
    world = World(lab, rng)
    repo = locate.repo_at(str(lab.repo))
    remembering = Verdicts(repo)
    world.start(None)
    moves = [world.start, world.work, world.work, world.land, world.land, world.follow_up, world.catch_up, world.trunk]
    for step in range(40):
        world.tick()
        if (move := rng.choice(moves)) != world.start or world.free:
            move(rng.choice(list(world.trees)))
        if step % 4 == 3:
            expected = {name: "unmerged" if world.unlanded[name] else "merged" for name in world.trees}
            for verdicts in remembering, Verdicts(repo):
                with reading(repo) as reader:
                    trees = registry.worktrees(repo, reader)
                    merges = verdicts.of(reader, base.find(repo, reader, ""), trees)
                assert {tree.branch: merges[tree.id].state for tree in trees} == expected
