"""Apart from the schema, so that crewctl can list them without importing msgspec."""

from typing import Literal, get_args

RunnerName = Literal["auto", "bubblewrap", "landlock", "seatbelt", "safehouse", "sdx", "none"]
RUNNER_NAMES: tuple[str, ...] = get_args(RunnerName)
