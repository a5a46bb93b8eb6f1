"""Settings, added repos and build secrets."""
