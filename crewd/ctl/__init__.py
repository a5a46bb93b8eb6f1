"""crewctl, the client."""

HOOKED_AGENTS = ("claude", "codex", "gemini", "copilot", "opencode")
