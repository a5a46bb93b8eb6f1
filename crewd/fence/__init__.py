"""The network fence: a proxy that lets a hook reach the listed hosts, and no others."""
