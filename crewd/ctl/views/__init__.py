"""From the daemon's replies to words. The commands and the live view share them."""
