"""`python -m crewd` is the daemon. The service starts it so, which works however the package was installed."""

import sys

from crewd.daemon.main import main

sys.exit(main())
