"""Measure each path beside its baseline, through the real commands, and print a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks import commands, pile, ready, scale, sweeps
from tests.lab import Lab

ALL = ready.ready, sweeps.verdicts, sweeps.sweeps, pile.pile, scale.setup, scale.scale, scale.idle, commands.commands
ROWS = {row.__name__: row for row in ALL}
parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
parser.add_argument(
    "--mirror",
    action="append",
    default=[],
    type=lambda path: Path(path).resolve(),
    help="a real repo's mirror, with refs/pull/*",
)
arguments = parser.parse_args()
print("| Path | crewd | Baseline | Ratio |\n|---|---|---|---|")
for name in arguments.rows or ROWS:
    with tempfile.TemporaryDirectory(prefix="crewd-bench-") as top:
        lab = Lab(top)
        try:
            for cells in ROWS[name](lab, arguments.mirror):
                print(f"| {' | '.join(cells)} |", flush=True)
        finally:
            lab.close()
