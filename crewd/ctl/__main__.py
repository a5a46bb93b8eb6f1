"""`python -m crewd.ctl` is crewctl."""

import sys

from crewd.ctl.main import main

sys.exit(main())
