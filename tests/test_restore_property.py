"""Random worktrees, removed and restored, come back byte for byte, whatever happens to the repo in between."""

import os
import random
import shutil
import stat

import pytest

from tests.lab import write

ATTRIBUTES = """*.bat text eol=crlf
*.txt text
*.sec filter=rot
*.nb filter=lossy
*.id ident
*.bin filter=lfs -text
"""
FOLDERS = ["", "src/", "src/deep er/", "é/", "scratch/", "dist/", "-x/"]
ENDINGS = [".bat", ".txt", ".sec", ".nb", ".id", ".bin", ".out", "", "\n.py"]
LINES = [b"plain", b"output 42", b"$Id$", b"\xff\xfe", b"", b"lone\rreturn"]


def scatter(rng, tree, count):
    for _ in range(count):
        path = tree / f"{rng.choice(FOLDERS)}f{rng.randrange(4)}{rng.choice(ENDINGS)}"
        path.unlink(missing_ok=True)
        if rng.random() < 0.15:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(rng.choice(["lines", "../nowhere", "/etc", "."]))
            continue
        ends = rng.choice([[b"\n"], [b"\r\n"], [b"\n", b"\r\n"]])
        write(path, b"".join(rng.choice(LINES) + rng.choice(ends) for _ in range(rng.randrange(5))))
        path.chmod(rng.choice([0o644, 0o644, 0o644, 0o755, 0o600, 0o664, 0o444]))


def random_worktree(lab, rng, name):
    tree = lab.create(name)
    for _ in range(rng.randrange(3)):
        scatter(rng, tree, 10)
        lab.commit(tree)
    (tree / "src/empty").mkdir(parents=True)
    (tree / "src").chmod(rng.choice([0o755, 0o700]))
    if rng.random() < 0.6:
        scatter(rng, tree, 5)
        lab.git("add", "-A", cwd=tree)
        scatter(rng, tree, 5)
        tracked = lab.git("ls-files", "-z", ":!rot.sh", ":!.git*", cwd=tree).split("\0")[:-1]
        (tree / rng.choice(tracked)).unlink(missing_ok=True)
        flag = rng.choice(["--assume-unchanged", "--skip-worktree"])
        lab.git("update-index", flag, "--", rng.choice(tracked), cwd=tree)
    return tree


def everything(lab, tree):
    found = {}
    for folder, subfolders, files in os.walk(tree):
        for path in (os.path.join(folder, name) for name in files + subfolders):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[path] = mode, file.read()
            else:
                found[path] = mode, stat.S_ISLNK(mode) and os.readlink(path)
    staged = "git ls-files -s | cut -d' ' -f2 | git cat-file --batch | cksum"
    return found, lab.sh(f"git ls-files -sv; {staged}; git log --format=%H; git reflog --format='%H %gs'", cwd=tree)


def change_every_setting(lab):
    lab.sh("git config core.autocrlf true; git config filter.rot.smudge false; git config core.symlinks false")
    write(lab.repo / ".git/info/attributes", "* text eol=crlf ident\n")
    shutil.rmtree(lab.repo / ".git/lfs/objects", ignore_errors=True)
    lab.sh("git reflog expire --expire=now --all; git gc -q --prune=now")


def clone_afresh(lab):
    shutil.rmtree(lab.repo)
    lab.git("clone", "-q", "--no-local", "--no-checkout", lab.origin, lab.repo, cwd=lab.top)


@pytest.mark.parametrize(("seed", "meanwhile"), [(1, change_every_setting), (2, clone_afresh)])
def test_random_worktrees_come_back_byte_for_byte(lab, need, seed, meanwhile):
    need(shutil.which("git-lfs"), "git-lfs")
    rng = random.Random(f"{seed}{os.environ.get('CREWD_SEED', '')}")
    lab.git("lfs", "install", "--local", "--skip-repo")
    lab.sh("git config filter.rot.clean ./rot.sh; git config filter.rot.smudge ./rot.sh")
    lab.git("config", "filter.lossy.clean", "grep -av output || :")
    write(lab.repo / "rot.sh", "#!/bin/sh\nLC_ALL=C tr a-z n-za-m\n").chmod(0o755)
    lab.publish({".gitattributes": ATTRIBUTES, "src/a.bat": "a\nb\n", "src/a.id": "$Id$\n", "src/a.bin": "large\n"})
    trees = [random_worktree(lab, rng, f"w{number}") for number in range(10)]
    before = [everything(lab, tree) for tree in trees]
    lab.start()
    lab.ctl("done", *trees)
    held = [name for entry in lab.trash() for name in os.listdir(entry["location"])]
    assert len(lab.trash()) == 10 and ".gitattributes" not in held
    meanwhile(lab)
    lab.ctl("restore", *trees)
    for tree, was in zip(trees, before, strict=True):
        assert everything(lab, tree) == was
    assert lab.run("git", "fsck", "--no-dangling").stdout == ""
