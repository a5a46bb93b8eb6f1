"""Installing crewd into the service manager and into agents."""
