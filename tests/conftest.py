import os
import shutil
import subprocess
import tempfile

import pytest

from tests.lab import Lab, read


@pytest.fixture
def make_lab():
    """Labs are not under pytest's own folder, which other users cannot enter."""
    labs = []

    def make(*init_options, **options):
        labs.append(Lab(tempfile.mkdtemp(prefix="crewd-lab-"), *init_options, **options))
        return labs[-1]

    yield make
    for lab in labs:
        lab.close()
        print(log := read(lab.top / "daemon.log"))
        subprocess.run(["chmod", "-R", "u+rwX", lab.top], capture_output=True)
        shutil.rmtree(lab.top, ignore_errors=True)
        assert "unexpected error" not in log


@pytest.fixture
def lab(make_lab):
    return make_lab()


@pytest.fixture
def need():
    """Skip for want of something that this machine lacks. CI installs everything, so there it is a failure."""

    def check(available, what):
        if not available:
            (pytest.fail if os.environ.get("CREWD_NO_SKIPS") else pytest.skip)(f"needs {what}")

    return check
